package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"golang.org/x/sync/semaphore"

	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/internal/tilde"
	"github.com/cordon/cordon/nsjail"
	"github.com/cordon/cordon/profiles"
)

// maxAtOnce is how many commands and file tools work at a time. More wait.
const maxAtOnce = 32

// grants are what the person has allowed.
type grants struct {
	// slots are all taken by a call that has a grant for once, as the sandbox would give it to others too.
	slots *semaphore.Weighted

	mu sync.Mutex
	// The grants forSession are in force, in the supervisor with that pid. Those for once wait for their call.
	forSession []profiles.Flag
	supervisor int
	once       []pendingGrant
	// deferred are grants for the session that wait for its jobs to end.
	deferred []pendingGrant
	// secrets holds how far each named secret may be used. One that is used up stays, to be scrubbed.
	secrets map[string]nsjail.Answer
	// actions are the changes by file tools that are approved for the session.
	actions []string
}

// pendingGrant is a grant that is not in force yet.
type pendingGrant struct {
	flags []profiles.Flag
	// paths are the one that was asked for and the one granted. A host has none.
	paths []string
	// rebuilds says that it takes a new sandbox, and so cannot be given while a job runs.
	rebuilds bool
}

func (l pendingGrant) covers(path string) bool {
	return slices.ContainsFunc(l.paths, func(root string) bool { return within(path, root) })
}

func newGrants() grants {
	return grants{slots: semaphore.NewWeighted(maxAtOnce), secrets: map[string]nsjail.Answer{}}
}

// widened returns the options with the grants for the session.
func (c *connection) widened() nsjail.Options {
	g, options := &c.grants, c.options
	g.mu.Lock()
	defer g.mu.Unlock()
	if len(g.forSession) > 0 {
		// A session that has crashed begins again with none.
		if info, err := c.session.Info(); err == nil && info.Pid != g.supervisor {
			g.forSession = nil
		}
	}
	options.Flags = slices.Concat(options.Flags, g.forSession)
	return options
}

type accessInput struct {
	Access string `json:"access" jsonschema:"read, write, connect or request"`
	Target string `json:"target" jsonschema:"one path; HOST[:PORT] to connect to; or a request, as METHOD HOST/PATH"`
	Reason string `json:"reason,omitempty" jsonschema:"one sentence for the person: why the task needs it"`
}

func isPathAccess(access string) bool { return access == "read" || access == "write" }

// checkRequest evaluates a request. A relative path starts where the file tools start it.
func (c *connection) checkRequest(access, target string) (*nsjail.Question, error) {
	if isPathAccess(access) && target != "" && !tilde.Starts(target) {
		target = c.absolute(target)
	}
	return c.widened().JudgeAccess(access, target)
}

func (k *call) requestAccess(in accessInput) (*mcp.CallToolResult, error) {
	if len(in.Target) > maxPath {
		return nil, errLongPath
	}
	k.applyDeferred()
	asked, err := k.checkRequest(in.Access, in.Target)
	if err != nil {
		return nil, err
	} else if asked == nil {
		return textResult(
			"Commands may do that already, so there is nothing to ask for. If a file tool refused it, use run.")
	}
	if k.hasDeferred(asked.Grant) {
		return textResult("The person has allowed that already. " + k.whenDeferredApplies())
	}
	answer, err := k.ask(question{action: asked.Action, why: asked.Reason, reason: in.Reason})
	if err != nil {
		return nil, withFallbackAdvice(err, "run: cordon session allow "+k.session.Name()+" "+formatFlags(asked.Grant))
	}
	scrub, err := k.scrubber()
	if err != nil {
		return nil, err
	}
	asked.Action = scrub(asked.Action)
	grant, users := pendingGrant{flags: asked.Grant}, "your next run"
	if isPathAccess(in.Access) {
		grant.paths, grant.rebuilds = []string{k.absolute(in.Target), asked.Grant[0].Value}, true
		users += ", or the next file tool that names it"
	}
	text, deferred := "You may "+asked.Action, grant.rebuilds && len(k.runningJobs()) > 0
	if answer == nsjail.AnswerOnce {
		text += " once: in " + users + "."
		if grant.rebuilds {
			text += " A job does not get it."
		} else {
			text += " Jobs share it for that long, and their connections to it then end."
		}
		k.grants.add(&k.grants.once, grant)
	} else {
		text += " for the rest of the session."
		if !deferred {
			err = k.allow(k.ctx, asked.Grant)
			deferred = errors.Is(err, nsjail.ErrBusy)
		}
		if deferred {
			k.grants.add(&k.grants.deferred, grant)
		} else if err != nil {
			return nil, err
		}
	}
	if deferred {
		text += " " + k.whenDeferredApplies()
	}
	return textResult(text)
}

