//go:build e2e

package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"os/exec"
	"strings"
	"sync"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// The protocol's two ways to ask the person.
const (
	mcpAsking   = "2025-11-25"
	mcpRetrying = "2026-07-28"
)

// toolArgs are a tool's arguments, in JSON's types.
type toolArgs = map[string]any

// agent is the Go SDK's client, connected to a cordon mcp, and the person behind it.
type agent struct {
	*mcp.ClientSession
	w      *world
	server *exec.Cmd
	stderr lockedBuffer
	// meta goes with each call.
	meta mcp.Meta

	mu sync.Mutex
	// answers are the person's next ones: a form's value, or an action. browse opens a page.
	answers   []string
	browse    func(url string)
	questions []string
}

// inBothForms is asEach, for each way to ask.
func inBothForms(t *testing.T, test func(w *world, version string)) {
	t.Helper()
	t.Parallel()
	for _, version := range []string{mcpAsking, mcpRetrying} {
		t.Run(version, func(t *testing.T) { asEach(t, func(w *world) { test(w, version) }) })
	}
}

// agent connects a client that can ask the person.
func (w *world) agent(version string, flags ...string) *agent {
	w.t.Helper()
	return w.agentWith(version, func(*mcp.ClientOptions) {}, flags...)
}

func (w *world) agentWith(version string, adjust func(*mcp.ClientOptions), flags ...string) *agent {
	w.t.Helper()
	return w.agentNamed("test", version, adjust, flags...)
}

func (w *world) agentNamed(name, version string, adjust func(*mcp.ClientOptions), flags ...string) *agent {
	w.t.Helper()
	a := &agent{w: w, server: w.command(append([]string{"cordon", "mcp"}, flags...)...)}
	a.server.Stderr = &a.stderr
	options := &mcp.ClientOptions{ElicitationHandler: a.elicit, Capabilities: &mcp.ClientCapabilities{
		Elicitation: &mcp.ElicitationCapabilities{
			Form: &mcp.FormElicitationCapabilities{}, URL: &mcp.URLElicitationCapabilities{},
		},
	}}
	adjust(options)
	client := mcp.NewClient(&mcp.Implementation{Name: name, Version: "1"}, options)
	w.must(mcp.AddSendingCustomMethod[*mcp.ParamsBase, *mcp.ResultBase](client, "cordon/endTurn"))
	session, err := client.Connect(w.t.Context(), &mcp.CommandTransport{Command: a.server, TerminateDuration: waitTimeout},
		&mcp.ClientSessionOptions{ProtocolVersion: version})
	if err != nil {
		w.t.Fatalf("connect: %v\n%s", err, &a.stderr)
	}
	w.t.Cleanup(func() { _ = session.Close() }) // some tests kill the server
	a.ClientSession = session
	if session.InitializeResult().ProtocolVersion != version {
		w.t.Fatalf("the version is %s, want %s", session.InitializeResult().ProtocolVersion, version)
	}
	return a
}

// unableToAsk is a client with no elicitation.
func unableToAsk(options *mcp.ClientOptions) { *options = mcp.ClientOptions{} }

func (a *agent) elicit(_ context.Context, request *mcp.ElicitRequest) (*mcp.ElicitResult, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.questions = append(a.questions, request.Params.Message)
	if len(a.answers) == 0 {
		a.w.t.Errorf("the person was asked: %s", request.Params.Message)
		return &mcp.ElicitResult{Action: "decline"}, nil
	}
	answer := a.answers[0]
	a.answers = a.answers[1:]
	switch answer {
	case "open":
		a.browse(request.Params.URL)
		return &mcp.ElicitResult{Action: "accept"}, nil
	case "accept", "decline", "cancel":
		return &mcp.ElicitResult{Action: answer}, nil
	}
	return &mcp.ElicitResult{Action: "accept", Content: toolArgs{"answer": answer}}, nil
}

// answering sets the answers that the next call must use up.
func (a *agent) answering(answers ...string) *agent {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.answers = answers
	return a
}

// wasAsked checks the last question.
func (a *agent) wasAsked(texts ...string) {
	a.w.t.Helper()
	a.mu.Lock()
	defer a.mu.Unlock()
	outcome := outcome{t: a.w.t, stdout: a.questions[len(a.questions)-1]}
	for _, text := range texts {
		outcome.shows(text)
	}
}

// toolOutcome makes an outcome of a result: exit 1 if it is an error, its text as stdout and its object as stderr.
func (a *agent) toolOutcome(params *mcp.CallToolParams, result *mcp.CallToolResult) outcome {
	o := outcome{t: a.w.t, args: []string{params.Name, fmt.Sprintf("%.300v", params.Arguments)}}
	for _, content := range result.Content {
		o.stdout += content.(*mcp.TextContent).Text
	}
	if result.StructuredContent != nil {
		object, err := json.Marshal(result.StructuredContent)
		a.w.must(err)
		o.stderr = string(object)
	}
	if result.IsError {
		o.code = 1
	}
	return o
}

func (a *agent) call(tool string, args toolArgs) outcome {
	a.w.t.Helper()
	params := &mcp.CallToolParams{Name: tool, Arguments: args, Meta: a.meta}
	result, err := a.CallTool(a.w.t.Context(), params)
	if err != nil {
		a.w.t.Fatalf("%s %.300v: %v\n%s", tool, args, err, &a.stderr)
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.toolOutcome(params, result).check(len(a.answers) == 0, "a question to the person")
}

func (a *agent) run(line string) outcome {
	a.w.t.Helper()
	return a.call("run", toolArgs{"command": line})
}

func (a *agent) read(path string) outcome {
	a.w.t.Helper()
	return a.call("read_file", toolArgs{"path": path})
}

func (a *agent) write(path, content string) outcome {
	a.w.t.Helper()
	return a.call("write_file", toolArgs{"path": path, "content": content})
}

func (a *agent) edit(path, old, replacement string) outcome {
	a.w.t.Helper()
	return a.call("edit_file", toolArgs{"path": path, "old": old, "new": replacement})
}

func (a *agent) startJob(line string) (id string) {
	a.w.t.Helper()
	return strings.Fields(a.call("start_job", toolArgs{"command": line}).exits(0).stdout)[2]
}

// requestSuggestedAccess makes the call to request_access that a refusal spells out.
func (a *agent) requestSuggestedAccess(refusal outcome, answer string) outcome {
	a.w.t.Helper()
	_, rest, _ := strings.Cut(refusal.shows("call request_access with {").stdout, "call request_access with ")
	var args toolArgs
	a.w.must(json.NewDecoder(strings.NewReader(rest)).Decode(&args))
	return a.answering(answer).call("request_access", args)
}

// hostHas checks a file on the host.
func (a *agent) hostHas(path, content string) {
	a.w.t.Helper()
	outcome{t: a.w.t, args: []string{path}, stdout: a.w.read(path)}.prints(content)
}

func (a *agent) hostLacks(path string) {
	a.w.t.Helper()
	if a.w.exists(path) {
		a.w.t.Fatalf("%s exists", path)
	}
}
