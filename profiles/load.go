package profiles

import (
	"cmp"
	"path/filepath"
	"slices"
	"time"
)

const (
	settingsFile   = "settings.json"
	profilesFolder = "profiles"
)

// Request says which profile to load and where its files are. Its folders are
// absolute; one that is empty is not consulted.
type Request struct {
	// Profile is a name, or a file if it holds / or ends in .json. A file is
	// relative to the process's cwd, and may be a pipe. Empty means "default".
	Profile string
	// Workspace has its links resolved.
	Workspace string
	// Project is the workspace or a folder above it, whose .cordon.json is read. Empty means the workspace.
	Project string
	// Enclosing are the folders above the project whose .cordon.json restricts it too, the nearest first.
	Enclosing []string
	// WorkingTree is the top of git's working tree, if the workspace lies in one.
	WorkingTree string
	// HoldsHome says that the workspace is the user's home or a folder above it.
	HoldsHome bool
	// Home is for ~ in extends and seccomp.
	Home string
	// ConfigDir holds settings.json and profiles/NAME.json.
	ConfigDir string
	// StateDir holds the trust records, and what cordon allow has saved.
	StateDir string
	// NoProject ignores every .cordon.json.
	NoProject bool
	// NoSaved ignores what cordon allow has saved.
	NoSaved bool
	// Attached says that the user named the workspace. A run in a home has
	// none otherwise, and ignores that file too.
	Attached bool
	// Flags are the last layer, in order.
	Flags []Flag
}

// loader builds one Profile, a layer at a time.
type loader struct {
	Request
	reader
	profile *Profile
	// inspecting is set when no run follows, so that neither trust nor
	// --no-project has a part to play.
	inspecting bool
	// applied holds the ids of the layers taken whole, and restricted of those
	// taken for their restrictions.
	applied, restricted []string
	// engines holds every layer's choice, to check once all runtimes are known.
	engines []setting
}

func newLoader(request Request) *loader {
	return &loader{Request: request, profile: &Profile{
		Name:     cmp.Or(request.Profile, defaultName),
		Unlisted: UnlistedNone,
		Git:      GitReadOnly,
		Writes:   WritesBroker,
		Network:  NetworkNone,
		Route:    RouteAuto,
		Seccomp:  SeccompDefault,
		Engine:   EngineAuto,

		FileTools: FileToolsWorkspace,
		Limits:    Limits{Idle: 30 * time.Minute},
		Commands:  Commands{Background: true},
		Approval:  ApprovalOnRequest,

		workspace: request.Workspace,
		home:      request.Home,
		flags:     request.Flags,
	}}
}

// Load merges the layers of the requested profile.
func Load(request Request) (*Profile, error) {
	if cmp.Or(request.Profile, defaultName) == defaultName && request.namesHome() {
		request.Profile = "sealed"
	}
	ld := newLoader(request)
	flags, err := flagLayer(request.Flags)
	if err != nil {
		return nil, err
	}
	agent, err := ld.applyAgentLayers()
	if err != nil {
		return nil, err
	}
	agentLayers := ld.layerNumber()
	hasDefault, err := ld.applyRequested()
	if err == nil && !hasDefault {
		err = ld.restrictByDefault()
	}
	if err == nil {
		err = ld.finishAgent(agent, agentLayers)
	}
	if err == nil {
		err = ld.applySaved(hasDefault)
	}
	if err == nil {
		err = ld.apply(flags)
	}
	if err == nil {
		err = ld.checkEngines()
	}
	if err == nil {
		err = ld.profile.allowSecretHosts()
	}
	if err != nil {
		return nil, err
	}
	ld.extendToProject()
	ld.profile.Files = ld.paths
	if ld.profile.Log != "" {
		ld.profile.Files = append(ld.profile.Files, ld.profile.Log)
	}
	return ld.profile, nil
}

func (r Request) namesHome() bool {
	return slices.ContainsFunc(r.Flags, func(f Flag) bool { return f.Name == "home" })
}

