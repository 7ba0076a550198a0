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

// secretFlags returns the flags that give a command its secrets, and asks about those that are not given yet.
func (k *call) secretFlags(in commandInput) (flags []profiles.Flag, err error) {
	if len(in.Secrets) > maxSecrets {
		return nil, fmt.Errorf("a command gets at most %d secrets", maxSecrets)
	}
	names := slices.Compact(slices.Sorted(slices.Values(in.Secrets)))
	for _, name := range names {
		if stored, err := k.options.HasSecret(name); err != nil {
			return nil, err
		} else if !stored {
			return nil, advise(fmt.Errorf("there is no secret %s", name),
				fmt.Sprintf(`Call request_secret with {"name":%q}, and try again.`, name))
		}
		flags = append(flags, profiles.Flag{Name: "secret", Value: name})
	}
	names = slices.DeleteFunc(names, func(name string) bool { return k.holds(name, true) })
	if len(names) == 0 {
		return flags, nil
	}
	answer, err := k.ask(question{
		action: "give the stored secret " + strings.Join(names, " and ") + " to the command " +
			fault.Printable(fault.ShellWord(in.Command)), why: secretWarning,
	})
	if err != nil {
		return nil, withFallbackAdvice(err, "start cordon mcp with --secret "+strings.Join(names, " --secret "))
	} else if answer == nsjail.AnswerOnce {
		answer = nsjail.AnswerNo // this command is the once
	}
	for _, name := range names {
		k.giveSecret(name, answer)
	}
	return flags, nil
}

const secretWarning = "a command can send a secret wherever it can connect. With the answer session, any command can have it"

type secretInput struct {
	Name   string `json:"name" jsonschema:"the variable's name, such as API_KEY"`
	Reason string `json:"reason,omitempty" jsonschema:"one sentence for the person: why the task needs it"`
}

func (k *call) requestSecret(in secretInput) (*mcp.CallToolResult, error) {
	stored, err := k.options.HasSecret(in.Name)
	switch {
	case err != nil:
	case !stored:
		err = k.askForValue(in)
	case !k.holds(in.Name, false):
		answer, refusal := k.ask(question{
			action: "use the stored secret " + in.Name, why: secretWarning, reason: in.Reason,
		})
		if refusal != nil {
			return nil, withFallbackAdvice(refusal, "start cordon mcp with --secret "+in.Name)
		}
		k.giveSecret(in.Name, answer)
	}
	if err != nil {
		return nil, err
	}
	return textResult(fmt.Sprintf(
		`The secret is ready. Call run or start_job with "secrets":[%q], and the command has it as $%[1]s. In output it reads [secret:%[1]s].`, in.Name))
}

// askForValue sends the person to a page of ours, as what a form holds passes through the client.
func (k *call) askForValue(in secretInput) error {
	byHand := "Tell the person to run this in a terminal: cordon secret set " + in.Name
	if k.profile.Approval == profiles.ApprovalNever {
		return advise(fmt.Errorf("there is no secret %s, and approval is never, so the person is not asked", in.Name),
			byHand+" ; and to start cordon mcp with --secret "+in.Name)
	}
	byHand += " ; then call request_secret again. They must not put the value in the conversation."
	if can := k.elicitationModes(); can == nil || can.URL == nil {
		return advise(fmt.Errorf("there is no secret %s, and this client cannot open a page for it", in.Name), byHand)
	}
	p, fresh, err := k.pages.open(k.connection, in.Name)
	if err != nil {
		return advise(err, byHand)
	}
	if fresh {
		q := question{
			action: "use a secret " + in.Name + " for this session",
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
