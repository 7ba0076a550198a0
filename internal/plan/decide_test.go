package plan_test

import (
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/plan"
)

func newFixtureWithSocket(t *testing.T) *fixture {
	f := newFixture(t)
	must(t, unix.Mknod(f.real("/home/me/socket"), unix.S_IFSOCK|0o600, 0))
	return f
}

func (f *fixture) plan(t testing.TB, name, flags string) *plan.Plan {
	t.Helper()
	p, err := plan.Make(f.load(t, name, flags))
	if err != nil {
		t.Fatalf("%s %s: %v", name, flags, err)
	}
	return p
}

func TestVerdictsAndFixes(t *testing.T) {
	f := newFixtureWithSocket(t)
	const unlisted, allowed = "private home", "allowed"
	for _, c := range []struct {
		profile, flags     string
		act                plan.Act
		path, rule, advice string
	}{
		{"", "", plan.Write, "src/new", "write .", allowed},
		{"", "", plan.Write, "/dev/null", "device", allowed},
		{"", "", plan.Write, "/tmp/new", "private /tmp", allowed},
		{"", "", plan.Write, "/home/me/lib/code", unlisted, "--write /home/me/lib/code"},
		{"", "", plan.Remove, "/home/me/lib/code", unlisted, "--write /home/me/lib"},
		{"", "write=~/lib/code", plan.Replace, "/home/me/lib/code", unlisted, "--write /home/me/lib"},
		{"", "", plan.Write, "/home/me/lib/a/b", unlisted, "--write /home/me/lib"},
		{"", "", plan.Write, "/home/me/.zshrc", unlisted, "create it on the host (touch /home/me/.zshrc), then add --write /home/me/.zshrc"},
		{"", "", plan.WriteWithParents, "/home/me/a/b", unlisted, "create it on the host (mkdir -p /home/me/a), then add --write /home/me/a"},
		{"", "", plan.Remove, "/home/me/notes", unlisted, "use a subfolder and grant that, or do this outside the sandbox"},
		{"", "read=~", plan.Remove, "/home/me/notes", "read ~", "use a subfolder and grant that, or do this outside the sandbox"},
		{"", "read=~/lib", plan.Remove, "/home/me/lib/code", "read ~/lib", "replace --read '~/lib' with --write '~/lib'"},
		{"", "", plan.Write, ".mcp.json", "protect", "--write $T/project/.mcp.json"},
		{"", "", plan.Write, ".vscode/tasks.json", "protect", "--write $T/project/.vscode"},
		{"", "", plan.Write, "/etc/hosts", "own permissions forbid it too", ""},
		{"", "", plan.Write, "/proc/sys/a", "private /proc", ""},
		{"", "", plan.Connect, "/home/me/socket", unlisted, "--socket /home/me/socket"},

		{"", "", plan.Read, "$T/other/file", "private /tmp", "--read $T/other/file"},
		{"", "", plan.Write, "$T/other/new", "private /tmp", "--write $T/other"},
		{"", "", plan.WriteWithParents, "$T/other/new", "private /tmp", allowed},
		{"", "mount=$T/other:/data", plan.Write, "/data/new", "mounts", "--mount $T/other:/data:rw"},

		{"", "", plan.Write, ".git/index.lock", "git read-only", "--git commit"},
		{"", "", plan.Write, ".git/refs/config", "git read-only", "--git commit"},
		{"", "", plan.Write, ".git/config.lock", "git read-only", "--git commit"},
		{"", "git=commit", plan.Write, ".git/config", "it may be replaced only as git does", "--git write"},
		{"", "git=commit", plan.Write, ".git/index", "git commit", allowed},

		{"", "", plan.Read, "/home/me/lib/key", "credential /home/me/.ssh", "--expose /home/me/lib/key"},
		{"", "read=~/lib", plan.Read, "/home/me/lib/key", "credential /home/me/.ssh", "--expose /home/me/.ssh/key"},
		{"", "", plan.Read, "/home/me/lib/code", unlisted, "--read /home/me/lib/code"},
		{"", "", plan.Write, "/home/me/.tool/state", "private state", allowed},
		{"", "", plan.Create, "/home/me/.tool", "private state", allowed},
		{"", "writes=watched", plan.Write, "/home/me/.config/tool", "private state", allowed},
		{"sealed", "", plan.Read, "/home/me/lib/key", "credential /home/me/.ssh", "--expose /home/me/lib/key"},
		{"contained", "", plan.Read, ".env", "hideUntracked", "--read $T/project/.env"},
		{"", "hide=src", plan.Read, "src", "hide src (flags)", "leave out --hide src"},

		{"", inLandlock, plan.Write, "/home/me/lib/code", "unlisted none", "--write /home/me/lib/code"},
		{"", inLandlock, plan.Remove, "/home/me/lib/code", "unlisted none", "--write /home/me/lib"},
		{"", inLandlock, plan.Write, ".vscode/x", "protect", "--write $T/project/.vscode/x"},
		{"read-only", "engine=landlock" + landlockWaivers, plan.Write, "new", "read .", "--write $T/project"},
	} {
		got := f.plan(t, c.profile, c.flags).Decide(f.expand(c.path), c.act)
		advice := got.Advice()
		if got.Allowed {
			advice += allowed
		}
		if !strings.Contains(got.Rule, c.rule) || advice != f.expand(c.advice) {
			t.Errorf("%+v: got %+v", c, got)
		}
	}
}

