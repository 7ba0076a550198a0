package plan

import "testing"

// UseMachine has the planner read m until the test ends.
func UseMachine(t testing.TB, m machine) {
	before := local
	local = m
	t.Cleanup(func() { local = before })
}
