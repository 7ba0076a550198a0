//go:build e2e

package e2e

import "testing"

func TestAFailureWithTheNetworkOffSaysSo(t *testing.T) {
	online(t, func(w *netWorld) {
		const hint = "the network, which is off"
		for _, script := range []string{
			"curl -sf http://api.test", "curl -sf http://192.0.2.1", "curl -sf 'http://[2001:db8::1]'",
		} {
			w.inside(script).fails().says(hint).says("--allow-host")
			w.inside(script + " || true").succeeds()
		}
		w.inside("curl -sf http://api.test", "--allow-host", "api.test").succeeds()
		w.inside("curl -sf http://localhost:9").fails().lacks(hint)
		w.inside("false").fails().lacks(hint)
	})
}
