// Package plan turns a Profile into plain data: init's spec, and what the host must hold for it.
// All policy is decided here: Make builds a tree of rules and turns it into mounts and Landlock rules,
// Spec gives those to init, and Decide answers from the same tree whether an act on a path is allowed.
//
// It runs on the host, trusts the profile, and does not trust what lies in a writable
// root, since an earlier sandbox may have put it there.
package plan

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/cordon/cordon/internal/git"
	"github.com/cordon/cordon/internal/guard"
	"github.com/cordon/cordon/internal/logins"
	"github.com/cordon/cordon/internal/network/handover"
	"github.com/cordon/cordon/internal/network/policy"
	"github.com/cordon/cordon/internal/plan/engine"
	"github.com/cordon/cordon/internal/sandbox/landlock"
	"github.com/cordon/cordon/internal/service"
	"github.com/cordon/cordon/internal/store/agents"
	"github.com/cordon/cordon/internal/store/caches"
	"github.com/cordon/cordon/internal/store/images"
	"github.com/cordon/cordon/internal/store/state"
	"github.com/cordon/cordon/internal/workspace/changes"
	"github.com/cordon/cordon/internal/workspace/planted"
	"github.com/cordon/cordon/mounts"
	"github.com/cordon/cordon/profiles"
	"github.com/cordon/cordon/seccomp"
)

// Host is what a plan is made for.
type Host struct {
	// Workspace, Dir and Home are absolute and spelled as the user spells them.
	// Dir is the caller's directory.
	Workspace, Dir, Home string
	// Project holds the workspace, or is it, and holds no link. Empty means the workspace.
	Project string
	// Enclosing are the projects that hold this one. HoldsHome says that the workspace is the home or a folder above it.
	Enclosing []string
	HoldsHome bool
	// Attached says that the user named the workspace.
	Attached    bool
	Env         []string
	UID, GID    int
	LandlockABI int
	// NoNamespaces says that user namespaces cannot be made here. A failed launch shows that, and so does Probe.
	NoNamespaces bool
	// NoBroker says why the host lets no broker run, if a launch has found that.
	NoBroker string
	// HomeSlot chooses another private home, for a run with no mounts whose links do not fit those of one that is going.
	HomeSlot int
	// Gateway asks for one although the network is off, where CanAddGateway holds.
	Gateway bool
	// Locators are the variables of a session's other callers that say where credentials and toolchains are.
	Locators []string
	// Passed names the variables that a session's first command gets by flags of its own.
	Passed []string
	// StatePath holds no link. State is that folder, or nil to leave it untouched.
	StatePath string
	State     *state.Dir
	RunID     string
	// TempID, if set, names another run that has the folders of TempScratch: a session's, which outlast each sandbox.
	TempID string
	// StageName, if set, names the store in which the run's writes are staged.
	StageName string
	// Programs are cordon's own binaries.
	Programs []string
	// Command is the program of a single run, as the user names it.
	Command string

	// image is the record that an earlier plan for this sandbox read.
	image images.Image
	// earlier is set for a plan that tries a fix out. assumed are the files that the fix has the user create.
	earlier searches
	assumed hostFiles
}

// Plan achieves one Profile on one Host. Its fields say what the host must hold and what each command gets;
// Spec gives what init is told.
type Plan struct {
	// Engine is never auto. If it is not Confined, the plan has only Dir, Env and Sealed.
	Engine engine.Engine
	// Dir is where the command starts. It holds no link.
	Dir     string
	Env     []string
	Network Network
	// Roots are the CAs of the servers that the companion talks to.
	Roots  handover.Roots
	Sealed Sealed
	// Remaps are the detached mounts that the Tree operations refer to.
	Remaps []Remap
	// Caches must be acquired, and their mounts given to Spec.
	Caches *caches.Layout
	// Private are the private home and its like, to be prepared after that.
	Private []*caches.Private
	// Agent is nil unless the profile is an agent's. Its folders are among the Private ones.
	Agent *agents.State
	// Logins are those of the agent that the proxy is to know.
	Logins []logins.Login
	Writes Writes
	Reads  Reads
	// Git is what the gate in package git goes by, under the broker.
	Git   git.Rules
	Guard guard.WatchList
	// RecordingScope is set under the broker.
	RecordingScope func() planted.Scope
	// Staging is what a staged run may change.
	Staging changes.Rules
	// Scratch names the run's own folders that the mounts use.
	Scratch []string
	// Copies are settings files to write in one of those, by their paths.
	Copies map[string]string
	// Trust are the files, in another, by which programs trust the run's CA.
	Trust []TrustFile
	// Services must be started, and their sockets sent with the spec.
	Services []service.Spec
	// Links are symbolic links to make beside their sockets, by their paths, where there are no mounts.
	Links map[string]string
	// Filters are loaded for each command, besides the profile's.
	Filters  []seccomp.Program
	Unsigned Unsigned
	// Warnings are rules that have no effect, each with its fix.
	Warnings []error

	mounts  []mounts.Op
	ruleset landlock.Ruleset
	// asRoot makes the caller uid 0 inside.
	asRoot bool
	// hasMounts is false for a finished plan of an engine with no namespaces.
	hasMounts bool
	// hasOwnTemp says that $TMPDIR is a folder of TempScratch.
	hasOwnTemp bool
	// began is when the planning did. searched says that it took a walk or the list of sockets, of which files has no record.
	began    time.Time
	searched bool
	// inherited is Env before the plan's own steps changed it.
	inherited []string
	// trustVariables are those of Env that lead to the run's CA.
	trustVariables []string
	// gitParameters are added to each command's GIT_CONFIG_PARAMETERS.
	gitParameters string
	envPolicy
	tree     rules
	files    hostFiles
	searches searches
	uid      int
	// gitDirAbove is that of a read-only repository around the workspace, which no git rule covers.
	gitDirAbove string
	// givenProfile and givenHost let Decide try a fix out.
	givenProfile *profiles.Profile
	givenHost    Host
	// inWritableRoot are the promises that confineInPlace could not keep; lostFlags, the flags that asked
	// for them; exposed, the host folders that a sandbox may have written.
	inWritableRoot []profiles.Promise
	lostFlags      []profiles.Flag
	exposed        []string
	toolchains     []Toolchain
	// linked are the private folders of a plan with no mounts.
	linked linkedFolders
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
	// workspace, project and home are resolved.
	workspace, project, home string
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
	// toolchainSecrets are the installationSecrets that exist.
	toolchainSecrets []string
	// mirrors are those that the user's settings name. settingsRead counts the files, and prefixes are where some may be.
	mirrors      []policy.Source
	settingsRead int
	prefixes     []string
	authorities  []namedAuthority
	// signingLeftOut says that a copy of git's settings has lost one that turns signing on.
	signingLeftOut bool
	inPlaceHome
}

