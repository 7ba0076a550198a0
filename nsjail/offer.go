package nsjail

import (
	"context"
	"io/fs"
	"os"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/report"
	"github.com/cordon/cordon/profiles"
)

// The command chooses its denials, so it must not be able to wear the person down.
const (
	maxOffers         = 10
	maxDenialsWeighed = 30
)

// prepareOffer has the command watched, if grants are to be offered should it fail.
func (v *visit) prepareOffer(t terms) {
	c, profile := v.Cmd, t.profile
	if !c.Offer || c.Approve == nil || profile.ApprovalOrigin == (profiles.Origin{}) || profile.Approval == profiles.ApprovalNever ||
		profile.Engine == profiles.EngineHost || c.Detach || !c.repeatable() {
		return
	}
	v.offered, v.order.Observe = &t, max(c.Observe, ObserveWrites)
	v.gateway = true
}

// repeatable reports whether a second run would get what the first did. A pipe is read only once.
func (c *Cmd) repeatable() bool {
	if len(c.ExtraFiles) > 0 {
		return false
	}
	if info, err := os.Stat(c.Profile); err == nil && info.Mode().Type() == fs.ModeNamedPipe || c.Stdin != nil || c.ctx != nil {
		return false
	}
	group, err := unix.IoctlGetUint32(0, unix.TIOCGPGRP)
	return err == nil && int(group) == unix.Getpgrp()
}

// visitWhileGranted runs the command, and again for as long as it fails and the person grants it more.
func (c *Cmd) visitWhileGranted(r *running) Result {
	o := offer{Cmd: *c}
	for {
		result, offered := o.visit(r)
		failed := result.ExitCode != 0 && result.Signal == 0 && !result.Interrupted && len(result.errs) == 0
		if offered == nil || !failed {
			return result
		}
		c.warn(result.notes...)
		result.notes = nil
		if !o.widen(c.Approve, *offered, result.Denials) {
			return result
		}
	}
}

// visit runs the command once. A session has what was granted once only meanwhile, and not
// during the next question, at which the person may well press Ctrl-C.
func (o *offer) visit(r *running) (result Result, offered *terms) {
	if o.once != nil {
		result.fail(o.Session.Allow(o.once...))
		if result.errs != nil {
			return result, nil
		}
		defer func() { result.fail(o.Session.Revoke(o.once...)) }()
	}
	v := visit{Cmd: &o.Cmd, running: r}
	result = v.run()
	return result, v.offered
}

// offer is a command, with what it has been granted since its first run.
type offer struct {
	Cmd
	asked []string
	// once is what the session holds only for this command.
	once []profiles.Flag
}

// widen asks about a failed run's denials, and reports whether the person has granted any.
func (o *offer) widen(approve Approver, t terms, denials []Denial) (granted bool) {
	t.host.State = nil // it has been closed
	for _, denial := range denials[:min(len(denials), maxDenialsWeighed)] {
		act, target := report.Wanted(denial)
		if act == "" || len(o.asked) == maxOffers {
			continue
		}
		question, _ := judgeAccess(t.profile, t.host, act, target) // what cannot be asked stays denied
		if question == nil || slices.Contains(o.asked, question.Action) {
			continue
		}
		o.asked = append(o.asked, question.Action)
		question.Action += ", and run the command again"
		answer := approve(o.context(), *question)
		if !answer.yes() {
			continue
		}
		if o.Session == nil {
			o.Flags = slices.Concat(o.Flags, question.Grant)
		} else if answer == AnswerOnce {
			o.once = append(o.once, question.Grant...)
		} else if err := o.Session.Allow(question.Grant...); err != nil {
			o.warn(err)
			continue
		}
		granted = true
		if act != "connect" {
			t.profile = withGrant(t.profile, question.Grant[0])
		}
		// That answer was for the command too.
		o.Approve = func(context.Context, Question) Answer { return AnswerOnce }
	}
	return granted
}
