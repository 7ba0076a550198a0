//go:build e2e

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/cordon/cordon/profiles"
)

// threadFaults lists what is amiss in the text of a thread's status file.
func threadFaults(status string, filtered bool) (faults []string) {
	for line := range strings.Lines(status) {
		name, value, _ := strings.Cut(strings.TrimSpace(line), ":\t")
		isSet := slices.Contains([]string{"CapInh", "CapPrm", "CapEff", "CapAmb"}, name)
		if isSet && strings.Trim(value, "0") != "" || value == "0" && (name == "NoNewPrivs" || name == "Seccomp" && filtered) {
			faults = append(faults, name+" "+value)
		}
	}
	return faults
}

// ownProcessFaults checks every thread of cordon's processes below pid, which it names as well.
// Those in unfiltered need no seccomp filter.
func ownProcessFaults(pid int, unfiltered []string) (names, faults []string) {
	for _, process := range descendantsOf(pid) {
		cmdline, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", process)) // it may have ended
		name, isOwn := strings.CutPrefix(filepath.Base(strings.Split(string(cmdline), "\x00")[0]), "cordon-")
		if !isOwn || name == "session" { // a fork of the supervisor, outside the sandbox
			continue
		}
		names = append(names, name)
		threads, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/status", process))
		for _, thread := range threads {
			status, _ := os.ReadFile(thread)
			for _, fault := range threadFaults(string(status), !slices.Contains(unfiltered, name)) {
				faults = append(faults, name+": "+fault)
			}
		}
	}
	slices.Sort(names)
	return names, faults
}

// checkOwnThreads runs a command that shows the threads of its pid 1, and looks at cordon's processes meanwhile.
func (w *world) checkOwnThreads(program string, engine profiles.Engine, session, filtered bool) {
	w.t.Helper()
	want := map[profiles.Engine][]string{
		profiles.EngineNamespaces: {"init"}, profiles.EngineLandlock: {"init", "warden"},
		profiles.EngineRunc: {"guest", "init", "shim"}, profiles.EngineRunsc: {"init", "shim"},
	}[engine]
	// The watchdog, which ps lists as warden, is outside the sandbox, as the supervisor is.
	unfiltered := []string{"warden"}
	r := w.withEngine(engine)
	if engine == profiles.EngineLandlock && !filtered {
		r = r.withNoBroker()
	}
	args := slices.Concat([]string{program, "run", "--engine", string(engine)}, waiving(r.waivers...))
	if session {
		args = append(args, "--session", "threads")
		defer func() { w.exec(program, "session", "stop", "threads").exits(0) }()
		// It forks each command, which gets a filter of its own, or a runtime that can have none. A subreaper is a fork of it.
		unfiltered, want = append(unfiltered, "init"), append(want, "init")
	}
	if !filtered {
		args, unfiltered = append(args, "--seccomp", "none"), want
	}
	cmd := w.command(append(args, "-c", "cat /proc/1/task/*/status; echo ready; read -r _")...)
	stdin, err := cmd.StdinPipe()
	w.must(err)
	p := w.start(cmd)
	p.await("ready")
	top := p.Process.Pid
	if session {
		top = w.listSessions()[0].Pid
	}
	// Init loads its filter while the command starts.
	var names, faults []string
	w.eventually(func() bool {
		names, faults = ownProcessFaults(top, unfiltered)
		return !slices.ContainsFunc(faults, func(fault string) bool { return fault == "init: Seccomp 0" || fault == "init: NoNewPrivs 0" })
	}, func() string { return fmt.Sprint(args, faults) })
	if engine == profiles.EngineRunsc { // whose guest the host cannot see
		faults = append(faults, threadFaults(p.stdout.String(), filtered)...)
	}
	w.must(stdin.Close())
	o := p.wait().exits(1)
	o.check(engine == profiles.EngineLandlock || strings.Count(o.stdout, "CapEff") > 1, "the threads of pid 1")
	o.stdout = ""
	o.check(slices.Equal(names, slices.Sorted(slices.Values(want))), fmt.Sprint("the processes ", want, ", not ", names))
	o.check(len(faults) == 0, fmt.Sprint("no privilege, not ", faults))
}

func noThreadKeepsAPrivilege(t *testing.T, engines ...profiles.Engine) {
	t.Helper()
	asEach(t, func(w *world) {
		for _, engine := range engines {
			// A build with cgo reaches its threads in another way.
			for _, program := range []string{"cordon", bin + "/cgo/cordon"} {
				w.checkOwnThreads(program, engine, false, true)
				w.checkOwnThreads(program, engine, false, false)
				w.checkOwnThreads(program, engine, true, true)
			}
		}
		// The control: the suite itself has every capability and no filter.
		if faults := threadFaults(w.read("/proc/self/status"), true); len(faults) < 2 {
			w.t.Fatal("the check finds only", faults)
		}
	})
}

// Under every engine but host, no thread of cordon's processes inside keeps a capability or lacks no_new_privs. All are
// under the built-in filter, but for a session's init and subreapers, and the landlock engine's cordon-warden.
func TestNoThreadKeepsAPrivilege(t *testing.T) {
	noThreadKeepsAPrivilege(t, profiles.EngineNamespaces, profiles.EngineRunc, profiles.EngineLandlock)
}

func TestToolNoThreadKeepsAPrivilegeUnderGVisor(t *testing.T) {
	noThreadKeepsAPrivilege(t, profiles.EngineRunsc)
}

func TestThreadsAreFoundInAViewThatHidesInit(t *testing.T) {
	asEach(t, func(w *world) {
		p := w.start(w.sandbox("test ! -e /proc/1/task; echo $? ready; exec sleep 999", "--hide", "/proc/1", "--seccomp", "none"))
		p.await("ready")
		if names, faults := ownProcessFaults(p.Process.Pid, []string{"init"}); len(names) != 1 || len(faults) > 0 {
			w.t.Error(names, faults)
		}
		w.must(p.Process.Signal(syscall.SIGTERM))
		p.wait().prints("0 ready\n")
	})
}
