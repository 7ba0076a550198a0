package supervisor

import (
	"slices"

	"github.com/cordon/cordon/internal/guard"
	"github.com/cordon/cordon/internal/scrub"
	"github.com/cordon/cordon/internal/store/agents"
	"github.com/cordon/cordon/internal/store/state"
	"github.com/cordon/cordon/internal/workspace/changes"
	"github.com/cordon/cordon/internal/workspace/planted"
)

// RecoverKilled finishes the clean-up of runs that were killed.
func RecoverKilled(store state.Dir) []error {
	removeMountPoints := func() { agents.ReleaseMountPoints(store, nil) }
	return slices.Concat(guard.Recover(store, removeMountPoints), planted.Recover(store), changes.Recover(store))
}

// FollowGuard is the guard's Follow. The command chose the names in the notes, so the secrets are taken out.
func (s *Sandbox) FollowGuard(attended bool, secrets func() *scrub.Set, notify func(error)) (stop func()) {
	if s.Guard == nil {
		return func() {}
	}
	return s.Guard.Follow(attended, func(note error) {
		scrubbed := Result{Notes: []error{note}}
		scrubbed.Scrub(secrets())
		notify(scrubbed.Notes[0])
	})
}

// GuardError returns the error with which the guard has ended the sandbox, or nil.
func (s *Sandbox) GuardError() error {
	if len(s.guardFailure) == 0 {
		return nil
	}
	return s.awaitGuardError()
}

// awaitGuardError returns the error with which the guard ended the sandbox, for each who asks.
func (s *Sandbox) awaitGuardError() error {
	err := <-s.guardFailure
	s.guardFailure <- err
	return err
}
