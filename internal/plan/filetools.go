package plan

import (
	"path"

	"github.com/cordon/cordon/profiles"
)

// FileRoots returns the folders and files that an agent's file tools may read,
// or write, as they are named inside. The sandbox's own rules hold besides.
func (p *Plan) FileRoots(write bool) (roots []string) {
	if p.givenProfile.FileTools == profiles.FileToolsSandbox {
		return []string{"/"}
	}
	relocated, err := p.relocate(p.givenProfile, p.givenHost)
	if err != nil {
		return nil // the workspace has gone
	}
	for _, r := range relocated.profile.Paths {
		switch {
		case r.Kind == profiles.Mount && (r.Writable || !write):
			roots = append(roots, path.Clean(r.Target))
		case r.Kind == profiles.Write && r.Path == "/": // that grants no folder, and only says that there is no sandbox
			roots = append(roots, relocated.workspace)
		case r.Kind == profiles.Write, r.Kind == profiles.Read && !write:
			roots = append(roots, relocated.resolve(relocated.absolute(r.Path)).path)
		}
	}
	if p.givenProfile.Home != "" {
		roots = append(roots, p.Sealed.Home)
		if p.Sealed.Shared != "" {
			roots = append(roots, p.Sealed.Shared)
		}
		if !p.Sealed.Detached {
			roots = append(roots, relocated.workspace)
		}
	}
	return append(roots, p.ownTempFolders()...)
}

// ownTempFolders returns the temporary folders that are the sandbox's, and not the host's.
func (p *Plan) ownTempFolders() []string {
	folders, named := append(p.PersistentTmp(), p.Reads.shared...), path.Clean(getenv(p.Env, "TMPDIR"))
	if p.tmpMount(named) >= 0 || p.hasOwnTemp {
		folders = append(folders, named)
	}
	return folders
}

// FileBase returns the folder at which a relative name starts: the workspace, or the home that stands in for one.
func (p *Plan) FileBase() string {
	if p.Sealed.Detached {
		return p.Sealed.Home
	}
	return p.givenHost.Workspace
}
