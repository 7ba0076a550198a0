//go:build e2e

package e2e

import (
	"cmp"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
)

const anthropicKey = "sk-ant-api03-FakeKeyOfTheTests0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ-0123AA"

// anthropicMessages is Anthropic's Messages API.
var anthropicMessages = modelAPI{
	routes:       []string{"POST api.anthropic.com/v1/messages"},
	read:         readAnthropicRequest,
	write:        writeAnthropicReply,
	unauthorized: `{"type": "error", "error": {"type": "authentication_error", "message": "invalid credentials"}}`,
}

// anthropicContent is a list of blocks, for which a request may have a plain string.
type anthropicContent []struct {
	Type, Text string
	Content    anthropicContent
}

func (c *anthropicContent) UnmarshalJSON(data []byte) error {
	if data[0] == '"' {
		data = fmt.Appendf(nil, `[{"type": "text", "text": %s}]`, data)
	}
	type blocks anthropicContent
	return json.Unmarshal(data, (*blocks)(c))
}

func readAnthropicRequest(r *http.Request, body []byte) (modelRequest, error) {
	var sent struct {
		Model    string
		Stream   bool
		Tools    []struct{ Name string }
		Messages []struct{ Content anthropicContent }
	}
	err := json.Unmarshal(body, &sent)
	asked := modelRequest{
		credential: cmp.Or(r.Header.Get("X-Api-Key"), strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")),
		model:      sent.Model, stream: sent.Stream,
	}
	for _, tool := range sent.Tools {
		if strings.EqualFold(tool.Name, "bash") {
			asked.shellTool = tool.Name
		}
	}
	for _, message := range sent.Messages {
		for _, block := range message.Content {
			if block.Type != "tool_result" {
				continue
			}
			asked.lastResult = ""
			for _, part := range block.Content {
				asked.lastResult += part.Text
			}
		}
	}
	return asked, err
}

func writeAnthropicReply(out http.ResponseWriter, asked modelRequest, reply modelReply) {
	quote := func(text string) []byte {
		quoted, _ := json.Marshal(text) // a string always has an encoding
		return quoted
	}
	// A streamed block starts empty, and a delta fills it.
	stop, block, filling := "end_turn", `{"type": "text", "text": %s}`, string(quote(reply.text))
	empty, delta := `""`, fmt.Sprintf(`{"type": "text_delta", "text": %s}`, filling)
	if reply.command != "" {
		stop = "tool_use"
		block = fmt.Sprintf(`{"type": "tool_use", "id": "toolu_%s", "name": %q, "input": %%s}`, reply.callID, asked.shellTool)
		filling = fmt.Sprintf(`{"command": %s, "description": "A step"}`, quote(reply.command))
		empty, delta = "{}", fmt.Sprintf(`{"type": "input_json_delta", "partial_json": %s}`, quote(filling))
	}
	message := fmt.Sprintf(`"id": "msg_%s", "type": "message", "role": "assistant", "model": %q, `+
		`"usage": {"input_tokens": 1, "output_tokens": 1}`, rand.Text(), asked.model)
	if !asked.stream {
		_, _ = fmt.Fprintf(out, `{%s, "content": [%s], "stop_reason": %q}`, message, fmt.Sprintf(block, filling), stop)
		return
	}
	out.Header().Set("Content-Type", "text/event-stream")
	for _, event := range [][2]string{
		{"message_start", `, "message": {` + message + `, "content": []}`},
		{"content_block_start", `, "index": 0, "content_block": ` + fmt.Sprintf(block, empty)},
		{"content_block_delta", `, "index": 0, "delta": ` + delta},
		{"content_block_stop", `, "index": 0`},
		{"message_delta", `, "delta": {"stop_reason": "` + stop + `"}, "usage": {"output_tokens": 1}`},
		{"message_stop", ""},
	} {
		_, _ = fmt.Fprintf(out, "event: %s\ndata: {\"type\": %[1]q%s}\n\n", event[0], event[1])
	}
}
