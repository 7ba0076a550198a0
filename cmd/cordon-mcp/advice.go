package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/cordon/cordon/internal/cli"
	"github.com/cordon/cordon/internal/excerpt"
	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/nsjail"
	"github.com/cordon/cordon/profiles"
)

// The fixes of package nsjail are for a person at a shell. This file says what a model can do.

const (
	maxLine      = 1000
	maxNotes     = 20
	maxExplained = 10

	endJobsFirst  = "Wait for what runs, or end it with stop_job (see list_jobs); then try again."
	onlyThePerson = "Only the person can allow it, by starting cordon mcp with: "
)

// advisedError is an error with the model's next step.
type advisedError struct {
	error
	advice string
}

func (e advisedError) Unwrap() error { return e.error }

func advise(err error, advice string) error { return advisedError{err, advice} }

func textResult(text string) (*mcp.CallToolResult, error) {
	return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: text}}}, nil
}

// finishResult makes a result of an error, and adds the notes that have gathered.
func (c *connection) finishResult(result *mcp.CallToolResult, err error) *mcp.CallToolResult {
	if err != nil {
		result, _ = textResult(strings.Join(c.errorText(err), "\n"))
		result.IsError = true
	}
	if notes := c.errorText(c.notes.take()); len(notes) > 0 {
		result.Content = append(result.Content, &mcp.TextContent{Text: "--- cordon\n" + strings.Join(notes, "\n")})
	}
	return result
}

// errorText gives each cause in err, and what to do about it. An error may name a file, or where a link leads, and so a
// secret.
func (c *connection) errorText(err error) []string {
	if err == nil {
		return nil
	}
	scrub, failure := c.scrubber()
	if failure != nil {
		return scrubbedErrorText(failure, strings.Clone)
	}
	return scrubbedErrorText(err, scrub)
}

func scrubbedErrorText(err error, scrub func(string) string) (lines []string) {
	if joined, ok := err.(interface{ Unwrap() []error }); ok {
		for _, one := range joined.Unwrap() {
			lines = append(lines, scrubbedErrorText(one, scrub)...)
		}
		return lines
	}
	lines = []string{excerpt.Of(fault.Printable(scrub(err.Error())), maxLine)}
	advised, ok := errors.AsType[advisedError](err)
	switch fix := excerpt.Of(fault.Printable(scrub(fault.Fix(err))), maxLine); {
	case ok:
		return append(lines, scrub(advised.advice))
	case strings.Contains(fix, "cordon job "):
		return append(lines, endJobsFirst)
	case fix != "":
		return append(lines, "The fix, which is the person's to make if it is a flag, a setting or a cordon command: "+fix)
	}
	return lines
}

// howToAsk is the advice on something that the sandbox refused. fix holds the flags that would allow it.
func (c *connection) howToAsk(access, target, fix string) string {
	if c.profile.Approval == profiles.ApprovalNever {
		return "Approval is never, so you cannot ask for it. Tell the person, who can start cordon mcp with: " +
			fault.Printable(fix)
	}
	if c.isDeferred(access, target) {
		return "The person has allowed that. " + c.whenDeferredApplies()
	}
	arguments, _ := json.Marshal(accessInput{Access: access, Target: target}) // strings always can be
	return "If the task needs it, call request_access with " + string(arguments) + " and try again."
}

// mayAskFor reports whether request_access would put a refused path to the person, who is not asked about a protected
// one. Under approval never, howToAsk says why not.
func (c *connection) mayAskFor(access, path string) bool {
	asked, _ := c.checkRequest(access, path)
	return asked != nil || c.profile.Approval == profiles.ApprovalNever
}

// explain tells of what the sandbox refused a command.
func (c *connection) explain(result nsjail.Result) (lines []string) {
	denials := slices.DeleteFunc(slices.Clone(result.Denials), func(d nsjail.Denial) bool {
		return d.Kind == "command" || d.Kind == "limit" && d.Target == "timeout" // the error has said it
	})
	for _, d := range denials[:min(len(denials), maxExplained)] {
		line := fmt.Sprintf("The sandbox refused: %s %s (%s). ", d.Kind, d.Target, d.Rule)
		switch flag, _, _ := strings.Cut(d.Fix, " "); {
		case d.Fix == "":
			line += "That cannot be allowed; do without it."
		case (flag == "--read" || flag == "--write") && c.mayAskFor(flag[2:], d.Target):
			line += c.howToAsk(flag[2:], d.Target, d.Fix)
		case (d.Kind == "resolve" || d.Kind == "connect") && flag != "--ssh":
			line += c.howToAsk("connect", d.Target, d.Fix)
		case d.Kind == "request":
			line += c.howToAsk("request", requestRule(d), d.Fix)
		default:
			line += onlyThePerson + d.Fix
		}
		lines = append(lines, excerpt.Of(fault.Printable(line), 2*maxLine))
	}
	if more := len(denials) - maxExplained; more > 0 {
		lines = append(lines, fmt.Sprintf("It refused %d more things.", more))
	}
	return lines
}

// requestRule returns the rule that a denial's fix names, or else its target. They differ for a WebSocket or a push.
func requestRule(d nsjail.Denial) string {
	if _, quoted, found := strings.Cut(d.Fix, "--allow-request "); found {
		return strings.Trim(quoted, "'") // a rule spells a quote of its own as %27
	}
	return d.Target
}

// notes are warnings that the model has yet to get. The person gets them on stderr, which clients log.
type notes struct {
	mu          sync.Mutex
	undelivered []error
}

func (n *notes) add(note error) {
	if note == nil {
		return
	}
	cli.Report(note)
	n.mu.Lock()
	defer n.mu.Unlock()
	if len(n.undelivered) < maxNotes {
		n.undelivered = append(n.undelivered, note)
	}
}

func (n *notes) take() error {
	n.mu.Lock()
	defer n.mu.Unlock()
	all := errors.Join(n.undelivered...)
	n.undelivered = nil
	return all
}
