package plan

import (
	"cmp"
	"fmt"
	"path"

	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/internal/fsat"
	"github.com/cordon/cordon/internal/store/homes"
	"github.com/cordon/cordon/profiles"
)

// Start is where a command starts, as the command sees it.
type Start struct {
	// Dir holds no link. Spelled is the same folder as the user spells it, for $PWD.
	Dir, Spelled string
	// Home is the command's $HOME.
	Home string
}

// StartFolder returns where a plan would start the command, without making one.
func StartFolder(profile *profiles.Profile, host Host) Start {
	return hostFiles{}.startFolder(profile, host)
}

// startFolder chooses the home if no workspace is attached to it, the caller's folder if that is in the
// workspace, and otherwise the workspace.
func (h hostFiles) startFolder(profile *profiles.Profile, host Host) Start {
	home := host.Home
	if profile.Home != "" {
		home = HomeInside
		if !EngineFor(profile, host).Namespaces {
			home = homes.Files(resolve(host.StatePath, h.at).path, profile.Home)
		}
		if !host.Attached {
			return Start{Dir: home, Spelled: home, Home: home}
		}
	}
	workspace := resolve(host.Workspace, h.at).path
	if dir := resolve(host.Dir, h.at); dir.file.IsDir() && fsat.Within(dir.path, workspace) {
		return Start{Dir: dir.path, Spelled: host.Dir, Home: home}
	}
	return Start{Dir: workspace, Spelled: host.Workspace, Home: home}
}

// Chdir returns the folder of a command that asks for dir, which is relative to start unless it is absolute.
func Chdir(start, dir string) string {
	if path.IsAbs(dir) {
		return path.Clean(dir)
	}
	return path.Join(start, dir)
}

// locate resolves the workspace and the home, and sets the command's folder.
func (p *planner) locate() error {
	workspace := p.resolve(p.Workspace)
	if !workspace.file.IsDir() {
		return fault.New(fmt.Sprintf("the workspace %s is not a folder", p.Workspace),
			"create it, or name another with --workspace")
	}
	p.workspace, p.home = workspace.path, p.resolve(p.Home).path
	p.project = cmp.Or(p.Project, p.workspace)
	start := p.files.startFolder(p.profile, p.Host)
	p.Plan.Dir, p.Host.Dir = start.Dir, start.Spelled
	return p.refuseHomeAsWorkspace()
}
