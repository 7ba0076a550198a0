package nsjail

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"path/filepath"
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/commands"
	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/internal/fsat"
	"github.com/cordon/cordon/internal/plan"
	"github.com/cordon/cordon/profiles"
)

// Question is what the person is asked. Its text is escaped, and safe to show.
type Question struct {
	// Action is what a yes allows: "run git push", "write /srv/out" or "connect to a.test".
	Action string
	// Reason says why that is not allowed already.
	Reason string
	// Grant holds the flags that give the access. It is nil for a command.
	Grant []profiles.Flag
}

// Answer is the person's reply to a Question.
type Answer int

// The answers. Any other value means no.
const (
	AnswerNo Answer = iota
	AnswerOnce
	// AnswerSession holds until the session ends. Outside a session it is AnswerOnce.
	AnswerSession
)

func (a Answer) yes() bool { return a == AnswerOnce || a == AnswerSession }

// Approver puts a Question to the person, by a way on which neither a model nor
// the sandbox can reply. It returns AnswerNo once the context ends.
type Approver func(context.Context, Question) Answer

// refusal is the error of a command that the command policy keeps from starting.
type refusal struct {
	error
	command, rule string
}

func (r refusal) Unwrap() error { return r.error }

func (r refusal) denial() Denial {
	return Denial{Kind: "command", Target: fault.Printable(r.command), Count: 1, Rule: fault.Printable(r.rule)}
}

func refuse(args []string, rule, fix string) error {
	return refusal{fault.New("refused to run the command: "+rule, fix), commands.Spell(args), rule}
}

// admit decides whether the command may start. approved holds the keys of what the
// person has allowed for the session, and remember is what to add to them.
func (c *Cmd) admit(profile *profiles.Profile, host plan.Host, approved []string) (remember []string, err error) {
	verdict, dir := judge(c.Args, c.Dir, profile, host)
	switch verdict.Decision {
	case commands.Allow:
		return nil, nil
	case commands.Deny:
		return nil, refuse(c.Args, verdict.Rule, verdict.Fix)
	}
	// A grant is for these very words, in this folder.
	sum := sha256.Sum256([]byte(dir + "\x00" + strings.Join(c.Args, "\x00")))
	key := hex.EncodeToString(sum[:])
	if slices.Contains(approved, key) {
		return nil, nil
	}
	ctx, answer := c.context(), AnswerNo
	if c.Approve != nil {
		answer = c.Approve(ctx, Question{Action: fault.Printable("run " + commands.Spell(c.Args)), Reason: fault.Printable(verdict.Rule)})
	}
	switch {
	case !answer.yes() || ctx.Err() != nil:
		return nil, refuse(c.Args, "it needs approval, and none was given: "+verdict.Rule, "approve it where you can be asked, such as at a terminal; or "+verdict.Fix)
	case answer == AnswerSession:
		return []string{key}, nil
	}
	return nil, nil
}

// judge gives the verdict on a command, and the folder that it would start in; in is as Cmd.Dir.
// Ask means that the person may be asked.
func judge(args []string, in string, profile *profiles.Profile, host plan.Host) (verdict commands.Verdict, dir string) {
	dir = host.Dir
	if !fsat.Within(dir, host.Workspace) && !resolvesWithin(dir, host.Workspace) {
		dir = host.Workspace
	}
	home := host.Home
	if profile.Home != "" {
		home = plan.HomeInside
		if !host.Attached {
			dir = home
		}
	}
	if filepath.IsAbs(in) {
		dir = ""
	}
	dir = filepath.Join(dir, in)
	policy := commands.Policy{Commands: profile.Commands, Untrusted: profile.Approval == profiles.ApprovalUntrusted, Dir: dir, Home: home}
	verdict = policy.Judge(args)
	switch {
	case verdict.Decision != commands.Ask:
	case sealed(profile, host.Attached):
		verdict = commands.Verdict{Rule: "work in a sealed home needs no approval"}
	case profile.Approval == profiles.ApprovalNever:
		verdict = commands.Verdict{
			Decision: commands.Deny, Rule: verdict.Rule + " needs approval, and " + neverAsks(profile), Fix: askAgain + ", or " + verdict.Fix,
		}
	}
	return verdict, dir
}

const askAgain = "pass --approval on-request"

func neverAsks(profile *profiles.Profile) string {
	return "approval is never (" + profile.ApprovalOrigin.String() + ")"
}

func resolvesWithin(dir, workspace string) bool {
	dir, dirErr := filepath.EvalSymlinks(dir)
	workspace, err := filepath.EvalSymlinks(workspace)
	return errors.Join(dirErr, err) == nil && fsat.Within(dir, workspace)
}

// sealed reports whether commands work in a home of their own, and can change nothing of the user's.
func sealed(profile *profiles.Profile, attached bool) bool {
	if profile.Home == "" || profile.Engine == profiles.EngineHost || profile.Network == profiles.NetworkHost || len(profile.HostPorts) > 0 {
		return false
	}
	// Any network that the landlock engine gives is the host's.
	return (profile.Network == profiles.NetworkNone || asLaunched(profile).Engine != profiles.EngineLandlock) &&
		!slices.ContainsFunc(profile.Paths, func(r profiles.PathRule) bool {
			// A built-in's rules count only for an attached workspace.
			inForce := attached || !strings.HasPrefix(r.Origin.Source, "built-in ")
			return inForce && (r.Kind == profiles.Write || r.Kind == profiles.Socket || r.Kind == profiles.Device || r.Writable)
		})
}

// CheckRun says whether the command policy lets a program start with these arguments.
// One that needs the person's approval is not Allowed, and has NeedsApproval set.
func (o Options) CheckRun(args ...string) (RunVerdict, error) {
	profile, host, err := o.load()
	if err != nil {
		return RunVerdict{}, err
	}
	verdict, _ := judge(args, "", profile, host)
	return RunVerdict{Verdict{verdict.Decision == commands.Allow, commands.Spell(args), verdict.Rule, verdict.Fix}, verdict.Decision == commands.Ask}, nil
}

// RunVerdict is the Verdict on a command.
type RunVerdict struct {
	Verdict
	// NeedsApproval says that the person would be asked.
	NeedsApproval bool
}
