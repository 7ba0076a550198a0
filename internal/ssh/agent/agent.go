// Package agent lends the user's SSH agent to a sandbox, for logins to some hosts and for nothing else.
// It runs on the host, in cordon-proxy. It trusts its grants and the user's agents, and no byte from a client.
//
// A login is a signature over the identifier of an SSH session, which is a hash that covers the server's key.
// With session-bind@openssh.com a client shows the server's signature over that identifier. So a login
// for an identifier that a known key has signed is of no use at any other server.
package agent

import (
	"bytes"
	"cmp"
	"errors"
	"net"
	"slices"

	"golang.org/x/crypto/ssh"

	"github.com/cordon/cordon/internal/audit"
	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/internal/service"
	"github.com/cordon/cordon/internal/ssh/login"
)

const onlyLogins = "--ssh lends it for logins alone"

// filter is the state of one client's connection.
type filter struct {
	report service.Report
	// grants are all of them until the client binds. From then on they are the server's, or none if that was refused.
	grants login.Grants
	// bindTried allows one bind to a connection. bound is that one, if it was accepted.
	bindTried bool
	bound     *bindRequest
	// agents are the open connections, by their sockets. Each has been sent bound.
	agents map[string]upstream
}

// Serve answers one client until it hangs up.
func Serve(client net.Conn, grants login.Grants, report service.Report) {
	f := &filter{report: report, grants: grants, agents: map[string]upstream{}}
	defer f.closeAgents()
	for {
		request, err := readMessage(client)
		if errors.Is(err, errSize) {
			f.refuse("read a request for the SSH agent", err.Error(), "")
		}
		if err != nil || writeMessage(client, f.answer(request)) != nil {
			return
		}
	}
}

func (f *filter) answer(request []byte) []byte {
	var named extension
	switch {
	case request[0] == msgList:
		return f.list()
	case request[0] == msgSign:
		return f.sign(request)
	case ssh.Unmarshal(request, &named) == nil && named.Name == sessionBind:
		return f.bind(request)
	}
	return f.refuse(describe(request), onlyLogins, "do that outside the sandbox")
}

func (f *filter) bind(message []byte) []byte {
	const target = "log in to an SSH server"
	tried, grants := f.bindTried, f.grants
	f.bindTried, f.bound, f.grants = true, nil, nil
	f.closeAgents()
	var request bindRequest
	switch err := ssh.Unmarshal(message, &request); {
	case err != nil:
		return f.refuse(target, "its session-bind is malformed", "")
	case request.Forwarding:
		return f.refuse("forward the SSH agent", onlyLogins, "leave out -A and ForwardAgent; with ssh -J, give --ssh for each host")
	case tried:
		return f.refuse(target, "the connection to the agent was forwarded, or made for another login", "")
	}
	matched, err := identify(grants, request)
	if err != nil {
		return f.refuse(target, err.Error(), "add --ssh HOST for that server; if its key has changed, connect once outside the sandbox")
	}
	f.bound, f.grants = &request, matched
	return []byte{msgSuccess}
}

// list offers a server only the keys that are lent for it.
func (f *filter) list() []byte {
	var all []identity
	var failures []service.Decision
	for _, g := range f.grants {
		var keys []identity
		agent, err := f.agent(g)
		if err == nil {
			keys, err = agent.lent(g)
		}
		if err != nil {
			failures = append(failures, failure("log in to "+g.Target, err))
		}
		for _, one := range keys {
			if !slices.ContainsFunc(all, func(other identity) bool { return bytes.Equal(other.key, one.key) }) {
				all = append(all, one)
			}
		}
	}
	for _, d := range failures {
		_ = f.report(d) // nothing has been done that the log would lack
	}
	return marshalIdentities(all)
}

