package plan

import (
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/internal/fsat"
	"github.com/cordon/cordon/internal/store/homes"
	"github.com/cordon/cordon/internal/store/images"
	"github.com/cordon/cordon/mounts"
	"github.com/cordon/cordon/profiles"
)

// Where a home and the shared folder are mounted. Not in /home, where a
// workspace, which keeps its path, could come to lie inside them.
const (
	HomeInside   = "/cordon/home"
	SharedInside = "/cordon/shared"
)

// SystemFolders are the host's system. They are all that a sealed home with no image sees of the host.
var SystemFolders = []string{
	"/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", "/etc", "/opt", "/sys", "/nix", "/gnu", "/snap",
	"/var/lib/dpkg", "/var/cache/fontconfig",
	// Distributions link to these from /usr and /etc, or install into them.
	"/var/lib/ca-certificates", "/var/lib/gems", "/var/lib/ghc", "/var/lib/texmf", "/var/lib/snapd/snap",
}

// Sealed describes a run that has a home of its own, an image, or both. It sees
// nothing of the host that a rule does not name, but for the host's system if
// there is no image. All is zero for any other run.
type Sealed struct {
	// Home and Shared are where the command finds its home and the shared
	// folder; HostHome and HostShared are where the host has them once the home is
	// in use. They are the same for an engine with no mounts, and empty with no home.
	// Shared and HostShared are empty too if the profile keeps the home from that folder.
	Home, Shared, HostHome, HostShared string
	// Detached says that the run has no workspace, and starts in its home.
	Detached bool
	// Image has no Name for the host's system.
	Image images.Image
	// Top is what must be made in the image's root.
	Top []mounts.Op
}

func (p *planner) isSealed() bool { return p.profile.Home != "" || p.profile.Image != "" }

// seal prepares a run with a home or an image. It comes before all that reads the profile's rules.
func (p *planner) seal() error {
	if !p.isSealed() {
		return nil
	}
	s := &p.Sealed
	p.StatePath = p.resolve(p.StatePath).path // for a check it has not been opened
	if name := p.profile.Home; name != "" {
		s.HostHome, s.HostShared = homes.Files(p.StatePath, name), homes.Shared(p.StatePath)
		s.Home, s.Shared = HomeInside, SharedInside
		if !p.Engine.Namespaces {
			s.Home, s.Shared = s.HostHome, s.HostShared
		}
		if p.profile.NoShared {
			s.Shared, s.HostShared = "", ""
		}
		s.Detached = !p.Attached
	}
	if s.Detached && p.StageName != "" {
		return fault.New("only changes to a workspace can be staged, and the home "+p.profile.Home+" has none attached",
			"attach one with --workspace DIR, or run without staging")
	}
	p.profile = sealedProfile(p.profile, s.Detached)
	return p.findImage()
}

// sealedProfile takes away what the built-in profiles give of the user's, so
// that a home is sealed under any of them. The user's own rules stay.
func sealedProfile(from *profiles.Profile, detached bool) *profiles.Profile {
	sealed := *from
	sealed.Caches = false
	sealed.Paths = nil
	for _, r := range from.Paths {
		if r.Origin.IsBuiltIn() && r.Path == "/" {
			r.Path = "."
		}
		// An image brings its own tools.
		if r.Kind == profiles.Toolchain && (r.Origin.IsBuiltIn() || from.Image != "") || r.Origin.IsBuiltIn() && detached {
			continue
		}
		sealed.Paths = append(sealed.Paths, r)
	}
	// Nothing of the current folder can be seen then, so no glob need walk it.
	if detached && !slices.ContainsFunc(sealed.Paths, grants) {
		sealed.Paths = slices.DeleteFunc(sealed.Paths, func(r profiles.PathRule) bool { return !path.IsAbs(r.Path) })
	}
	sealed.Env = []profiles.EnvRule{{Kind: profiles.EnvDrop, Name: "*"}}
	for _, name := range SealedVariables {
		sealed.Env = append(sealed.Env, profiles.EnvRule{Kind: profiles.EnvKeep, Name: name})
	}
	for _, r := range from.Env {
		if !r.Origin.IsBuiltIn() {
			sealed.Env = append(sealed.Env, r)
		}
	}
	return &sealed
}

