package main

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/nsjail"
	"github.com/cordon/cordon/profiles"
)

const (
	maxSecrets = 32
	// typingTimeout is below the minute after which clients give a call up. The page outlasts the call.
	typingTimeout = 45 * time.Second
)

func (c *connection) secretNames() []string {
	c.grants.mu.Lock()
	defer c.grants.mu.Unlock()
	names := slices.Collect(maps.Keys(c.grants.secrets))
	for _, secret := range c.profile.Secrets {
		names = append(names, secret.Name)
	}
	return names
}

func (c *connection) scrubber() (func(string) string, error) {
	return c.session.Scrubber(c.secretNames()...)
}

// shareSecrets has the session scrub the connection's secrets at the source, before any output is cut.
// It comes before each command too, as a session that has crashed begins again with none.
func (c *connection) shareSecrets() (err error) {
	if names := c.secretNames(); len(names) > 0 {
		_, err = c.session.Scrubber(names...)
	}
	return err
}

func (c *connection) giveSecret(name string, how nsjail.Answer) {
	c.grants.mu.Lock()
	c.grants.secrets[name] = max(c.grants.secrets[name], how)
	c.grants.mu.Unlock()
	c.notes.add(c.shareSecrets()) // for what runs already
}

// holds reports whether the person has given a secret to this connection. spend uses up one that was for once.
func (c *connection) holds(name string, spend bool) bool {
	c.grants.mu.Lock()
	defer c.grants.mu.Unlock()
	how := c.grants.secrets[name]
	if spend && how == nsjail.AnswerOnce {
		c.grants.secrets[name] = nsjail.AnswerNo
	}
	return how != nsjail.AnswerNo || c.profile.Secret(name) != nil
}

// secretHosts returns the hosts that a command's secret would be bound to. found is false if there is no such secret.
func (c *connection) secretHosts(name string) (hosts []string, found bool, err error) {
	if secret := c.profile.Secret(name); secret != nil && (secret.Bound() || !secret.MayBeStored()) {
		return secret.HostNames(), true, nil
	}
	if found, err = c.options.HasSecret(name); err != nil || !found {
		return nil, false, err
	}
	request, err := c.options.Request()
	if err != nil {
		return nil, false, err
	}
	request.Flags = append(slices.Clip(request.Flags), nsjail.UseSecret(name))
	profile, err := nsjail.LoadProfile(request)
	if err != nil {
		return nil, false, err
	}
	return profile.Secret(name).HostNames(), true, nil
}

// secretFlags returns the flags that give a command its secrets, and asks about those that are not given yet.
// A bound secret is part of the session's policy, so it takes a grant too. forOnce are those for this command alone.
func (k *call) secretFlags(in commandInput) (flags, forOnce []profiles.Flag, err error) {
	if len(in.Secrets) > maxSecrets {
		return nil, nil, fmt.Errorf("a command gets at most %d secrets", maxSecrets)
	}
	names := slices.Compact(slices.Sorted(slices.Values(in.Secrets)))
	hosts := map[string][]string{}
	for _, name := range names {
		var found bool
		if hosts[name], found, err = k.secretHosts(name); err != nil {
			return nil, nil, err
		} else if !found {
			return nil, nil, advise(fmt.Errorf("there is no secret %s", name),
				fmt.Sprintf(`Call request_secret with {"name":%q}, and try again.`, name))
		}
		flags = append(flags, nsjail.UseSecret(name, hosts[name]...))
	}
	needsGrant := func(i int) bool {
		own := k.profile.Secret(names[i])
		return len(hosts[names[i]]) > 0 && (own == nil || !own.Bound()) && !slices.Contains(k.widened().Flags, flags[i])
	}
	for i, name := range names {
		// An answer for this command alone cannot be kept for later, so the question waits.
		if needsGrant(i) && len(k.runningJobs()) > 0 {
			return nil, nil, advise(fmt.Errorf("to use the secret %s, the sandbox must be built again, and a job runs", name),
				endJobsFirst)
		}
	}
	if err := k.askForSecrets(in.Command, names, hosts); err != nil {
		return nil, nil, err
	}
	for i, name := range names {
		switch {
		case !needsGrant(i):
		case k.profile.Secret(name) == nil && !k.holds(name, false):
			forOnce = append(forOnce, flags[i])
		default:
			if err := k.allow(k.ctx, flags[i:i+1]); err != nil {
				return nil, nil, err
			}
		}
	}
	return flags, forOnce, nil
}

// askForSecrets asks about those of a command's secrets that the person has not given, and spends those for once.
func (k *call) askForSecrets(command string, names []string, hosts map[string][]string) error {
	names = slices.DeleteFunc(slices.Clone(names), func(name string) bool { return k.holds(name, true) })
	if len(names) == 0 {
		return nil
	}
	var described []string
	why := boundWarning
	for _, name := range names {
		described = append(described, describeSecret(name, hosts[name]))
		if len(hosts[name]) == 0 {
			why = secretWarning
		}
	}
	answer, err := k.ask(question{
		action: "give the stored secret " + strings.Join(described, " and ") + " to the command " +
			fault.Printable(fault.ShellWord(command)), why: why,
	})
	if err != nil {
		return withFallbackAdvice(err, "start cordon mcp with --secret "+strings.Join(names, " --secret "))
	} else if answer == nsjail.AnswerOnce {
		answer = nsjail.AnswerNo // this command is the once
	}
	for _, name := range names {
		k.giveSecret(name, answer)
	}
	return nil
}

