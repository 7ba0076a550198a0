package supervisor

import (
	"errors"

	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/internal/fsat"
	"github.com/cordon/cordon/internal/plan"
	"github.com/cordon/cordon/internal/store/caches"
)

// maxHomeSlots bounds the private homes of one project's runs with no mounts.
const maxHomeSlots = 16

// acquirePrivate takes the project's caches, and prepares the private folders.
func (s *Sandbox) acquirePrivate() (err error) {
	if s.lease, err = s.Plan.Caches.Acquire(*s.Host.State); err != nil {
		return err
	}
	for _, private := range s.Plan.Private {
		lock, err := private.Prepare(*s.Host.State)
		if errors.Is(err, caches.ErrTaken) {
			return fault.WithFix(err, "wait for the project's other runs to end")
		} else if err != nil {
			return fault.WithFix(err, "free some disk space, or start afresh with cordon cache clean")
		}
		s.privateLocks = append(s.privateLocks, int(lock))
	}
	return nil
}

// chooseHome is acquirePrivate for a run with no mounts. If its links would take something from a run that is going,
// it plans again for another private home.
func (s *Sandbox) chooseHome() error {
	if !s.Plan.Engine.InPlace() {
		return nil
	}
	for held := len(s.privateLocks); ; {
		err := s.acquirePrivate()
		if !errors.Is(err, caches.ErrTaken) || s.Host.HomeSlot+1 == maxHomeSlots {
			return err
		}
		fsat.CloseAll(s.privateLocks[held:])
		s.Plan.Warnings = s.lease.Release()
		s.privateLocks, s.lease = s.privateLocks[:held], nil
		s.Host.HomeSlot++
		next, err := plan.Make(s.Profile, s.Host)
		if err != nil {
			return err
		}
		next.Warnings, s.Plan = append(next.Warnings, s.Plan.Warnings...), next
	}
}
