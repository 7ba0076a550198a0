package nsjail

import (
	"github.com/cordon/cordon/internal/network/policy"
	"github.com/cordon/cordon/internal/network/proxy"
	"github.com/cordon/cordon/internal/plan"
)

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

// CheckRead says whether a command may read a file or list a folder.
func (o Options) CheckRead(path string) (Verdict, error) { return o.check(path, false) }

// CheckWrite says whether a command may change a file, or create it.
func (o Options) CheckWrite(path string) (Verdict, error) { return o.check(path, true) }

func (o Options) check(path string, write bool) (Verdict, error) {
	p, err := o.plan()
	if err != nil {
		return Verdict{}, err
	}
	verdict := p.Check(path, write)
	return Verdict{verdict.Allowed, verdict.Path, verdict.Rule, verdict.Fix}, nil
}

// CheckConnect says whether a command may connect to HOST[:PORT], or to a
// URL's host; the port is 443 if left out. It resolves no name, so a name
// that it allows is still refused if it leads to a private address.
func (o Options) CheckConnect(target string) (Verdict, error) {
	p, err := o.plan()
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
	return Verdict{verdict.Allowed, host.WithPort(port), verdict.String(), verdict.Fix}, nil
}

// plan makes the plan that a run would, and changes nothing.
func (o Options) plan() (*plan.Plan, error) {
	profile, host, err := o.load()
	if err != nil {
		return nil, err
	}
	return plan.Make(asLaunched(profile), host)
}
