//go:build e2e

package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"testing"

	docker "github.com/moby/profiles/seccomp"

	"github.com/cordon/cordon/internal/plan/engine"
	"github.com/cordon/cordon/profiles"
)

// engineWorld is a world whose cordon has one engine. The landlock engine's runs under Docker's filter.
type engineWorld struct {
	*world
	engine profiles.Engine
	// line starts "cordon run" with the engine, and waivers is what that needs for the default profile.
	line, waivers []string
}

// inDocker returns the words that put a program under Docker's default filter, which forbids user namespaces.
func (w *world) inDocker() []string {
	w.t.Helper()
	if !w.exists(w.dir + "/docker.bpf") {
		source, err := json.Marshal(docker.DefaultProfile())
		w.must(err)
		w.write(w.dir+"/docker.json", string(source))
		w.write(w.dir+"/docker.bpf", "") // the folder may be root's
		w.host("cordon-seccomp compile <" + w.dir + "/docker.json >" + w.dir + "/docker.bpf")
	}
	return []string{bin + "/probe", "under-filter", w.dir + "/docker.bpf"}
}

func (w *world) withEngine(engine profiles.Engine) *engineWorld {
	w.t.Helper()
	r := &engineWorld{world: w, engine: engine, line: []string{"cordon", "run", "--engine", string(engine)}}
	if r.engine == profiles.EngineLandlock {
		r.line = append(w.inDocker(), r.line...)
	}
	if r.engine == profiles.EngineLandlock || r.engine == profiles.EngineHost {
		r.waivers = r.runUnwaived("true").refuses("cannot keep").wantedWaivers()
	}
	return r
}

// withNoBroker returns r with --writes watched, and the waivers that it then needs.
func (r *engineWorld) withNoBroker() *engineWorld {
	r.t.Helper()
	watched := *r
	watched.line = append(slices.Clone(r.line), "--writes", "watched")
	watched.waivers = watched.runUnwaived("true").refuses("cannot keep").wantedWaivers()
	return &watched
}

// wantedWaivers returns the promises in a refusal's --waive.
func (o outcome) wantedWaivers() []string {
	o.t.Helper()
	_, rest, _ := strings.Cut(o.says("--waive ").stderr, "--waive ")
	return strings.Split(strings.Fields(rest)[0], ",")
}

func waiving(promises ...string) []string {
	if len(promises) == 0 {
		return nil
	}
	return []string{"--waive", strings.Join(promises, ",")}
}

// runUnwaived runs a script with no waiver but those in flags.
func (r *engineWorld) runUnwaived(script string, flags ...string) outcome {
	r.t.Helper()
	return r.exec(slices.Concat(r.line, flags, []string{"-c", script})...)
}

// commandLine returns the command line of a run that has the engine's waivers.
func (r *engineWorld) commandLine(args ...string) []string {
	return slices.Concat(r.line, waiving(r.waivers...), args)
}

func (r *engineWorld) prepare(script string, flags ...string) *exec.Cmd {
	return r.command(append(r.commandLine(flags...), "-c", script)...)
}

func (r *engineWorld) run(script string, flags ...string) outcome {
	r.t.Helper()
	return r.start(r.prepare(script, flags...)).wait()
}

// bystander starts a process of the account's outside any sandbox.
func (w *world) bystander() string {
	w.t.Helper()
	p := w.start(w.command("sh", "-c", "echo up; exec sleep 987"))
	p.await("up")
	return strconv.Itoa(p.Process.Pid)
}

// descendantsOf returns the processes below pid, as the host sees them.
func descendantsOf(pid int) (below []int) {
	entries, _ := os.ReadDir("/proc") // the caller requires some
	children := map[string][]int{}
	for _, entry := range entries {
		if child, err := strconv.Atoi(entry.Name()); err == nil {
			if stat := statFields(child); len(stat) > 1 {
				children[stat[1]] = append(children[stat[1]], child)
			}
		}
	}
	below = children[strconv.Itoa(pid)]
	for i := 0; i < len(below); i++ {
		below = append(below, children[strconv.Itoa(below[i])]...)
	}
	return below
}

func (w *world) awaitEndOf(pids []int) {
	w.t.Helper()
	if len(pids) < 2 {
		w.t.Fatalf("a sandbox with the processes %v", pids)
	}
	w.eventually(func() bool {
		pids = slices.DeleteFunc(pids, func(pid int) bool {
			stat := statFields(pid)
			return len(stat) == 0 || stat[0] == "Z"
		})
		return len(pids) == 0
	}, func() string { return fmt.Sprint("left running: ", pids) })
}

// runConformanceSuite runs the whole suite against one engine.
func runConformanceSuite(t *testing.T, engine profiles.Engine) {
	t.Helper()
	t.Run("promises", func(t *testing.T) { asEach(t, func(w *world) { w.withEngine(engine).keepsItsPromises() }) })
	for name, test := range map[string]func(*engineWorld){
		"status": (*engineWorld).passesStatusOn, "signals": (*engineWorld).passesSignalsOn,
		"streams":  (*engineWorld).passesStreamsOn,
		"terminal": (*engineWorld).givesATerminal, "kill-tree": (*engineWorld).endsWithCordon,
		"limits":  (*engineWorld).boundsTempOrRefuses,
		"secrets": (*engineWorld).keepsSecrets, "sessions": (*engineWorld).keepsSessions,
		"homes": (*engineWorld).sealsHomes, "policy": (*engineWorld).obeysCommandPolicy,
		"git": (*engineWorld).commits, "staging": (*engineWorld).stagesOrRefuses,
		"view": (*engineWorld).showsOnlyToolchains,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(newWorld(t, userID).withEngine(engine))
		})
	}
	t.Run("network", func(t *testing.T) { online(t, func(w *netWorld) { w.withEngine(engine).obeysNetworkRules(w) }) })
}

func TestConformance(t *testing.T) {
	t.Parallel()
	for _, engine := range []profiles.Engine{
		profiles.EngineNamespaces, profiles.EngineRunc, profiles.EngineLandlock, profiles.EngineHost,
	} {
		t.Run(string(engine), func(t *testing.T) {
			t.Parallel()
			runConformanceSuite(t, engine)
		})
	}
}

func TestToolConformanceOfGVisor(t *testing.T) {
	t.Parallel()
	runConformanceSuite(t, profiles.EngineRunsc)
}

func builtInEngine(name profiles.Engine) engine.Engine {
	return engine.For(&profiles.Profile{Engine: name})
}
