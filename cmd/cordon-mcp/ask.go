package main

import (
	"errors"
	"fmt"
	"slices"

	"github.com/google/jsonschema-go/jsonschema"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/cordon/cordon/internal/excerpt"
	"github.com/cordon/cordon/nsjail"
	"github.com/cordon/cordon/profiles"
)

// maxReason bounds the model's words in a question, so that they cannot push the facts out of sight.
const maxReason = 300

// question is what the person is shown. action and why are cordon's words, already escaped; reason is the model's.
type question struct {
	action, why, reason string
	// onlyOnce leaves out the answer "session".
	onlyOnce bool
}

func (q question) String() string {
	text := "cordon: allow the agent to " + q.action + "?"
	if q.why != "" {
		text += "\nAsked because: " + q.why
	}
	if q.reason != "" {
		text += fmt.Sprintf("\nThe agent's own words: %.*q", maxReason, q.reason)
	}
	return text
}

// ask returns AnswerOnce or AnswerSession, or else an error that tells the model why not.
func (k *call) ask(q question) (nsjail.Answer, error) {
	scrub, err := k.scrubber()
	if err != nil {
		return nsjail.AnswerNo, err
	}
	action := excerpt.Of(scrub(q.action), maxLine)
	switch can := k.elicitationModes(); {
	case k.profile.Approval == profiles.ApprovalNever:
		return nsjail.AnswerNo,
			fmt.Errorf("to %s needs approval, and approval is never, so the person is not asked", action)
	case can == nil || can.Form == nil && can.URL != nil: // one that names neither takes forms
		return nsjail.AnswerNo,
			fmt.Errorf("to %s needs approval, and this client cannot ask the person: it has no MCP elicitation", action)
	}
	// There is no default, so a client that accepts a form unread gives no answer.
	field := &jsonschema.Schema{Type: "string", Title: "Allow?", Enum: []any{"no", "once"}}
	if !q.onlyOnce {
		field.Enum, field.Description = append(field.Enum, "session"), "session: until this connection ends"
	}
	reply := k.elicit(&mcp.ElicitParams{
		Mode: "form", Message: q.String(),
		RequestedSchema: &jsonschema.Schema{
			Type: "object", Properties: map[string]*jsonschema.Schema{"answer": field}, Required: []string{"answer"},
		},
	})
	if reply != nil {
		switch answer, _ := reply.Content["answer"].(string); {
		case answer == "once":
			return nsjail.AnswerOnce, nil
		case answer == "session" && !q.onlyOnce:
			return nsjail.AnswerSession, nil
		}
	}
	return nsjail.AnswerNo, advise(fmt.Errorf("the person did not allow you to %s", action),
		"Do not try another way to do it. Go on without it, or ask them what they want.")
}

// withFallbackAdvice adds, to a refusal in which the person had no say, what they can do outside the conversation.
func withFallbackAdvice(err error, step string) error {
	if _, advised := errors.AsType[advisedError](err); advised {
		return err
	}
	return advise(err, "Tell the person, who can "+step+".")
}

// approved reports whether a change is allowed for the session.
func (c *connection) approved(action string) bool {
	c.grants.mu.Lock()
	defer c.grants.mu.Unlock()
	return slices.Contains(c.grants.actions, action)
}

// approveChange asks before a tool changes files.
func (k *call) approveChange(q question) error {
	if k.approved(q.action) {
		return nil
	}
	answer, err := k.ask(q)
	if err != nil {
		return withFallbackAdvice(err, "start cordon mcp with --approval on-request")
	}
	if answer == nsjail.AnswerSession {
		k.grants.mu.Lock()
		defer k.grants.mu.Unlock()
		k.grants.actions = append(k.grants.actions, q.action)
	}
	return nil
}
