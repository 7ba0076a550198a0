package plan

import (
	"testing"
)

// UseMachine has the planner read m until the test ends.
func UseMachine(t testing.TB, m machine) {
	before := local
	local = m
	t.Cleanup(func() { local = before })
}

// RefusalOf returns what a report would say of an attempt, if the sandbox's files were as the plan predicts.
func (p *Plan) RefusalOf(at Attempt) *Refusal {
	if d := p.decide(at, predicted{p}); d.byRule {
		return p.Live().newRefusal(d)
	}
	return nil
}
