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
	"github.com/cordon/cordon/nsjail"
	"github.com/cordon/cordon/profiles"
)

// maxAtOnce is how many commands and file tools work at a time. More wait.
const maxAtOnce = 32

// grants are what the person has allowed.
type grants struct {
	// seats are all taken by a call that has a grant for once, as the sandbox would give it to others too.
	seats *semaphore.Weighted

	mu sync.Mutex
	// lasting are in force, in the supervisor with that pid. once wait for their call.
	lasting    []profiles.Flag
	supervisor int
	once       []loan
	// secrets holds how far each named secret may be used. One that is used up stays, to be scrubbed.
	secrets map[string]nsjail.Answer
	// actions are the changes by file tools that are approved for the session.
	actions []string
}

// loan is a grant for one call.
type loan struct {
	flags []profiles.Flag
	// paths are the one that was asked for and the one granted. A host has none.
	paths []string
}

func (l loan) covers(path string) bool {
	return slices.ContainsFunc(l.paths, func(root string) bool { return within(path, root) })
}

func newGrants() grants {
	return grants{seats: semaphore.NewWeighted(maxAtOnce), secrets: map[string]nsjail.Answer{}}
}

// widened returns the options with the lasting grants.
func (c *connection) widened() nsjail.Options {
	g, options := &c.grants, c.options
	g.mu.Lock()
	defer g.mu.Unlock()
	if len(g.lasting) > 0 {
		// A session that has crashed begins again with none.
		if info, err := c.session.Info(); err == nil && info.Pid != g.supervisor {
			g.lasting = nil
		}
	}
	options.Flags = slices.Concat(options.Flags, g.lasting)
	return options
}

type accessInput struct {
	Access string `json:"access" jsonschema:"read, write or connect"`
	Target string `json:"target" jsonschema:"one path; or HOST[:PORT] to connect to"`
	Reason string `json:"reason,omitempty" jsonschema:"one sentence for the person: why the task needs it"`
}

// judge weighs a request. A relative path starts where the file tools start it.
func (c *connection) judge(access, target string) (*nsjail.Question, error) {
	if access != "connect" && target != "" && target != "~" && !strings.HasPrefix(target, "~/") {
		target = c.absolute(target)
	}
	return c.widened().JudgeAccess(access, target)
}

func (k *call) requestAccess(in accessInput) (*mcp.CallToolResult, error) {
	if len(in.Target) > maxPath {
		return nil, errLongPath
	}
	asked, err := k.judge(in.Access, in.Target)
	if err != nil {
		return nil, err
	} else if asked == nil {
		return say("Commands may do that already, so there is nothing to ask for. If a file tool refused it, use run.")
	}
	answer, err := k.ask(question{action: asked.Action, why: asked.Reason, reason: in.Reason})
	if err != nil {
		return nil, orElse(err, "run: cordon session allow "+k.session.Name()+" "+spell(asked.Grant))
	}
	scrub, err := k.scrubber()
	if err != nil {
		return nil, err
	}
	asked.Action = scrub(asked.Action)
	if answer == nsjail.AnswerSession {
		if err := k.allow(k.ctx, asked.Grant); err != nil {
			return nil, err
		}
		return say("You may " + asked.Action + " for the rest of the session.")
	}
	lent, users := loan{flags: asked.Grant}, "your next run"
	if in.Access != "connect" {
		lent.paths, users = []string{k.absolute(in.Target), asked.Grant[0].Value}, users+", or the next file tool that names it"
	}
	k.grants.mu.Lock()
	defer k.grants.mu.Unlock()
	k.grants.once = append(k.grants.once, lent)
	return say("You may " + asked.Action + " once: in " + users + ". A job does not get it.")
}

func spell(flags []profiles.Flag) string {
	var words []string
	for _, flag := range flags {
		words = append(words, "--"+flag.Name, fault.ShellWord(flag.Value))
	}
	return strings.Join(words, " ")
}

// allow takes a seat, so that the end of a loan cannot take back what it gives.
func (c *connection) allow(ctx context.Context, flags []profiles.Flag) error {
	return c.seated(ctx, nil, func(bool) (bool, error) {
		if err := c.session.Allow(flags...); err != nil {
			return false, err
		}
		info, err := c.session.Info()
		c.grants.mu.Lock()
		defer c.grants.mu.Unlock()
		c.grants.lasting, c.grants.supervisor = append(c.grants.lasting, flags...), info.Pid
		return false, err
	})
}

// seated calls work with the loans in force that wanted, if set, picks. They are spent if work says that it began.
func (c *connection) seated(ctx context.Context, wanted func(loan) bool, work func(lent bool) (began bool, err error)) error {
	g := &c.grants
	var taken []loan
	g.mu.Lock()
	g.once = slices.DeleteFunc(g.once, func(l loan) bool {
		if wanted == nil || !wanted(l) {
			return false
		}
		taken = append(taken, l)
		return true
	})
	g.mu.Unlock()
	began, seats := false, int64(1)
	if len(taken) > 0 {
		seats = maxAtOnce
		defer func() {
			g.mu.Lock()
			defer g.mu.Unlock()
			if !began {
				g.once = append(g.once, taken...)
			}
		}()
	}
	if err := g.seats.Acquire(ctx, seats); err != nil {
		return err
	}
	defer g.seats.Release(seats)
	flags := c.beyondLasting(taken)
	if len(flags) > 0 {
		if err := c.session.Allow(flags...); err != nil {
			// Kept, it would fail every later command for as long as a job runs.
			began = true
			return errors.Join(fmt.Errorf("the access for one call (%s) could not be given, and nothing was done; ask for it again once this is mended", spell(flags)), err)
		}
		defer c.revoke(flags)
	}
	began, err := work(len(flags) > 0)
	return err
}

func (c *connection) beyondLasting(loans []loan) (flags []profiles.Flag) {
	if len(loans) == 0 {
		return nil
	}
	has := c.widened().Flags
	for _, l := range loans {
		for _, flag := range l.flags {
			if !slices.Contains(has, flag) {
				flags = append(flags, flag)
			}
		}
	}
	return flags
}

// revoke ends the session if it cannot end the loan.
func (c *connection) revoke(flags []profiles.Flag) {
	if err := c.session.Revoke(flags...); err != nil {
		c.notes.add(errors.New("the access for one call could not be taken back, so the session was stopped; the person must start the server again"))
		c.notes.add(err)
		c.notes.add(c.session.Stop())
	}
}
