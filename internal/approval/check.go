package approval

import (
	"strings"

	"github.com/cordon/cordon/internal/commands"
	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/internal/network/policy"
	"github.com/cordon/cordon/internal/network/proxy"
	"github.com/cordon/cordon/internal/options"
	"github.com/cordon/cordon/internal/plan"
)

// CheckRun gives the command policy's verdict on a program with these arguments, and whether the person would be asked.
func CheckRun(o options.Options, args []string) (verdict Verdict, needsApproval bool, err error) {
	profile, host, err := o.Load()
	if err != nil {
		return Verdict{}, false, err
	}
	evaluated, _ := evaluateCommand(args, "", profile, host)
	verdict = Verdict{evaluated.Decision == commands.Allow, commands.Quote(args), evaluated.Rule, evaluated.Fix}
	return verdict, evaluated.Decision == commands.Ask, nil
}

// Verdict says whether a command may do something, and why.
type Verdict struct {
	Allowed bool
	// Target is the path that the question leads to in the sandbox, or HOST:PORT.
	Target string
	// Rule is the deciding rule, and where it was written.
	Rule string
	// Fix is the flag that would allow it, if there is one.
	Fix string
}

// CheckPath says whether a command may read a path, or write it.
func CheckPath(o options.Options, path string, write bool) (Verdict, error) {
	p, err := makePlan(o)
	if err != nil {
		return Verdict{}, err
	}
	verdict := p.Decide(path, actOn(write))
	return Verdict{verdict.Allowed, verdict.Path, verdict.Rule, verdict.Advice()}, nil
}

// CheckConnect says whether a command may connect to target. It resolves no name.
func CheckConnect(o options.Options, target string) (Verdict, error) {
	p, err := makePlan(o)
	if err != nil {
		return Verdict{}, err
	}
	host, port, err := policy.ParseTarget(target)
	if err != nil {
		return Verdict{}, err
	}
	if p.Network.Shared {
		return Verdict{Allowed: true, Target: host.WithPort(port), Rule: "the network mode is host"}, nil
	}
	if p.Network.Policy.Own, err = proxy.HostAddresses(); err != nil {
		return Verdict{}, err
	}
	verdict := p.Network.Policy.CheckHost(host, port)
	return Verdict{verdict.Allowed, host.WithPort(port), verdict.String(), verdict.Fix.String()}, nil
}

// CheckVariable says whether a command gets a variable, which is then Allowed, and in which state.
func CheckVariable(o options.Options, name string) (verdict Verdict, state string, err error) {
	// The error must not quote what follows a =.
	if name == "" || strings.ContainsAny(name, "=*") {
		return Verdict{}, "", fault.New("that is not the name of one variable", "give the name alone, with no value and no pattern")
	}
	p, err := makePlan(o)
	if err != nil {
		return Verdict{}, "", err
	}
	v := p.DecideVariable(name)
	gets := v.State == plan.VariableKept || v.State == plan.VariableSet
	return Verdict{gets, name, v.Reason, v.Fix.String()}, string(v.State), nil
}

// makePlan makes the plan that a run would, and changes nothing.
func makePlan(o options.Options) (*plan.Plan, error) {
	profile, host, err := o.Load()
	if err != nil {
		return nil, err
	}
	return plan.Make(profile, plan.Probe(profile, host))
}
