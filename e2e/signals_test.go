//go:build e2e

package e2e

import (
	"fmt"
	"math/rand/v2"
	"os"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"
)

// runProcesses returns the state letter, by pid, of each live process that has the world's HOME.
// Init has no variables, so it is told by holding on to the run's pipes: see TestKillingCordonEndsEveryProcess.
func (w *world) runProcesses() map[int]string {
	entries, err := os.ReadDir("/proc")
	w.must(err)
	found := map[int]string{}
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil || isWitness(pid) { // which shares the supervisor's variables, and never stops
			continue
		}
		// Either read fails only for a process that has gone.
		if env, _ := os.ReadFile(fmt.Sprintf(
			"/proc/%d/environ", pid)); strings.Contains("\x00"+string(env), "\x00HOME="+w.home+"\x00") {
			if stat := statFields(pid); len(stat) > 0 {
				found[pid] = stat[0]
			}
		}
	}
	return found
}

// statFields returns what follows the name in /proc/PID/stat: the state, the parent and so on.
func statFields(pid int) []string {
	stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid)) // empty for a process that has gone
	return strings.Fields(string(stat)[strings.LastIndexByte(string(stat), ')')+1:])
}

// awaitStopped waits until the world has processes, all of which are stopped, or none of which is.
func (w *world) awaitStopped(stopped bool) {
	w.t.Helper()
	w.eventually(func() bool {
		states := w.runProcesses()
		for _, state := range states {
			if (state == "T") != stopped {
				return false
			}
		}
		return len(states) > 0
	}, func() string { return fmt.Sprint("states: ", w.runProcesses()) })
}

func (w *world) awaitNoProcess() {
	w.t.Helper()
	w.eventually(func() bool {
		return len(w.runProcesses()) == 0
	}, func() string { return fmt.Sprint("left: ", w.runProcesses()) })
}

func TestSignalsReachTheCommand(t *testing.T) {
	asEach(t, func(w *world) {
		for _, flags := range engines {
			p := w.start(w.command(append(append([]string{"cordon"}, flags...), "--", "probe", "print-signals")...))
			want := "ready\n"
			p.await(want)
			for _, s := range []syscall.Signal{
				syscall.SIGHUP, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGUSR1, syscall.SIGUSR2, syscall.SIGALRM,
				syscall.SIGABRT, syscall.SIGWINCH, syscall.SIGCONT, syscall.SIGTERM,
			} {
				// To the group, as a shell or timeout(1) sends it: it must still arrive only once.
				w.must(syscall.Kill(-p.Process.Pid, s))
				want += s.String() + "\n"
				p.await(want)
			}
			p.wait().succeeds().prints(want)
		}
	})
}

func TestCancelledJobIsNoSuccess(t *testing.T) {
	asEach(t, func(w *world) {
		for _, flags := range engines {
			for script, code := range map[string]int{
				"echo ready; exec sleep 999":                       143,
				`trap "exit 0" TERM; sleep 999 & echo ready; wait`: 0,
			} {
				p := w.start(w.sandbox(script, flags...))
				p.await("ready")
				w.must(p.Process.Signal(syscall.SIGTERM))
				p.wait().exits(code).lacks("cordon")
			}
		}
	})
}

func TestNohupHolds(t *testing.T) {
	asEach(t, func(w *world) {
		const script = `trap "exit 7" TERM; sleep 999 & echo ready; wait`
		for _, flags := range engines {
			p := w.start(w.sandbox(script, flags...))
			p.await("ready")
			w.must(p.Process.Signal(syscall.SIGHUP))
			p.wait().exits(129)

			p = w.start(w.command(append(append([]string{"nohup", "cordon"}, flags...), "-c", "kill -HUP $$; "+script)...))
			p.await("ready")
			w.must(p.Process.Signal(syscall.SIGHUP), p.Process.Signal(syscall.SIGTERM))
			p.wait().exits(7)
		}
	})
}

