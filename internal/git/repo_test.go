package git

import (
	"os"
	"os/exec"
	"testing"
)

// shell runs a script in dir, where git knows nothing of the user's.
func shell(dir, script string) (string, error) {
	cmd := exec.Command("sh", "-ec", script)
	cmd.Dir = dir
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + dir, "GIT_CONFIG_NOSYSTEM=1"}
	out, err := cmd.Output()
	return string(out), err
}

func mustShell(t testing.TB, dir, script string) string {
	t.Helper()
	out, err := shell(dir, script)
	if err != nil {
		t.Fatalf("%s: %v", script, err)
	}
	return out
}
