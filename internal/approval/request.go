package approval

import (
	"strings"

	"github.com/cordon/cordon/internal/network/policy"
	"github.com/cordon/cordon/internal/network/proxy"
	"github.com/cordon/cordon/internal/options"
	"github.com/cordon/cordon/internal/plan"
	"github.com/cordon/cordon/internal/report"
	"github.com/cordon/cordon/profiles"
)

// CheckRequest says whether a command may send a request, given as [METHOD] URL. It resolves no name.
func CheckRequest(o options.Options, text string) (Verdict, error) {
	p, err := makePlan(o)
	if err != nil {
		return Verdict{}, err
	}
	host, port, request, err := policy.ParseRequest(text)
	if err != nil {
		return Verdict{}, err
	}
	path, _, _ := strings.Cut(request.Target, "?")
	target := request.Method + " " + strings.TrimSuffix(host.WithPort(port), ":443") + path
	if p.Network.Shared {
		return Verdict{Allowed: true, Target: target, Rule: "the network mode is host"}, nil
	}
	if p.Network.Policy.Own, err = proxy.HostAddresses(); err != nil {
		return Verdict{}, err
	}
	verdict := p.Network.Policy.CheckRequest(host, port, request)
	return Verdict{verdict.Allowed, target, verdict.String(), verdict.Fix.String()}, nil
}

// requestQuestion offers one request rule for one host, or the group that its refusal names as the fix.
func requestQuestion(p *plan.Plan, profile *profiles.Profile, text string) (*Question, error) {
	rule, err := policy.ParseRequestRule(text)
	if err != nil {
		return nil, err
	}
	host, port, requests, err := rule.Samples()
	if err != nil || p.Network.Shared {
		return nil, err
	}
	network := &p.Network.Policy
	if network.Own, err = proxy.HostAddresses(); err != nil {
		return nil, err
	}
	verdict := firstRefusal(*network, host, port, requests)
	if verdict.Allowed {
		return nil, nil
	}
	action := "send " + rule.String()
	if err := refuseToAsk(p, host, action, network.CheckHost(host, port)); err != nil {
		return nil, err
	}
	granted := *network
	granted.Mode, granted.Requests = policy.Allow, []policy.RequestRule{rule}
	if still := firstRefusal(granted, host, port, requests); !still.Allowed {
		return nil, notOffered(action, still.String(), "")
	}
	fix := policy.Fix{AllowRequest: rule.String(), StayOpen: network.Mode == policy.Open}
	if len(requests) == 1 && strings.HasPrefix(verdict.Fix.AllowHost, "@") {
		fix, action = verdict.Fix, action+", and all else that "+verdict.Fix.AllowHost+" allows"
	}
	return &Question{Action: action + alsoAllowed(profile), Reason: verdict.String(), Grant: report.NetworkFix(fix)}, nil
}

func firstRefusal(network policy.Policy, host policy.Host, port uint16, requests []policy.Request) policy.Verdict {
	for _, request := range requests {
		if verdict := network.CheckRequest(host, port, request); !verdict.Allowed {
			return verdict
		}
	}
	return policy.Verdict{Allowed: true}
}
