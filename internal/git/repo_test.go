package git

import (
	"os"
	"os/exec"
	"strings"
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

func TestControlsFollowIncludes(t *testing.T) {
	dir := canonical(t.TempDir())
	mustShell(t, dir, `git init -q; git config include.path ../one; git config -f one includeIf.onbranch:x.path two
		git config -f real include.path one; git config -f real core.hooksPath '~/hooks'; ln -s real two`)
	controls := strings.Join(Open(dir).Controls("/home/me"), "\n") + "\n"
	for _, want := range []string{"/.git/hooks\n", "/one\n", "/two\n", "/home/me/hooks\n"} {
		if !strings.Contains(controls, want) {
			t.Errorf("no %q in\n%s", want, controls)
		}
	}
}

func TestMergeRefs(t *testing.T) {
	base := "# pack-refs with: peeled\n1 both\n1 gone-new\n1 gone-old\n1 kept\n^9\n1 moved\n"
	older := "2 both\n1 gone-new\n2 kept\n1 moved\n2 old\n"
	newer := "3 both\n1 gone-old\n3 moved\n3 new\n"
	if got := string(mergeRefs([]byte(base), []byte(older), []byte(newer))); got != "3 both\n2 kept\n3 moved\n3 new\n2 old\n" {
		t.Errorf("got\n%s", got)
	}
}

func TestRunsProgram(t *testing.T) {
	for _, c := range []struct{ name, harmless, runs string }{
		{"git-rebase-todo", "pick 1 exec x\n# exec x\n", "pick 1\n\tx\tmake\n"},
		{"strategy", "ort\n", "index\n"},
		{"opts", "[options]\nstrategy = ours\n", "[options] Strategy = a\\\nb\n"},
		{"apply-opt", " '-p1' '--whitespace=fix'\n", " '--build-fake-ancestor=x'\n"},
	} {
		if runsProgram(c.name, []byte(c.harmless)) || !runsProgram(c.name, []byte(c.runs)) {
			t.Errorf("wrong about %s", c.name)
		}
	}
}
