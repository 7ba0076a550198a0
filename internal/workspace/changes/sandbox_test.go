package changes

import (
	"os"
	"os/exec"
	"testing"
)

func TestAKilledRunsSandboxIsAwaited(t *testing.T) {
	s := newStore(t)
	dying := exec.Command("sh", "-c", `sleep 0.3; touch "$0"`, s.path("last-write"))
	must(t, dying.Start())
	must(t, s.Watch(dying.Process.Pid), s.awaitSandbox())
	if !s.has("last-write") {
		t.Error("the store was opened while the sandbox could still write")
	}
	must(t, dying.Wait(), s.awaitSandbox())

	// Process 1 never ends, but it is not the one that started at this time.
	must(t, os.WriteFile(s.path(sandboxFile), []byte("1 99999999999"), 0o600), s.awaitSandbox())
}
