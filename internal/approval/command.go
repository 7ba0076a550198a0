package approval

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/commands"
	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/internal/plan"
	"github.com/cordon/cordon/internal/supervisor"
	"github.com/cordon/cordon/profiles"
)

// Command is a command that wants to start.
type Command struct {
	Args []string
	// Dir is relative to the folder in which commands start.
	Dir     string
	Profile *profiles.Profile
	Host    plan.Host
	// Approved holds the keys of what the person has allowed for the session.
	Approved []string
}

// Admit decides whether the command may start, and asks approve if it must. remember is what to add to Approved.
func Admit(ctx context.Context, c Command, approve Approver) (remember []string, err error) {
	verdict, dir := evaluateCommand(c.Args, c.Dir, c.Profile, c.Host)
	switch verdict.Decision {
	case commands.Allow:
		return nil, nil
	case commands.Deny:
		return nil, supervisor.Refuse(c.Args, verdict.Rule, verdict.Fix)
	}
	// A grant is for these very words, in this folder.
	sum := sha256.Sum256([]byte(dir + "\x00" + strings.Join(c.Args, "\x00")))
	key := hex.EncodeToString(sum[:])
	if slices.Contains(c.Approved, key) {
		return nil, nil
	}
	answer := AnswerNo
	if approve != nil {
		answer = approve(ctx, Question{Action: fault.Printable("run " + commands.Quote(c.Args)), Reason: fault.Printable(verdict.Rule)})
	}
	switch {
	case !answer.Yes() || ctx.Err() != nil:
		return nil, supervisor.Refuse(c.Args, "it needs approval, and none was given: "+verdict.Rule,
			"approve it where you can be asked, such as at a terminal; or "+verdict.Fix)
	case answer == AnswerSession:
		return []string{key}, nil
	}
	return nil, nil
}

// evaluateCommand gives the verdict on a command, and the folder that it would start in; in is as Cmd.Dir.
// Ask means that the person may be asked.
func evaluateCommand(args []string, in string, profile *profiles.Profile, host plan.Host) (verdict commands.Verdict, dir string) {
	start := plan.StartFolder(profile, host)
	dir = plan.Chdir(start.Spelled, in)
	policy := commands.Policy{Commands: profile.Commands, Untrusted: profile.Approval == profiles.ApprovalUntrusted, Dir: dir, Home: start.Home}
	verdict = policy.Evaluate(args)
	switch {
	case verdict.Decision != commands.Ask:
	case Sealed(profile, host):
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

// Sealed reports whether commands work in a home of their own, and can change nothing of the user's.
func Sealed(profile *profiles.Profile, host plan.Host) bool {
	if profile.Home == "" || !plan.EngineFor(profile, host).Confined || profile.Network == profiles.NetworkHost ||
		len(profile.HostPorts) > 0 {
		return false
	}
	// With this waiver the landlock engine gives the host's network, should the launch find that no broker can run.
	mayShare := profile.Network != profiles.NetworkNone && profile.Waives(profiles.PromiseNetwork)
	return (!mayShare || !plan.EngineFor(profile, plan.Probe(profile, host)).InPlace()) &&
		!slices.ContainsFunc(profile.Paths, func(r profiles.PathRule) bool {
			// A built-in's rules count only for an attached workspace.
			inForce := host.Attached || !r.Origin.IsBuiltIn()
			return inForce && (r.Kind == profiles.Write || r.Kind == profiles.Socket || r.Kind == profiles.Device || r.Writable)
		})
}
