//go:build e2e && slow

package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"testing"
)

const openCodeLoginFile = "~/.local/share/opencode/auth.json"

// The file has a subscription that has expired, a key, and the key of a provider that the profile does not know.
func TestToolAgentOpenCodeWithItsLogins(t *testing.T) {
	agent := openCode
	agent.hosts = append([]string{"chatgpt.com", "auth.openai.com"}, agent.hosts...)
	agent.api = modelAPI{
		routes: append([]string{"POST chatgpt.com/backend-api/codex/responses"}, anthropicMessages.routes...),
		read:   readOpenCodeResponsesRequest, write: writeResponsesInFull,
	}
	w := newOpenCodeWorld(t, agent)
	w.write(openCodeLoginFile, fmt.Sprintf(`{
		"openai": {"type": "oauth", "access": %q, "refresh": %q, "expires": 1700000000000, "accountId": "account"},
		"anthropic": {"type": "api", "key": %q}, "unknown": {"type": "api", "key": "key-%s"}}`,
		loginToken("access", 0), loginToken("refresh", 0), anthropicKey, subscriptionSecret))
	w.write("~/.config/opencode/opencode.json", `{"model": "openai/gpt-5.5"}`)
	w.subscribe("POST auth.openai.com/oauth/token")
	nothingWasRefused := w.watchRefusals(w.path(".git/opencode"))
	w.scenario([]string{subscriptionSecret, anthropicKey}, openCodeLoginFile)
	w.holds("the host's login", w.read(openCodeLoginFile), loginToken("refresh", 1), anthropicKey, `"unknown"`)

	w.agent.api = anthropicMessages
	w.model.accept(func(key string) bool { return key == anthropicKey })
	w.converse([]string{"run", "--model", "anthropic/claude-sonnet-4-6"}, "hello")
	nothingWasRefused()
}

func TestToolAgentOpenCodeNeedsNoKeyAtATerminal(t *testing.T) {
	w := newOpenCodeWorld(t, openCode)
	w.net.setName("opencode.ai", publicIPv4)
	nothingWasRefused := w.watchRefusals(w.path(".git/opencode"))
	c := w.onConsole("TERM=xterm-256color", "cordon", "agent", "opencode", "--prompt", "hello")
	w.eventually(func() bool {
		return slices.ContainsFunc(w.net.received(), func(r seenRequest) bool {
			return r.Method == http.MethodPost && r.Host == "opencode.ai"
		})
	}, c.screen.String)
	nothingWasRefused()
}

func readOpenCodeResponsesRequest(r *http.Request, body []byte) (modelRequest, error) {
	var sent struct {
		Tools []struct{ Name string }
		Input []struct{ Type, Output string }
	}
	err := json.Unmarshal(body, &sent)
	asked := modelRequest{credential: strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")}
	for _, tool := range sent.Tools {
		if tool.Name == "bash" {
			asked.shellTool = tool.Name
		}
	}
	for _, item := range sent.Input {
		if item.Type == "function_call_output" {
			asked.lastResult = item.Output
		}
	}
	return asked, err
}

// writeResponsesInFull sends the events of OpenAI's Responses API that opencode's client needs. Codex does with fewer.
func writeResponsesInFull(out http.ResponseWriter, _ modelRequest, reply modelReply) {
	item := `"output_index": 0, "item": {"type": "message", "id": "msg"}`
	delta := fmt.Sprintf(`"response.output_text.delta", "item_id": "msg", "delta": %q`, reply.text)
	if reply.command != "" {
		arguments := strconv.Quote(fmt.Sprintf(`{"command": %q, "description": "A step"}`, reply.command))
		item = fmt.Sprintf(`"output_index": 0, "item": {"type": "function_call", "id": "fc_%s", "call_id": %[1]q, `+
			`"name": "bash", "arguments": %s, "status": "completed"}`, reply.callID, arguments)
		delta = `"response.in_progress"`
	}
	out.Header().Set("Content-Type", "text/event-stream")
	for _, event := range []string{
		`"response.output_item.added", ` + item, delta, `"response.output_item.done", ` + item,
		`"response.completed", "response": {"usage": {"input_tokens": 1, "output_tokens": 1}}`,
	} {
		_, _ = fmt.Fprintf(out, "data: {\"type\": %s}\n\n", event)
	}
}
