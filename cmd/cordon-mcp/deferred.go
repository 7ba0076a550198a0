package main

import (
	"errors"
	"slices"
	"strings"

	"github.com/cordon/cordon/nsjail"
	"github.com/cordon/cordon/profiles"
)

// A path is granted by building the sandbox again, which would end its jobs. Whether they may end is the model's
// choice. So the person's yes is kept until none runs, and nobody is asked twice.

// waitingGrants returns the grants that may be held up by a job.
func (c *connection) waitingGrants() []pendingGrant {
	g := &c.grants
	g.mu.Lock()
	defer g.mu.Unlock()
	return slices.Concat(g.deferred, slices.DeleteFunc(slices.Clone(g.once), func(l pendingGrant) bool { return !l.rebuilds }))
}

// hasDeferred reports whether the person has given a grant, and a job holds it up.
func (c *connection) hasDeferred(flags []profiles.Flag) bool {
	same := func(l pendingGrant) bool { return slices.Equal(l.flags, flags) }
	return slices.ContainsFunc(c.waitingGrants(), same) && len(c.runningJobs()) > 0
}

// isDeferred is hasDeferred, for the grant that an access takes.
func (c *connection) isDeferred(access, target string) bool {
	if len(c.waitingGrants()) == 0 {
		return false
	}
	asked, _ := c.checkRequest(access, target)
	return asked != nil && c.hasDeferred(asked.Grant)
}

func (c *connection) whenDeferredApplies() string {
	jobs := c.runningJobs()
	if len(jobs) == 0 {
		return "It takes effect when the commands that run now have ended."
	}
	return "It takes effect once no job runs, since the sandbox must be built again. Call stop_job for " +
		strings.Join(jobs, " and ") + ", or wait for the end; then try again. You need not ask again."
}

// applyDeferred puts the deferred grants in force, if nothing runs.
func (c *connection) applyDeferred() {
	g := &c.grants
	g.mu.Lock()
	none := len(g.deferred) == 0
	g.mu.Unlock()
	if none || len(c.runningJobs()) > 0 || !g.slots.TryAcquire(maxAtOnce) {
		return
	}
	defer g.slots.Release(maxAtOnce)
	g.mu.Lock()
	deferred := g.deferred
	g.deferred = nil
	g.mu.Unlock()
	for _, grant := range deferred {
		err := c.allowInSlot(grant.flags)
		if errors.Is(err, nsjail.ErrBusy) {
			g.add(&g.deferred, grant)
		} else {
			c.notes.add(err)
		}
	}
}