func grants(r profiles.PathRule) bool {
	return r.Kind != profiles.Hide && r.Kind != profiles.HideUntracked && r.Kind != profiles.Protect
}

// seesOnlySys reports whether /sys is all that the command gets of the host.
func (p *planner) seesOnlySys() bool {
	return p.profile.Image != "" && p.Sealed.Detached && !slices.ContainsFunc(p.profile.Paths, grants)
}

// addSealed shows the home, the shared folder, and the image or the host's system.
func (p *planner) addSealed() error {
	if !p.isSealed() {
		return nil
	}
	s := &p.Sealed
	p.tree.unlisted = accessEmpty
	p.tree.base = &rule{key: "home", text: p.profile.Home + " is sealed", origin: "profile " + p.profile.Name}
	if p.profile.Image != "" {
		p.tree.root.add(&rule{kind: kindImage, key: "image", text: s.Image.Name, origin: p.tree.base.origin, source: s.Image.Root(p.StatePath)})
		p.reveal(&rule{kind: kindReveal, key: "read", text: "/sys", origin: builtIn}, "/sys")
	} else {
		p.revealSystem()
		p.hideCallersProject()
		p.supplyAccounts()
	}
	if s.Home == "" {
		return nil
	}
	if !s.Detached && (fsat.Within(p.workspace, HomeInside) || fsat.Within(p.workspace, SharedInside)) {
		return fault.New("the workspace "+p.workspace+" lies where a home is mounted",
			"attach a folder outside "+path.Dir(HomeInside))
	}
	p.tree.root.ensure(s.Home).add(&rule{kind: kindState, key: "home", text: p.profile.Home, origin: p.tree.base.origin, source: s.HostHome})
	if s.Shared != "" {
		p.tree.root.ensure(s.Shared).add(&rule{kind: kindState, key: "shared", text: "by all homes", origin: builtIn, source: s.HostShared})
	}
	return nil
}

// hideCallersProject hides the folder that cordon was started in, if it is a
// project of the user's in a system folder, such as /opt/app.
func (p *planner) hideCallersProject() {
	dir := p.files.at(p.workspace)
	if v, _ := p.tree.at(p.workspace); !p.Sealed.Detached || v.granted != accessRead || dir.UID != p.UID {
		return
	}
	// All of the system is root's, and a user may own a toolchain.
	if p.UID == 0 && !p.files.at(join(p.workspace, ".git")).Exists() || p.holdsPathEntry(p.workspace) {
		return
	}
	// All of the project, if cordon was started in a part of it.
	top := p.workspace
	for above := path.Dir(top); p.UID != 0 && path.Dir(above) != "/" && p.files.at(above).UID == p.UID &&
		!p.holdsPathEntry(above); above = path.Dir(above) {
		top = above
	}
	p.showEmpty("the current folder", top)
}

func (p *planner) holdsPathEntry(dir string) bool {
	return slices.ContainsFunc(p.callersPath(), func(entry string) bool { return fsat.Within(p.resolve(entry).path, dir) })
}

// supplyAccounts replaces the people in /etc/passwd by one account with the
// sealed home. Java and ssh find the home there, not in $HOME.
func (p *planner) supplyAccounts() {
	found := p.resolve("/etc/passwd")
	passwd, err := local.ReadFile(found.path, 1<<24)
	if err != nil || !p.Engine.Namespaces {
		return
	}
	text := fmt.Sprintf("%s:x:%d:%d::%s:/bin/sh\n", p.sealedUser(), p.UID, p.GID, p.Sealed.Home)
	for line := range strings.Lines(string(passwd)) {
		if fields := strings.Split(line, ":"); len(fields) == 7 {
			if uid, err := strconv.Atoi(fields[2]); err == nil && uid != p.UID && (uid < 1000 || uid == 65534) {
				text += line
			}
		}
	}
	p.tree.root.ensure(found.path).content = &text
}

func (p *planner) sealedUser() string {
	if p.UID == 0 || p.asRoot {
		return "root"
	}
	return "cordon"
}
