package signals

import (
	"os"
	"os/exec"
	"runtime"
	"syscall"
	"testing"
)

// TestMain makes this program one that signals itself, before or after a Catcher's Start.
func TestMain(m *testing.M) {
	steps := os.Getenv("CATCHER_STEPS")
	if steps == "" {
		os.Exit(m.Run())
	}
	if steps == "ahead" || steps == "ahead, start" {
		PrepareAhead()
	}
	c := NewCatcher()
	switch steps {
	case "ahead":
		c.prepare()
	case "start", "ahead, start":
		c.Start()
	case "again":
		c.Stop()
		c = NewCatcher()
		c.Start()
	}
	runtime.LockOSThread()
	// The runtime by itself would ignore it.
	_ = syscall.Tgkill(os.Getpid(), syscall.Gettid(), syscall.SIGUSR1)
	if <-c.C == syscall.SIGUSR1 {
		os.Exit(7)
	}
}

func TestASignalEndsTheProcessUntilStart(t *testing.T) {
	for steps, want := range map[string]string{
		"new": "signal: user defined signal 1", "ahead": "signal: user defined signal 1",
		"start": "exit status 7", "ahead, start": "exit status 7", "again": "exit status 7",
	} {
		cmd := exec.CommandContext(t.Context(), "/proc/self/exe")
		cmd.Env = append(cmd.Environ(), "CATCHER_STEPS="+steps)
		if err := cmd.Run(); err == nil || err.Error() != want {
			t.Errorf("%s: got %v, want %s", steps, err, want)
		}
	}
}

func TestCtrlZKeepsItsDefaultUntilStart(t *testing.T) {
	c := NewCatcher()
	defer c.Stop()
	c.prepare()
	before := swap(syscall.SIGTSTP, nil)
	c.Start()
	if after := swap(syscall.SIGTSTP, nil); before.handler > ignored || after.handler <= ignored {
		t.Errorf("the handler is %#x, and then %#x", before.handler, after.handler)
	}
}