func (f *filter) sign(message []byte) []byte {
	var request signRequest
	if ssh.Unmarshal(message, &request) != nil {
		return f.refuse(describe(message), "it is malformed", "")
	}
	auth, hostKey, isLogin := parseUserAuth(request)
	switch {
	case bytes.HasPrefix(request.Data, []byte("SSHSIG")):
		return f.refuse("sign a file or a commit with the SSH agent", onlyLogins, "for commits and tags, add --git-sign")
	case !isLogin:
		return f.refuse("sign data with the SSH agent", onlyLogins, "do that outside the sandbox")
	case !f.bindTried:
		return f.refuse("log in to an SSH server", "the client did not prove which server it is ("+sessionBind+")",
			"use OpenSSH 8.9 or later; for cargo, set CARGO_NET_GIT_FETCH_WITH_CLI=true")
	case f.bound == nil || !bytes.Equal(auth.SessionID, f.bound.SessionID) || hostKey != nil && !bytes.Equal(hostKey, f.bound.HostKey):
		return f.refuse("log in to an SSH server", "the request is not for a session with a host that --ssh names", "")
	}
	return f.logIn(auth.User, request)
}

// logIn asks each agent that a grant lends for this user and key, until one signs.
func (f *filter) logIn(user string, request signRequest) []byte {
	act := func(g login.Grant) string { return "log in to " + user[:min(len(user), 255)] + "@" + g.Name }
	first := f.grants[0]
	refusal := service.Decision{Outcome: audit.Refused, Target: act(first), Rule: "--ssh " + first.Target + " names another user"}
	if wanted, err := login.ParseTarget(user + "@" + first.Name); err == nil && wanted.User == user {
		refusal.Flag, refusal.Value = "ssh", wanted.String()
	}
	var asked []string
	for _, g := range f.grants {
		if cmp.Or(g.User, user) != user || slices.Contains(asked, g.Agent) {
			continue
		} else if !lends(g, request.Key) {
			refusal = service.Decision{
				Outcome: audit.Refused, Target: act(g), Rule: "IdentitiesOnly leaves that key out",
				Advice: "name it with IdentityFile in ~/.ssh/config",
			}
			continue
		}
		asked = append(asked, g.Agent)
		allowed := service.Decision{Outcome: audit.Allowed, Target: act(g), Rule: "allowed by ssh " + g.Target + " (" + g.Origin + ")"}
		if f.report(allowed) != nil {
			return []byte{msgFailure}
		}
		signature, err := f.ask(g, request)
		if err == nil {
			return signature
		}
		refusal = failure(act(g), err)
	}
	_ = f.report(refusal) // it is refused either way
	return []byte{msgFailure}
}

// ask sends what was checked, and not the client's bytes.
func (f *filter) ask(g login.Grant, request signRequest) ([]byte, error) {
	agent, err := f.agent(g)
	if err != nil {
		return nil, err
	}
	answer, err := agent.call(ssh.Marshal(request))
	if err == nil && answer[0] != msgSignature {
		return nil, fault.New("the SSH agent would not sign", "confirm when it asks; look for limits that ssh-add put on the key")
	}
	return answer, err
}

// agent passes the bind on, by which an agent enforces the destinations that a key was added for.
func (f *filter) agent(g login.Grant) (upstream, error) {
	if agent, open := f.agents[g.Agent]; open {
		return agent, nil
	}
	agent, err := dial(g.Agent)
	if err != nil {
		return agent, err
	}
	f.agents[g.Agent] = agent
	if f.bound != nil {
		_, err = agent.call(ssh.Marshal(f.bound)) // an agent that lacks the extension refuses it, and still signs
	}
	return agent, err
}

func (f *filter) closeAgents() {
	for _, agent := range f.agents {
		_ = agent.Close()
	}
	clear(f.agents)
}

func (f *filter) refuse(target, rule, advice string) []byte {
	_ = f.report(service.Decision{Outcome: audit.Refused, Target: target, Rule: rule, Advice: advice}) // it is refused either way
	return []byte{msgFailure}
}

func failure(target string, err error) service.Decision {
	return service.Decision{Outcome: audit.Failed, Target: target, Rule: err.Error(), Advice: fault.Fix(err)}
}
