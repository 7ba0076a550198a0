package plan_test

import (
	"os"
	"testing"

	"github.com/cordon/cordon/internal/plan"
)

// Few kernels can make a folder that ignores case, but one that cannot be asked counts as such.
func TestOtherSpellingsAreProtectedWhereCaseMayBeIgnored(t *testing.T) {
	profile, host := newFixture(t).load(t, "workspace-write", "")
	p, err := plan.Make(profile, host)
	must(t, err)
	check := func(ignoresCase bool) {
		t.Helper()
		for name, want := range map[string]bool{
			".envrc": true, "envrc": false, "sub/.ENVRC": false,
			".ENVRC": ignoresCase, ".envrc.": ignoresCase, ".env\u200drc": ignoresCase,
			".VSCode/settings.json": ignoresCase, ".GIT/Hooks/pre-commit": ignoresCase,
		} {
			if rule := p.DecideWrite(host.Workspace + "/" + name); rule.Area != plan.InRoot || rule.Protected != want {
				t.Errorf("%q, ignoring case %t: %+v", name, ignoresCase, rule)
			}
		}
	}
	check(false)
	must(t, os.Rename(host.Workspace, host.Workspace+"-away"))
	check(true)
}
