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

func TestMergeRefs(t *testing.T) {
	base := "# pack-refs with: peeled\n1 both\n1 gone-new\n1 gone-old\n1 kept\n^9\n1 moved\n"
	older := "2 both\n1 gone-new\n2 kept\n1 moved\n2 old\n"
	newer := "3 both\n1 gone-old\n3 moved\n3 new\n"
	if got := string(mergeRefs([]byte(base), []byte(older),
		[]byte(newer))); got != "3 both\n2 kept\n3 moved\n3 new\n2 old\n" {
		t.Errorf("got\n%s", got)
	}
}