func describeSecret(name string, hosts []string) string {
	if len(hosts) == 0 {
		return name
	}
	return name + " (for " + strings.Join(hosts, ", ") + ")"
}

const (
	secretWarning = "a command can send a secret wherever it can connect. With the answer session, any command can have it"
	boundWarning  = "a command cannot read the value, but can reach those hosts and use it there. With the answer session, any command can"
)

type secretInput struct {
	Name   string `json:"name" jsonschema:"the variable's name, such as API_KEY"`
	Host   string `json:"host,omitempty" jsonschema:"the HTTPS HOST[:PORT] whose request headers carry it; a new secret is bound to that"`
	Reason string `json:"reason,omitempty" jsonschema:"one sentence for the person: why the task needs it"`
}

func (k *call) requestSecret(in secretInput) (*mcp.CallToolResult, error) {
	hosts, found, err := k.secretHosts(in.Name)
	switch {
	case err != nil:
	case !found:
		if err = k.askForValue(in); err == nil {
			hosts, _, err = k.secretHosts(in.Name)
		}
	case !k.holds(in.Name, false):
		q := question{action: "use the stored secret " + describeSecret(in.Name, hosts), why: secretWarning, reason: in.Reason}
		if len(hosts) > 0 {
			q.why = boundWarning
		}
		answer, refusal := k.ask(q)
		if refusal != nil {
			return nil, withFallbackAdvice(refusal, "start cordon mcp with --secret "+in.Name)
		}
		k.giveSecret(in.Name, answer)
	}
	if err != nil {
		return nil, err
	}
	text := fmt.Sprintf(`The secret is ready. Call run or start_job with "secrets":[%q], and the command has it as $%[1]s. `, in.Name)
	if len(hosts) > 0 {
		return textResult(text + "That is a stand-in: use it as the key, in a header of HTTPS requests to " + strings.Join(hosts, ", ") + ".")
	}
	return textResult(text + "In output it reads [secret:" + in.Name + "].")
}

// newSecretHosts checks the host that the model wants a new secret bound to. It must be one that it could ask to reach.
func (k *call) newSecretHosts(host string) ([]string, error) {
	if host == "" {
		return nil, nil
	}
	if len(host) > maxPath {
		return nil, errLongPath
	}
	hosts, err := profiles.SecretHosts(host)
	if err == nil {
		_, err = k.checkRequest("connect", host)
	}
	return hosts, err
}

// askForValue sends the person to a page of ours, as what a form holds passes through the client.
func (k *call) askForValue(in secretInput) error {
	hosts, err := k.newSecretHosts(in.Host)
	if err != nil {
		return err
	}
	byHand := "Tell the person to run this in a terminal: cordon secret set " + in.Name
	for _, host := range hosts {
		byHand += " --host " + fault.ShellWord(host)
	}
	if k.profile.Approval == profiles.ApprovalNever {
		return advise(fmt.Errorf("there is no secret %s, and approval is never, so the person is not asked", in.Name),
			byHand+" ; and to start cordon mcp with --secret "+in.Name)
	}
	byHand += " ; then call request_secret again. They must not put the value in the conversation."
	if can := k.elicitationModes(); can == nil || can.URL == nil {
		return advise(fmt.Errorf("there is no secret %s, and this client cannot open a page for it", in.Name), byHand)
	}
	p, fresh, err := k.pages.open(k.connection, in.Name, hosts)
	if err != nil {
		return advise(err, byHand)
	}
	if fresh {
		q := question{
			action: "use a secret " + describeSecret(in.Name, hosts) + " for this session",
			why:    "none is stored. Type it into cordon's page on this machine; the agent is not shown it",
			reason: in.Reason,
		}
		invitation := &mcp.ElicitParams{Mode: "url", Message: q.String(), URL: p.url}
		if !k.retries() { // only the older form has these IDs
			invitation.ElicitationID = p.id
		}
		if k.elicit(invitation) == nil {
			p.close()
			return advise(fmt.Errorf("the person did not open the page for %s", in.Name),
				"Go on without it, or ask them what they want. "+byHand)
		}
	}
	select {
	case <-p.closed.Done():
	case <-k.ctx.Done():
	case <-time.After(typingTimeout):
	}
	if !p.filled.Load() {
		return advise(errors.New("the person has not entered the secret yet"),
			"Call request_secret again to go on waiting. If they cannot open the page: "+byHand)
	}
	if !k.retries() {
		_ = k.request.Session.NotifyElicitationComplete(k.ctx, &mcp.ElicitationCompleteParams{ElicitationID: p.id}) // the result says it too
	}
	return nil
}
