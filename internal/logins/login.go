package logins

import (
	"cmp"
	"errors"
	"net/url"
	"strconv"
	"strings"

	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/internal/network/policy"
	"github.com/cordon/cordon/internal/wire"
)

// Login is an entry of an agent's logins. profiles/keys.go describes each field.
type Login struct {
	Name, Path, From, Command, Variable string
	Fallback                            bool
	Env, Args                           []string
	// These are keys of the file, with dots between their parts.
	Access, Refresh, ID, Expires, RefreshExpires, Refreshed, Scopes string
	Also, Keep                                                      []string

	Claims, Requests, Locks []string
	URL, ClientID           string
	JSON, AgentHasSecret    bool

	// File is the host's file, and Dir the folder in which the agent looks for it. Neither holds a link.
	// The plan sets them if the login is lent.
	File, Dir string
}

// Lent reports whether the sandbox may use the login. If not, the agent is only kept from making another inside.
func (l *Login) Lent() bool { return l.File != "" }

// Fields implements wire.Message, for what cordon-proxy needs.
func (l *Login) Fields(c *wire.Codec) {
	for _, text := range []*string{
		&l.Name, &l.Command, &l.Access, &l.Refresh, &l.ID, &l.Expires, &l.RefreshExpires, &l.Refreshed,
		&l.Scopes, &l.URL, &l.ClientID, &l.File, &l.Dir,
	} {
		wire.Bytes(c, text)
	}
	for _, list := range []*[]string{&l.Also, &l.Keep, &l.Claims, &l.Requests, &l.Locks} {
		wire.List(c, list, wire.Bytes)
	}
	wire.Bool(c, &l.JSON)
	wire.Bool(c, &l.AgentHasSecret)
}

// Fix says how to get a new login.
func (l *Login) Fix() string {
	if l.Command == "" {
		return "log in with the agent outside the sandbox"
	}
	return "log in outside the sandbox: " + l.Command
}

// Policy allows the requests that get the access token.
func (l *Login) Policy() policy.Policy {
	p := policy.Policy{Mode: policy.Allow}
	for _, text := range l.Requests {
		rule, _ := policy.ParseRequestRule(text) // the profile has checked it
		p.Requests = append(p.Requests, rule)
	}
	return p
}

// Hosts returns those of the requests and of the endpoint, as network rules.
func (l *Login) Hosts() (hosts []string) {
	rules, _ := l.Policy().Intercepted()
	for _, rule := range rules {
		hosts = append(hosts, rule.String())
	}
	if l.URL != "" {
		e := l.Endpoint()
		hosts = append(hosts, e.Host.WithPort(e.Port))
	}
	return hosts
}

// Endpoint is where tokens are refreshed. It is zero for a login that has none.
type Endpoint struct {
	Host policy.Host
	Port uint16
	Path string
}

// ParseEndpoint reads the URL of a token endpoint.
func ParseEndpoint(text string) (Endpoint, error) {
	u, err := url.Parse(text)
	if err != nil || u.Scheme != "https" || u.User != nil || u.RawQuery+u.Fragment != "" || strings.Contains(u.Host, "*") {
		return Endpoint{}, fault.New("that is not a plain https:// URL", "write https://HOST/PATH, with no user or query")
	}
	host, hostErr := policy.ParseHost(u.Hostname())
	port, portErr := strconv.ParseUint(cmp.Or(u.Port(), "443"), 10, 16)
	return Endpoint{host, uint16(port), cmp.Or(u.EscapedPath(), "/")}, errors.Join(hostErr, portErr)
}

// Endpoint returns the login's own.
func (l *Login) Endpoint() Endpoint {
	e, _ := ParseEndpoint(l.URL) // the profile has checked it
	return e
}

// Failure is an error of a login's, as it crosses between processes.
type Failure struct {
	Cause, Fix string
	// Lasting is false if a later try may succeed.
	Lasting bool
}

type lasting struct{ error }

func (e lasting) Unwrap() error { return e.error }

// IsLasting reports whether only the user can mend err.
func IsLasting(err error) bool {
	_, ok := errors.AsType[lasting](err)
	return ok
}

// FailureOf returns the zero Failure for nil.
func FailureOf(err error) Failure {
	if err == nil {
		return Failure{}
	}
	return Failure{err.Error(), fault.Fix(err), IsLasting(err)}
}

// Err undoes FailureOf.
func (f Failure) Err() error {
	switch {
	case f.Cause == "":
		return nil
	case f.Lasting:
		return lasting{fault.New(f.Cause, f.Fix)}
	}
	return fault.New(f.Cause, f.Fix)
}

// Fields implements wire.Message.
func (f *Failure) Fields(c *wire.Codec) {
	wire.Bytes(c, &f.Cause)
	wire.Bytes(c, &f.Fix)
	wire.Bool(c, &f.Lasting)
}
