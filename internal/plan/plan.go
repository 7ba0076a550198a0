// Package plan turns a Profile into plain data: the mounts, Landlock rules and
// variables that achieve it on this host. All policy is decided here. It runs
// on the host, trusts the profile, and does not trust what lies in a writable
// root, since an earlier sandbox may have put it there.
package plan

import (
	"fmt"
	"slices"
	"time"

	"github.com/cordon/cordon/internal/engines/promise"
	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/internal/fsat"
	"github.com/cordon/cordon/internal/guard"
	"github.com/cordon/cordon/internal/sandbox/landlock"
	"github.com/cordon/cordon/internal/store/caches"
	"github.com/cordon/cordon/internal/store/images"
	"github.com/cordon/cordon/internal/store/state"
	"github.com/cordon/cordon/internal/workspace/changes"
	"github.com/cordon/cordon/mounts"
	"github.com/cordon/cordon/profiles"
	"github.com/cordon/cordon/seccomp"
)

// Host is what a plan is made for.
type Host struct {
	// Workspace, Dir and Home are absolute and spelled as the user spells them.
	// Dir is the caller's directory.
	Workspace, Dir, Home string
	// Attached says that the user named the workspace.
	Attached    bool
	Env         []string
	UID, GID    int
	LandlockABI int
	// Locators are the variables of a session's other callers that say where credentials are.
	Locators []string
	// StatePath holds no link. State is that folder, or nil to leave it untouched.
	StatePath string
	State     *state.Dir
	RunID     string
	// StageName, if set, names the store in which the run's writes are staged.
	StageName string
	// Programs are cordon's own binaries.
	Programs []string

	// image is the record that an earlier plan for this sandbox read.
	image images.Image
}

// Plan achieves one Profile on one Host.
type Plan struct {
	// Isolated is false for the host engine, whose plan has only Dir and Env.
	// The landlock engine is Confined, and not Isolated.
	Isolated, Confined bool
	// Dir is where the command starts. It holds no link.
	Dir      string
	Env      []string
	Mounts   []mounts.Op
	Landlock landlock.Ruleset
	Network  Network
	Sealed   Sealed
	// Remaps are the detached mounts that the Tree operations refer to.
	Remaps []Remap
	// Caches must be acquired, and their mounts put first.
	Caches *caches.Layout
	Guard  guard.WatchList
	// Staging is what a staged run may change.
	Staging changes.Rules
	// Scratch names the run's own folders that Mounts use.
	Scratch []string
	// AsRoot makes the caller uid 0 inside.
	AsRoot bool
	// Filters are loaded for each command, besides the profile's.
	Filters []seccomp.Program
	// Hold, if set, takes what the sandbox needs on the host. Its mounts go
	// first, and release follows the end of the last process.
	Hold func() (ops []mounts.Op, release func() error, err error)
	// Warnings are rules that have no effect, each with its fix.
	Warnings []error

	// began is when the planning did. searched says that it took a walk or the list of sockets, of which files has no record.
	began    time.Time
	searched bool
	// inherited is Env before the plan's own steps changed it.
	inherited []string
	tree      rules
	files     hostFiles
	uid       int
	// madeFrom and madeFor let Check try a fix out.
	madeFrom *profiles.Profile
	madeFor  Host
	// swallowed are the promises that confineInPlace could not keep; exposed, the host folders that a sandbox may have written.
	swallowed []profiles.Promise
	exposed   []string
}

// Remap is a folder that root is to use as if it were its owner.
type Remap struct {
	Path     string
	Inode    uint64
	UID, GID int
}

// planner holds what is known while a Plan is made.
type planner struct {
	*Plan
	Host
	profile *profiles.Profile
	// workspace and home are resolved.
	workspace, home string
	// knownHomes are the homes that the lists apply to.
	knownHomes []string
	// roots are the host paths that the command may write.
	roots []string
	// restrictions also hold wherever else their files can be seen.
	restrictions   []placed
	mounted        []placed
	granted        []grant
	hostMounts     hostMounts
	foundCheckouts []checkout
	// untracked are the files that hideUntracked hid.
	untracked []string
}

type placed struct {
	path string
	rule *rule
}

// Make plans a run. It changes nothing, except to remember in host.State.
func Make(profile *profiles.Profile, host Host) (*Plan, error) {
	p := &planner{Host: host, profile: profile, Plan: &Plan{
		Isolated: profile.Engine != profiles.EngineHost, files: make(hostFiles, 512), uid: host.UID,
		madeFrom: profile, madeFor: host, began: time.Now(),
	}}
	if err := p.meetEngine(); err != nil {
		return nil, err
	}
	if err := p.locate(); err != nil {
		return nil, err
	}
	if err := p.seal(); err != nil {
		return nil, err
	}
	p.Plan.Env = p.environment()
	p.sealEnvironment()
	p.inherited = slices.Clone(p.Plan.Env)
	p.Network.Shared = !p.Isolated || p.profile.Network == profiles.NetworkHost
	if p.Network.Shared {
		if err := p.refuseNetworkRules(); err != nil {
			return nil, err
		}
	}
	if !p.Isolated {
		return p.Plan, nil
	}
	p.chooseWalls()
	// Each step may ask what the rules so far make of a path.
	for _, step := range []func() error{
		p.readMounts, p.addSealed, p.addGrants, p.addSystem, p.addCredentials, p.addProtections, p.addRestrictions, p.addGit, p.stageGit,
		p.addHostSockets, p.addAliases, p.addCaches, p.addSSHConfig, p.addNetwork, p.checkGrants, p.build, p.stage, p.fitEngine,
	} {
		if err := step(); err != nil {
			return nil, err
		}
	}
	return p.Plan, nil
}

// locate resolves the workspace, and picks the command's directory: the
// caller's if that is in the workspace.
func (p *planner) locate() error {
	workspace := p.resolve(p.Workspace)
	if !workspace.file.IsDir() {
		return fault.New(fmt.Sprintf("the workspace %s is not a folder", p.Workspace), "create it, or name another with --workspace")
	}
	p.workspace, p.home = workspace.path, p.resolve(p.Home).path
	if dir := p.resolve(p.Host.Dir); dir.file.IsDir() && fsat.Within(dir.path, p.workspace) {
		p.Plan.Dir = dir.path
	} else {
		p.Plan.Dir, p.Host.Dir = p.workspace, p.Workspace
	}
	return nil
}

// chooseWalls decides what Landlock does, and what mounts must do in its place.
func (p *planner) chooseWalls() {
	p.Landlock.ABI = p.LandlockABI
	p.tree.base = &rule{key: "unlisted", text: string(p.profile.Unlisted), origin: "profile " + p.profile.Name}
	switch {
	case p.profile.Unlisted == profiles.UnlistedRead:
		p.tree.unlisted = accessRead
	case p.landlocksFiles() && !promise.For(p.profile).IsRuntime(): // whose init, which opens files too, is under no Landlock
		p.tree.unlisted = accessNames
	default: // only Landlock can show a name and keep the contents
		p.tree.unlisted = accessEmpty
	}
}

func (p *planner) landlocksFiles() bool {
	return p.LandlockABI >= landlock.FilesABI && p.profile.Seccomp != profiles.SeccompNested
}

func (p *planner) resolve(path string) resolved { return resolve(path, p.files.at) }
