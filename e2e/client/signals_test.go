package client_test

import (
	"os"
	"os/exec"
	"os/signal"
	"regexp"
	"syscall"
	"testing"

	"github.com/cordon/cordon/nsjail"
)

// dispositions returns which signals are ignored and which are caught. Go has no
// handler for SIGTSTP or SIGCONT until one is asked for, and keeps it from then on.
func dispositions(t *testing.T) string {
	t.Helper()
	status, err := os.ReadFile("/proc/self/status")
	must(t, err)
	return regexp.MustCompile(`SigIgn:.*\nSigCgt:.*`).FindString(string(status))
}

// isFreshProcess reports whether the test has its process to itself. If not, it has run the test in one that has.
func isFreshProcess(t *testing.T) bool {
	t.Helper()
	const fresh = "CLIENT_TEST_FRESH_PROCESS"
	if os.Getenv(fresh) != "" {
		return true
	}
	cmd := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
	cmd.Env = append(os.Environ(), fresh+"=1")
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	return false
}

// awaitQuarantine ends only once the guard has heard of its file.
const awaitQuarantine = "for i in 1 2; do touch .envrc; while test -e .envrc; do sleep 0.01; done; done"

func TestTheGuardSendsTheCallerNoSignal(t *testing.T) {
	if !isFreshProcess(t) {
		return
	}
	received := make(chan os.Signal, 8)
	signal.Notify(received, syscall.SIGIO, syscall.SIGSTKFLT, syscall.SIGPWR)
	output(t, nsjail.Command(t.Context(), "sh", "-c", awaitQuarantine), 0)
	must(t, syscall.Kill(os.Getpid(), syscall.SIGPWR)) // the highest of the three, so it comes last
	if got := <-received; got != syscall.SIGPWR {
		t.Errorf("the caller got %v", got)
	}
}

func TestOnlyACmdLiteralTakesSignals(t *testing.T) {
	if !isFreshProcess(t) {
		return
	}
	signal.Ignore(syscall.SIGHUP, syscall.SIGUSR1, syscall.SIGPIPE, syscall.SIGIO, syscall.SIGSTKFLT)
	before := dispositions(t)
	for name, use := range map[string]func(){
		"Diagnose":        func() { nsjail.Diagnose() },
		"DiagnoseEngines": func() { nsjail.DiagnoseEngines() },
		"Command":         func() { output(t, nsjail.Command(t.Context(), "true"), 0) },
		"the guard":       func() { output(t, nsjail.Command(t.Context(), "sh", "-c", awaitQuarantine), 0) },
		"Session":         func() { output(t, newSession(t, nsjail.Options{}, nsjail.Direct).Command(t.Context(), "true"), 0) },
	} {
		use()
		if after := dispositions(t); after != before {
			t.Fatalf("%s changed\n%s\nto\n%s", name, before, after)
		}
	}
	output(t, &nsjail.Cmd{Args: []string{"true"}}, 0)
	if dispositions(t) == before {
		t.Error("the check does not notice a Cmd literal")
	}
}
