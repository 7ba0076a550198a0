package client

import (
	"context"
	"io/fs"
	"os"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/approval"
	"github.com/cordon/cordon/internal/observe"
	"github.com/cordon/cordon/internal/plan/engine"
	"github.com/cordon/cordon/internal/report"
	"github.com/cordon/cordon/internal/supervisor"
	"github.com/cordon/cordon/profiles"
)

// The command chooses its denials, so it must not be able to wear the person down.
const (
	maxOffers         = 10
	maxDenialsWeighed = 30
)

// prepareOffer has the command watched, if grants are to be offered should it fail.
func (inv *invocation) prepareOffer(t runPolicy) {
	c, profile := inv.Cmd, t.profile
	if !c.Offer || c.Approve == nil || profile.ApprovalOrigin == (profiles.Origin{}) || profile.Approval == profiles.ApprovalNever ||
		!engine.For(profile).Confined || c.Detach || !c.repeatable() {
		return
	}
	inv.offered, inv.RunRequest.Observe = &t, max(c.Observe, observe.Writes)
	inv.Gateway = true
}

// repeatable reports whether a second run would get what the first did. A pipe is read only once.
func (c *Cmd) repeatable() bool {
	if len(c.ExtraFiles) > 0 {
		return false
	}
	if info, err := os.Stat(c.Profile); err == nil && info.Mode().Type() == fs.ModeNamedPipe || c.Stdin != nil || c.Embedded {
		return false
	}
	group, err := unix.IoctlGetUint32(0, unix.TIOCGPGRP)
	return err == nil && int(group) == unix.Getpgrp()
}

// runWithOffers runs the command, and again for as long as it fails and the person grants it more.
func (c *Cmd) runWithOffers(r *Process) supervisor.Result {
	o := offer{Cmd: *c}
	for {
		result, offered := o.runOnce(r)
		failed := result.ExitCode != 0 && result.Signal == 0 && !result.Interrupted && len(result.Errors) == 0
		if offered == nil || !failed {
			return result
		}
		c.warn(result.Notes...)
		result.Notes = nil
		if !o.askForGrants(c.Approve, *offered, result.Denials) {
			return result
		}
	}
}

// runOnce runs the command once. A session has what was granted once only meanwhile, and not
// during the next question, at which the person may well press Ctrl-C.
func (o *offer) runOnce(r *Process) (result supervisor.Result, offered *runPolicy) {
	if o.once != nil {
		result.Fail(o.Session.Allow(o.once...))
		if result.Errors != nil {
			return result, nil
		}
		defer func() { result.Fail(o.Session.Revoke(o.once...)) }()
	}
	inv := invocation{Cmd: &o.Cmd, Process: r}
	result = inv.run()
	return result, inv.offered
}

// offer is a command, with what it has been granted since its first run.
type offer struct {
	Cmd
	asked []string
	// once is what the session holds only for this command.
	once []profiles.Flag
}

// askForGrants asks about a failed run's denials, and reports whether the person has granted any.
func (o *offer) askForGrants(approve approval.Approver, t runPolicy, denials []report.Denial) (granted bool) {
	t.host.State = nil // it has been closed
	for _, denial := range denials[:min(len(denials), maxDenialsWeighed)] {
		act, target := report.Wanted(denial)
		if act == "" || len(o.asked) == maxOffers {
			continue
		}
		question, _ := approval.QuestionFor(t.profile, t.host, act, target) // what cannot be asked stays denied
		if question == nil || slices.Contains(o.asked, question.Action) {
			continue
		}
		o.asked = append(o.asked, question.Action)
		question.Action += ", and run the command again"
		answer := approve(o.Context, *question)
		if !answer.Yes() {
			continue
		}
		if o.Session == nil {
			o.Flags = slices.Concat(o.Flags, question.Grant)
		} else if answer == approval.AnswerOnce {
			o.once = append(o.once, question.Grant...)
		} else if err := o.Session.Allow(question.Grant...); err != nil {
			o.warn(err)
			continue
		}
		granted = true
		if act == "read" || act == "write" {
			t.profile = approval.WithGrant(t.profile, question.Grant[0])
		}
		// That answer was for the command too.
		o.Approve = func(context.Context, approval.Question) approval.Answer { return approval.AnswerOnce }
	}
	return granted
}