// The fix goes through the real flag parser here, which Decide's own trial leaves out.
func TestEveryFixLiftsItsRefusalAndReportsGiveTheSame(t *testing.T) {
	f := newFixtureWithSocket(t)
	paths := strings.Fields(f.expand(`$T/project/src/key.pem $T/project/.env $T/project/.envrc $T/project/.git/config
		$T/project/.git/objects/new $T/other/file $T/other/new /data/file /home/me/lib/.envrc /home/me/lib/key
		/home/me/lib/new /home/me/.ssh/new /home/me/socket /etc/hosts`))
	fixes := 0
	for _, run := range [][2]string{
		{"", "hide=**/*.pem mount=$T/other:/data"}, {"read-only", ""}, {"contained", "git=commit"}, {"sealed", ""}, {"", inLandlock},
	} {
		p := f.plan(t, run[0], run[1])
		for _, path := range paths {
			for _, act := range []plan.Act{plan.Read, plan.Connect, plan.Write, plan.Replace} {
				verdict, refusal := p.Decide(path, act), p.RefusalOf(plan.Attempt{Act: act, UnsafePath: path})
				switch {
				case refusal == nil:
					if verdict.Advice() != "" {
						t.Errorf("%q, act %d on %s: no refusal, but %+v", run, act, path, verdict)
					}
				case strings.HasPrefix(verdict.Rule, "credential "):
					if refusal.Rule != "hidden "+verdict.Rule || refusal.Remedy().Fix != nil {
						t.Errorf("%q, act %d on %s: a report says %s, with %s", run, act, path, refusal.Rule, refusal.Remedy().Fix)
					}
				case verdict.Allowed || refusal.Rule != verdict.Rule || !slices.Equal(refusal.Remedy().Fix, verdict.Fix):
					t.Errorf("%q, act %d on %s: %+v, but a report says %s, with %s", run, act, path, verdict,
						refusal.Rule, refusal.Remedy().Fix)
				}
				if len(verdict.Fix) == 0 {
					continue
				}
				fixes++
				flags := run[1]
				for _, flag := range verdict.Fix {
					flags += " " + flag.Name + "=" + flag.Value
				}
				if after := f.plan(t, run[0], flags).Decide(path, act); !after.Allowed {
					t.Errorf("%q, act %d on %s: with %s, %+v", run, act, path, verdict.Fix, after)
				}
			}
		}
	}
	if fixes < 100 {
		t.Errorf("only %d fixes were tried", fixes)
	}
}