type placed struct {
	path string
	rule *rule
}

// Make plans a run. It changes nothing, except to remember in host.State.
func Make(profile *profiles.Profile, host Host) (*Plan, error) {
	chosen, mode := EngineFor(profile, host), profile.Network
	if host.Gateway && CanAddGateway(profile, host) {
		profile = withGateway(profile)
	}
	p := &planner{Host: host, profile: profile, Plan: &Plan{
		Engine: chosen, Network: Network{Mode: mode}, hasMounts: chosen.Confined,
		files: make(hostFiles, 890), searches: searches{},
		uid: host.UID, givenProfile: profile, givenHost: host, began: time.Now(),
	}}
	maps.Copy(p.files, host.assumed)
	if err := cmp.Or(p.checkAgent(), p.checkBoundSecrets()); err != nil {
		return nil, err
	}
	if err := p.adaptToEngine(); err != nil {
		return nil, err
	}
	if err := p.checkSigning(); err != nil {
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
	p.Network.Shared = !p.hasMounts || p.profile.Network == profiles.NetworkHost
	if p.Network.Shared {
		p.Network.Mode = profiles.NetworkHost
		if err := cmp.Or(p.refuseSSHOnSharedNetwork(), p.refuseNetworkRules()); err != nil {
			return nil, err
		}
	}
	if !p.hasMounts {
		return p.Plan, nil
	}
	p.chooseUnlisted()
	p.chooseWrites()
	// Each step may ask what the rules so far make of a path.
	for _, step := range []func() error{
		p.readMounts, p.addSealed, p.addSystemFolders, p.addProject, p.addGrants, p.addSystem, p.addCredentials,
		p.hideLogins, p.addProtections, p.addRestrictions, p.restrictWorkspace, p.addGit, p.addProjectGit, p.stageGit,
		p.addSigning, p.addHostSockets, p.addAliases, p.addPrivateHome, p.addAgent, p.addToolchains,
		p.addCaches, p.addSettings, p.hideToolchainSecrets, p.addSSHConfig, p.addNetwork, p.addLogins, p.addSSHLogins, p.addRoots,
		p.addTrust, p.keepLinkedState, p.checkGrants, p.build, p.stage, p.finishForEngine,
		p.noteUnsigned, p.addCopiesFolder, p.addRunFolders, p.prepareRecording,
	} {
		if err := step(); err != nil {
			return nil, err
		}
	}
	return p.Plan, nil
}

// chooseUnlisted decides what Landlock does, and what mounts must do in its place.
func (p *planner) chooseUnlisted() {
	p.ruleset.ABI = p.LandlockABI
	p.tree.base = &rule{key: "unlisted", text: string(p.profile.Unlisted), origin: "profile " + p.profile.Name}
	switch {
	case p.profile.Unlisted == profiles.UnlistedRead:
		p.tree.unlisted = accessRead
	// Only Landlock can show a name and keep the contents. An OCI runtime's init, which opens files too, is under none.
	case p.profile.Unlisted == profiles.UnlistedNames && p.landlocksFiles() && !p.Engine.Runtime:
		p.tree.unlisted = accessNames
	default:
		p.tree.unlisted = accessEmpty
	}
}

func (p *planner) landlocksFiles() bool {
	return p.LandlockABI >= landlock.FilesABI && p.profile.Seccomp != profiles.SeccompNested
}

func (p *planner) resolve(path string) resolved { return p.files.resolve(path) }