func TestStopSignalStopsEveryProcess(t *testing.T) {
	asEach(t, func(w *world) {
		cmd := w.sandbox("setsid sleep 999 & echo ready; wait")
		// The kernel does not stop a group whose parent is in another session.
		cmd.SysProcAttr.Setsid, cmd.SysProcAttr.Setpgid = false, true
		p := w.start(cmd)
		p.await("ready")
		w.must(p.Process.Signal(syscall.SIGTSTP))
		w.awaitStopped(true)
		w.must(p.Process.Signal(syscall.SIGCONT))
		w.awaitStopped(false)
		w.must(p.Process.Signal(syscall.SIGTERM))
		p.wait().exits(143)
	})
}

func TestTimeoutEndsAnyCommand(t *testing.T) {
	asEach(t, func(w *world) {
		var running []*process
		for _, flags := range engines {
			for _, script := range []string{
				"sleep 999", `trap "" TERM; setsid sleep 999 & sleep 999`, "while :; do kill -STOP $$; done",
				`trap "" TERM; while :; do kill -TSTP $$; done`, `trap "exit 0" TERM; sleep 999 & wait`,
			} {
				running = append(running, w.start(w.sandbox(script, append([]string{"--timeout", "1s"}, flags...)...)))
			}
		}
		for _, p := range running {
			p.wait().exits(124).says("timed out after 1s").says("fix: allow longer with --timeout")
		}
		w.awaitNoProcess()
		w.inside("exit 3", "--timeout", "1h").exits(3).lacks("cordon")
	})
}

// daemons leaves processes that have shed their session, their parent and the polite signals.
const daemons = `trap "" HUP INT TERM; for i in 1 2 3; do (setsid sh -c 'sleep 999 & sleep 999' &); done; `

func TestNoProcessOutlivesTheCommand(t *testing.T) {
	asEach(t, func(w *world) {
		for _, flags := range engines {
			w.inside("exec >/dev/null 2>&1; "+daemons+"exit 4", flags...).exits(4)
			if left := w.runProcesses(); len(left) > 0 {
				w.t.Errorf("%s left %v", flags, left)
			}
		}
	})
}

// The parent-death signal is armed again after the change of credentials, and the command starts only on the
// supervisor's later word.
func TestKillingCordonEndsEveryProcess(t *testing.T) {
	asEach(t, func(w *world) {
		random := rand.New(rand.NewPCG(1, uint64(w.uid)))
		for _, flags := range engines {
			// The moments are spread over a launch as long as this machine's.
			began := time.Now()
			p := w.start(w.sandbox(daemons+"echo ready; sleep 999", flags...))
			p.await("ready")
			life := time.Since(began)
			if len(w.runProcesses()) < 3 {
				w.t.Fatal("the run's processes cannot be seen")
			}
			for range 25 {
				w.must(p.Process.Kill())
				// Wait returns once nothing holds the output pipes, and an init that is still setting up does.
				p.wait().exits(-1)
				w.awaitNoProcess()
				cmd := w.sandbox(daemons+"sleep 999", flags...)
				cmd.WaitDelay = 0
				p = w.start(cmd)
				time.Sleep(time.Duration(random.Float64() * random.Float64() * 1.5 * float64(life)))
			}
			w.must(p.Process.Kill())
			p.wait()
			w.awaitNoProcess()
		}
		w.inside("true").succeeds()
	})
}

// Init's own is raised for speed.
func TestTheCommandHasItsCallersTimerSlack(t *testing.T) {
	asEach(t, func(w *world) {
		w.t.Cleanup(func() { w.cordon("session", "stop", "s") })
		w.host(`echo 770000 >/proc/self/timerslack_ns
			for flags in "" "--session s" "--engine runc" "-p container --engine landlock" --yolo; do
				cordon run $flags -- cat /proc/self/timerslack_ns
			done`).prints(strings.Repeat("770000\n", 5))
	})
}
