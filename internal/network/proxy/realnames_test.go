package proxy

import (
	"context"
	"net/netip"
	"testing"
	"testing/synctest"

	"github.com/cordon/cordon/internal/network/policy"
)

func TestOnlyAHostBehindAProxyStopsWaitingForItsResolver(t *testing.T) {
	for variable, want := range map[string]int{"HTTPS_PROXY=http://proxy.test": 1, "A=1": 2} {
		synctest.Test(t, func(t *testing.T) {
			s := must(Start(Config{Policy: policy.Policy{Mode: policy.Open}, Env: []string{variable}}))
			defer s.Close()
			lookups := 0
			s.lookup = func(ctx context.Context, _ string) ([]netip.Addr, error) {
				lookups++
				<-ctx.Done()
				return nil, ctx.Err()
			}
			s.lookupForSandbox(policy.Host{Name: "a.test"})
			s.lookupForSandbox(policy.Host{Name: "b.test"})
			if lookups != want {
				t.Errorf("%s: %d lookups, want %d", variable, lookups, want)
			}
		})
	}
}
