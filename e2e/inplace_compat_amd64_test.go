//go:build e2e

package e2e

import "testing"

// A session's filter has its traps before its refusals, so the broker gets calls that the filter would have refused.
func TestCallsOfAnotherABIDoNotPassTheBrokerInPlace(t *testing.T) {
	asEach(t, func(w *world) {
		const bind = "probe bind-as-32-bit"
		w.inside(bind).succeeds()
		w.moveIntoDocker()
		w.inside(bind).fails()
		w.namedSession("s").run(bind).fails().says("function not implemented")
	})
}