func (g *grants) add(list *[]pendingGrant, grant pendingGrant) {
	g.mu.Lock()
	defer g.mu.Unlock()
	*list = append(*list, grant)
}

func formatFlags(flags []profiles.Flag) string {
	var words []string
	for _, flag := range flags {
		words = append(words, "--"+flag.Name, fault.ShellWord(flag.Value))
	}
	return strings.Join(words, " ")
}

// allow takes a slot, so that the end of a grant for once cannot take back what it gives.
func (c *connection) allow(ctx context.Context, flags []profiles.Flag) error {
	return c.withSlot(ctx, nil, func(bool) (bool, error) { return false, c.allowInSlot(flags) })
}

func (c *connection) allowInSlot(flags []profiles.Flag) error {
	if err := c.session.Allow(flags...); err != nil {
		return err
	}
	info, err := c.session.Info()
	c.grants.mu.Lock()
	defer c.grants.mu.Unlock()
	c.grants.forSession, c.grants.supervisor = append(c.grants.forSession, flags...), info.Pid
	return err
}

// withSlot calls work with those grants for once in force that wanted, if set, picks. They are spent if work says that
// it began. own are in force for this work alone.
func (c *connection) withSlot(
	ctx context.Context, wanted func(pendingGrant) bool, work func(lent bool) (began bool, err error), own ...profiles.Flag,
) error {
	c.applyDeferred()
	g := &c.grants
	var taken []pendingGrant
	jobsRun := sync.OnceValue(func() bool { return len(c.runningJobs()) > 0 })
	g.mu.Lock()
	g.once = slices.DeleteFunc(g.once, func(l pendingGrant) bool {
		if wanted == nil || !wanted(l) || l.rebuilds && jobsRun() {
			return false
		}
		taken = append(taken, l)
		return true
	})
	g.mu.Unlock()
	began, slots := false, int64(1)
	if len(taken)+len(own) > 0 {
		slots = maxAtOnce
		defer func() {
			g.mu.Lock()
			defer g.mu.Unlock()
			if !began {
				g.once = append(g.once, taken...)
			}
		}()
	}
	if err := g.slots.Acquire(ctx, slots); err != nil {
		return err
	}
	defer g.slots.Release(slots)
	flags := append(c.beyondSessionGrants(taken), own...)
	if len(flags) > 0 {
		err := c.session.Allow(flags...)
		if errors.Is(err, nsjail.ErrBusy) && len(own) == 0 {
			for i := range taken {
				taken[i].rebuilds = true
			}
			return advise(errors.New("nothing was done: the access for this call cannot be given yet"), c.whenDeferredApplies())
		} else if err != nil {
			// Kept, it would fail every later command.
			began = true
			return errors.Join(fmt.Errorf(
				"the access for one call (%s) could not be given, and nothing was done; ask for it again once this is mended", formatFlags(flags)), err)
		}
		defer c.revoke(flags)
	}
	began, err := work(len(flags) > 0)
	return err
}

func (c *connection) beyondSessionGrants(granted []pendingGrant) (flags []profiles.Flag) {
	if len(granted) == 0 {
		return nil
	}
	has := c.widened().Flags
	for _, l := range granted {
		for _, flag := range l.flags {
			if !slices.Contains(has, flag) {
				flags = append(flags, flag)
			}
		}
	}
	return flags
}

// revoke ends the session if it cannot take back a grant for once.
func (c *connection) revoke(flags []profiles.Flag) {
	if err := c.session.Revoke(flags...); err != nil {
		c.notes.add(errors.New(
			"the access for one call could not be taken back, so the session was stopped; the person must start the server again"))
		c.notes.add(err)
		c.notes.add(c.session.Stop())
	}
}
