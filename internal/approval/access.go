package approval

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/internal/network/policy"
	"github.com/cordon/cordon/internal/network/proxy"
	"github.com/cordon/cordon/internal/plan"
	"github.com/cordon/cordon/internal/report"
	"github.com/cordon/cordon/internal/tilde"
	"github.com/cordon/cordon/profiles"
)

// QuestionFor decides on a request to "read" or "write" one path, to "connect" to one HOST[:PORT], or to send
// each "request" that one request rule allows.
// It returns the Question for the person, or nil if the access is allowed already.
// It returns an error if the person is not to be asked.
func QuestionFor(profile *profiles.Profile, host plan.Host, act, target string) (*Question, error) {
	host = plan.Probe(profile, host)
	p, err := plan.Make(profile, host)
	if err != nil {
		return nil, err
	}
	var question *Question
	switch {
	case target == "" || strings.Contains(target, "\x00"):
		err = fault.New("the target is empty, or holds a NUL byte", "name a path, or HOST[:PORT]")
	case act == "read" || act == "write":
		question, err = pathQuestion(p, act, tilde.Expand(target, host.Home))
	case act == "connect":
		question, err = hostQuestion(p, profile, target)
	case act == "request":
		question, err = requestQuestion(p, profile, target)
	default:
		err = fault.New(fmt.Sprintf("cannot ask to %q", act), "use read, write, connect or request")
	}
	switch {
	case question == nil:
		return nil, err
	case profile.Approval == profiles.ApprovalNever:
		return nil, fault.New("cannot ask to "+question.Action+": "+neverAsks(profile), askAgain)
	}
	question.Action, question.Reason = fault.Printable(question.Action), fault.Printable(question.Reason)
	return question, nil
}

func notOffered(action, why, fix string) error {
	return fault.New("cannot ask to "+action+": "+why, cmp.Or(fix, "only a change to the profile or the flags can allow it"))
}

// pathQuestion offers the verdict's own fix, if that is one --read or --write of a path that gives no cause for caution.
func pathQuestion(p *plan.Plan, act, target string) (*Question, error) {
	write := act == "write"
	verdict := p.Decide(target, actOn(write))
	// The request is for the user's file, not for a private one that the command could make at its path.
	if _, err := os.Lstat(verdict.Path); write && verdict.Allowed && err == nil {
		verdict = p.Decide(target, plan.Modify)
	}
	if verdict.Allowed {
		return nil, nil
	}
	refused := func(why string) error {
		if verdict.Advice() == "" {
			return notOffered(act+" "+verdict.Path, why, "")
		}
		return notOffered(act+" "+verdict.Path, why, "only the user can allow it, as cordon starts: "+verdict.Advice())
	}
	live := p.Live()
	// A file that is not there yet takes the nearest folder that is.
	path := cmp.Or(p.HostPath(verdict.Path), verdict.Path)
	for _, err := os.Lstat(path); write && os.IsNotExist(err); _, err = os.Lstat(path) {
		if why := live.Caution(path, write); why != "" {
			return nil, refused("it " + why)
		}
		path = filepath.Dir(path)
	}
	// The person must see where a link leads, though the sandbox may not.
	path, err := filepath.EvalSymlinks(path)
	if err != nil {
		return nil, refused(verdict.Rule)
	}
	if why := live.Caution(path, write); why != "" {
		return nil, refused(path + " " + why)
	}
	if !slices.Equal(verdict.Fix, profiles.Fix{{Name: act, Value: path}}) {
		return nil, refused(verdict.Rule)
	}
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		path += " and all that it holds"
	}
	return &Question{Action: act + " " + path, Reason: verdict.Rule, Grant: verdict.Fix}, nil
}

func actOn(write bool) plan.Act {
	if write {
		return plan.WriteWithParents
	}
	return plan.Read
}

// WithGrant returns the profile as it would be with one more --read or --write.
func WithGrant(profile *profiles.Profile, grant profiles.Flag) *profiles.Profile {
	return profile.WithPathFlags(profiles.PathRule{Kind: profiles.PathKind(grant.Name), Path: grant.Value})
}

func hostQuestion(p *plan.Plan, profile *profiles.Profile, target string) (*Question, error) {
	host, port, err := policy.ParseTarget(target)
	if err != nil || p.Network.Shared {
		return nil, err
	}
	if p.Network.Policy.Own, err = proxy.HostAddresses(); err != nil {
		return nil, err
	}
	verdict, action := p.Network.Policy.CheckHost(host, port), "connect to "+host.WithPort(port)
	if rules := p.Network.Policy.RequestRules(host, port); verdict.Allowed && len(rules) > 0 {
		return nil, notOffered(action, verdict.String(), "ask for a request, as METHOD HOST/PATH")
	} else if verdict.Allowed {
		return nil, nil
	}
	if err := refuseToAsk(p, host, action, verdict); err != nil {
		return nil, err
	}
	switch {
	case verdict.Fix.HostPort != 0:
		action = fmt.Sprintf("connect to port %d of the host's loopback", verdict.Fix.HostPort)
	case verdict.Fix.AllowHost == host.Name:
		action = "connect to " + host.Name + " on ports 80 and 443"
	}
	if verdict.Fix.AllowHost != "" {
		action += alsoAllowed(profile)
	}
	return &Question{Action: action, Reason: verdict.String(), Grant: report.NetworkFix(verdict.Fix)}, nil
}

// refuseToAsk says why the person is not to be asked about a host, given the verdict on a connection to it.
func refuseToAsk(p *plan.Plan, host policy.Host, action string, connection policy.Verdict) error {
	switch {
	case p.Engine.InPlace() && !p.BrokersSockets():
		return notOffered(action, "with no broker the landlock engine cannot allow one host, only the host's whole network",
			"only the user can allow that, as cordon starts: --net host")
	case !connection.Allowed && connection.Fix == policy.Fix{}:
		return notOffered(action, connection.String(), "")
	case host.MayServeCredentials():
		return notOffered(action, "it is a link-local or metadata address, where cloud machines hand out credentials", "")
	}
	return nil
}

// alsoAllowed tells of the rules that come into force when a grant turns the network on.
func alsoAllowed(profile *profiles.Profile) (text string) {
	if profile.Network == profiles.NetworkNone && len(profile.Allow) > 0 {
		text += ", and to the hosts in network.allow"
	}
	if profile.Network == profiles.NetworkNone && len(profile.Requests) > 0 {
		text += ", and send what network.requests allows"
	}
	return text
}
