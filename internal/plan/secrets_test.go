package plan_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/cordon/cordon/internal/plan"
	"github.com/cordon/cordon/profiles"
)

func TestABoundSecretNeedsAProxyWhateverIsWaived(t *testing.T) {
	f := newFixture(t)
	for _, c := range [][3]string{
		{"", "net=host waive=network", "the host's own network"},
		{"danger-full-access", "", "no sandbox"},
		{"", "engine=landlock writes=watched waive=network", "the landlock engine with no broker"},
	} {
		_, err := plan.Make(f.load(t, c[0], c[1]+" secret=KEY@api.test"))
		if got := fmt.Sprint(err); !strings.Contains(got, "KEY is bound to api.test") || !strings.Contains(got, c[2]) {
			t.Errorf("%q: %v", c, err)
		}
	}
}

func TestASecretsHostIsAllowedUnlessTheNetworkIsOff(t *testing.T) {
	profile, host := newFixture(t).load(t, "", "secret=KEY@api.test")
	host.Gateway = true
	for _, mode := range []profiles.NetworkMode{profiles.NetworkAllow, profiles.NetworkNone} {
		profile.Network = mode
		planned, err := plan.Make(profile, host)
		must(t, err)
		policy := planned.Network.Policy
		if policy.Check("api.test", 443).Allowed != (mode == profiles.NetworkAllow) || policy.Check("other.test", 443).Allowed {
			t.Errorf("in mode %s the policy is %+v", mode, policy)
		}
	}
}