// Validate checks the requested profile and all that it extends. It needs no trust.
func Validate(request Request) error {
	ld := newLoader(request)
	ld.inspecting = true
	_, err := ld.applyRequested()
	if err == nil && ld.profile.Agent != nil && definesAgent([]*layer{{settings: ld.profile.Agent.written}}) {
		err = ld.profile.Agent.fill()
	}
	if err != nil || ld.checkEngines() == nil {
		return err
	}
	// The engine may be one of the settings' runtimes.
	settings, err := ld.settings()
	if err != nil {
		return err
	}
	ld.restrict(settings, true)
	return ld.checkEngines()
}

// applyRequested applies the profile's own layers, and reports whether those
// of "default" are among them.
func (ld *loader) applyRequested() (hasDefault bool, err error) {
	if ld.profile.Name == defaultName {
		return true, ld.applyDefault()
	}
	top, err := ld.open(ld.profile.Name, "", true)
	if err != nil {
		return false, err
	}
	c, err := ld.follow(top)
	if err != nil {
		return false, err
	}
	switch {
	case c.onDefault:
		err = ld.applyDefault()
	case !c.layers[0].builtin():
		err = ld.apply(baseLayer())
	}
	if err != nil {
		return false, err
	}
	return c.onDefault, ld.apply(c.layers...)
}

// applySettings applies what lies beneath the project's file in "default".
func (ld *loader) applySettings() error {
	if err := ld.apply(baseLayer()); err != nil {
		return err
	}
	settings, err := ld.settings()
	if err != nil {
		return err
	}
	if err := ld.apply(settings...); err != nil {
		return err
	}
	return ld.restrictByEnclosing()
}

func (ld *loader) applyDefault() error {
	if err := ld.applySettings(); err != nil {
		return err
	}
	project, err := ld.project()
	if err != nil || project == nil {
		return err
	}
	if ld.inspecting || ld.trusted(project) {
		return ld.apply(project...)
	}
	if left := ld.restrict(project, false); len(left.widenings) > 0 {
		return ld.untrusted(left.widenings)
	}
	return nil
}

// restrictByDefault gives any other profile the restrictions of "default".
func (ld *loader) restrictByDefault() error {
	settings, err := ld.settings()
	if err != nil {
		return err
	}
	ld.restrict(settings, true)
	if err := ld.restrictByEnclosing(); err != nil {
		return err
	}
	project, err := ld.project()
	if err != nil {
		return err
	}
	ld.restrict(project, false)
	return nil
}

func (ld *loader) settings() ([]*layer, error) {
	return ld.readOptional(ld.ConfigDir, settingsFile)
}

// readOptional reads one of the two files of "default", with what it extends.
// There, extending "default" adds nothing.
func (ld *loader) readOptional(dir, name string) ([]*layer, error) {
	path := filepath.Join(dir, name)
	if dir == "" || absent(path) {
		return nil, nil
	}
	top, err := ld.openFile(path, false)
	if err != nil {
		return nil, err
	}
	c, err := ld.follow(top)
	return c.layers, err
}

// apply takes layers whole.
func (ld *loader) apply(layers ...*layer) error {
	for _, l := range layers {
		if slices.Contains(ld.applied, l.id) {
			continue
		}
		ld.applied = append(ld.applied, l.id)
		ld.noteEngine(l)
		for _, s := range l.settings {
			if !s.namesFilter() {
				ld.applySetting(s)
				continue
			}
			path, text, err := ld.readSeccompFile(l, s)
			if err != nil {
				return err
			}
			ld.profile.Seccomp, ld.profile.SeccompJSON = path, text
		}
		ld.selectGitMode(l)
		if err := ld.selectMode(l); err != nil {
			return err
		}
		if err := ld.selectModeForSSH(l); err != nil {
			return err
		}
	}
	return nil
}

// layerNumber is the Origin.Layer of the layer being taken.
func (ld *loader) layerNumber() int { return len(ld.applied) + len(ld.restricted) }

func (ld *loader) applySetting(s setting) {
	if s.key.apply != nil {
		s.origin.Layer = ld.layerNumber()
		s.key.apply(ld.profile, s)
	}
}
