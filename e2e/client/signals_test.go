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

func TestOnlyACmdLiteralTakesSignals(t *testing.T) {
	const fresh = "CLIENT_TEST_FRESH_PROCESS"
	if os.Getenv(fresh) == "" {
		cmd := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
		cmd.Env = append(os.Environ(), fresh+"=1")
		if out, err := cmd.CombinedOutput(); err != nil {
			t.Fatalf("%v: %s", err, out)
		}
		return
	}
	signal.Ignore(syscall.SIGHUP, syscall.SIGUSR1, syscall.SIGPIPE)
	before := dispositions(t)
	for name, use := range map[string]func(){
		"Diagnose":        func() { nsjail.Diagnose() },
		"DiagnoseEngines": func() { nsjail.DiagnoseEngines() },
		"Command":         func() { output(t, nsjail.Command(t.Context(), "true"), 0) },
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
