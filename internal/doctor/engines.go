package doctor

import (
	"errors"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/internal/options"
	"github.com/cordon/cordon/internal/plan/engine"
	"github.com/cordon/cordon/profiles"
)

// EngineFinding says whether an engine works on this host, and what it keeps.
// Its Status is never "failed": no default run depends on it.
type EngineFinding struct {
	Finding
	Promises []Keeping `json:"promises"`
}

// Keeping is one promise under one engine.
type Keeping struct {
	Name string `json:"name"`
	// Kept is "yes", "no", or the condition.
	Kept string `json:"kept"`
}

// DiagnoseEngines launches a real sandbox with each engine, the user's own runtimes included.
func DiagnoseEngines() []EngineFinding {
	settings, err := loadFiles(options.Options{NoProject: true})
	if err != nil { // each probe reports settings that do not load
		settings = new(profiles.Profile)
	}
	names := slices.Clone(engine.BuiltIn)
	for _, name := range slices.Sorted(maps.Keys(settings.Runtimes)) {
		if !slices.Contains(names, profiles.Engine(name)) {
			names = append(names, profiles.Engine(name))
		}
	}
	findings := make([]EngineFinding, len(names))
	var probes sync.WaitGroup
	for i, name := range names {
		settings.Engine = name
		for _, row := range engine.Table {
			findings[i].Promises = append(findings[i].Promises,
				Keeping{string(row.Promise), row.Under(engine.For(settings)).String()})
		}
		probes.Go(func() { findings[i].Finding = probeEngine(name) })
	}
	probes.Wait()
	return findings
}

// findingsWithoutNamespaces tells what a default run does on a host that has refused them for this cause.
func findingsWithoutNamespaces(cause error) []Finding {
	_, err := launchProbe(profiles.EngineAuto)
	if err == nil {
		return []Finding{{"sandbox", StatusLimited, "runs use the landlock engine, with your waivers: " + cause.Error(), fault.Fix(cause)}}
	}
	failures := fault.Flatten(err)
	last := failures[len(failures)-1]
	second := Finding{profiles.Container, StatusLimited, last.Error(), fault.Fix(last)}
	if broken, ok := errors.AsType[engine.Broken](last); ok {
		if _, err := launchProbe(profiles.EngineLandlock, broken.Fix()...); err != nil {
			second.Detail, second.Fix = "nor will the landlock engine do: "+err.Error(), fault.Fix(err)
		} else {
			second.Detail += "; without them, a real sandbox started and held"
		}
	}
	return []Finding{{"sandbox", StatusFailed, cause.Error(), fault.Fix(cause)}, second}
}

func probeEngine(name profiles.Engine) Finding {
	found := Finding{Name: string(name), Status: StatusOK, Detail: "a real sandbox started and held"}
	if name == profiles.EngineHost {
		found.Detail = "no sandbox; auto never chooses it"
		return found
	}
	result, err := launchProbe(name)
	if broken, ok := errors.AsType[engine.Broken](err); ok {
		found.Status, found.Detail = StatusLimited, found.Detail+", with "+broken.Fix().String()
		result, err = launchProbe(name, broken.Fix()...)
	}
	if err != nil {
		found.Status, found.Detail, found.Fix = StatusLimited, err.Error(), fault.Fix(err)
		if said, _, _ := strings.Cut(result.Stderr, "\n"); said != "" {
			found.Detail, found.Fix = found.Detail+": "+said, "mend what the runtime names, or use another engine"
		}
	}
	if name == profiles.EngineKrun {
		found.Detail = "untested: " + found.Detail
	}
	return found
}
