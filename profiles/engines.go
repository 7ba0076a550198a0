package profiles

import (
	"maps"
	"path/filepath"
	"slices"

	"github.com/cordon/cordon/internal/fault"
)

// native reports whether cordon itself is the engine, and no OCI runtime.
func (e Engine) native() bool {
	return e == EngineAuto || e == EngineNamespaces || e == EngineLandlock || e == EngineHost
}

// checkEngine leaves to checkEngines whether there is one of that name.
func checkEngine(name string) error {
	if err := checkName(name, "._-", 64); err != nil {
		return fault.WithFix(err, `name an engine, such as auto or runsc; put a program's path in "runtimes" in your settings`)
	}
	return nil
}

func checkRuntime(name string) error {
	if Engine(name).native() {
		return fault.New("the engine "+quote(name)+" is not an OCI runtime", "choose another name")
	}
	return checkName(name, "._-", 64)
}

func checkProgram(path string) error {
	if !filepath.IsAbs(path) {
		return fault.New("the program "+quote(path)+" is not absolute", "give its whole path, as in /usr/bin/kata-runtime")
	}
	return checkPath(path)
}

func addRuntime(p *Profile, s setting) {
	if p.Runtimes == nil {
		p.Runtimes = map[string]string{}
	}
	p.Runtimes[s.text] = s.value
}

func runtimeEntries(p *Profile, k *key) (entries []setting) {
	for name, program := range p.Runtimes {
		entries = append(entries, setting{key: k, text: name, value: program})
	}
	return entries
}

// classifyRuntime gives the user's runtimes to every profile that lacks the name.
func classifyRuntime(b *baseline, s setting) effect {
	program, named := b.Runtimes[s.text]
	if b.own && !named {
		return restricts
	}
	return widensUnless(program == s.value)
}

// classifyEngine ranks only namespaces, auto and host. The others keep different
// promises, but a user who chose a runtime expects it under every profile.
func classifyEngine(b *baseline, s setting) effect {
	wanted, ranked := Engine(s.text), []Engine{EngineNamespaces, EngineAuto, EngineHost}
	switch {
	case slices.Contains(ranked, wanted) && slices.Contains(ranked, b.Engine):
		return classifyRank(b, s)
	case b.own && !wanted.native() && (b.Engine == EngineAuto || b.Engine == EngineHost):
		return restricts
	}
	return classifyChoice(b, s)
}

func (ld *loader) noteEngine(l *layer) {
	if s, ok := l.find("", "engine"); ok {
		ld.engines = append(ld.engines, s)
	}
}

func (ld *loader) checkEngines() error {
	for _, s := range ld.engines {
		known := key{values: slices.Concat(s.key.values, slices.Sorted(maps.Keys(ld.profile.Runtimes)))}
		if err := known.validate(s.text); err != nil {
			return withOrigin(s.origin, s.key, err)
		}
	}
	return nil
}

// refuseUsersOwnKeys keeps a project from naming a program that runs outside the
// sandbox. Trust pins the profile's text, and could not pin the program's.
// It refuses a bound on the caches too, which would remove other projects' state.
func (ld *loader) refuseUsersOwnKeys(project []*layer) error {
	for _, l := range project {
		users := ld.ConfigDir != "" && filepath.Dir(l.source) == filepath.Join(ld.ConfigDir, profilesFolder)
		if s, ok := l.find("", "runtimes"); ok && !users {
			return withOrigin(s.origin, s.key, fault.New("a project cannot name a runtime",
				"move it to your own "+settingsFile))
		}
		if s, ok := l.findAgentSetting(); ok {
			return withOrigin(s.origin, s.key, fault.New("a project cannot define or change an agent",
				"move it to "+ld.userPath(AgentPrefix+"NAME")))
		}
		if s, ok := l.find("filesystem", "cacheLimit"); ok && !users {
			return withOrigin(s.origin, s.key, fault.New("a project cannot set the bound on all projects' caches",
				"move it to your own "+settingsFile))
		}
	}
	return nil
}
