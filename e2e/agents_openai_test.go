//go:build e2e

package e2e

import (
	"cmp"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"golang.org/x/net/websocket"
)

// responsesPaths are where the Responses API answers: for an API key, and for a ChatGPT login.
var responsesPaths = []string{"api.openai.com/v1/responses", "chatgpt.com/backend-api/codex/responses"}

// openAIResponses is OpenAI's Responses API over HTTP. serveResponsesSockets adds its WebSocket.
var openAIResponses = modelAPI{
	routes: []string{"POST " + responsesPaths[0], "POST " + responsesPaths[1]},
	read:   readResponsesRequest,
	write: func(out http.ResponseWriter, asked modelRequest, reply modelReply) {
		out.Header().Set("Content-Type", "text/event-stream")
		for _, event := range responsesEvents(responsesItem(asked, reply)) {
			_, _ = fmt.Fprintf(out, "data: %s\n\n", event)
		}
	},
	unauthorized: `{"error": {"type": "invalid_request_error", "code": "token_expired", "message": "invalid credentials"}}`,
}

func bearerToken(r *http.Request) string {
	return strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")
}

func jsonString(text string) []byte {
	quoted, _ := json.Marshal(text) // a string always has an encoding
	return quoted
}

type responsesTool struct {
	Name string
	// Tools are those of a namespace.
	Tools []responsesTool
}

// findShellTool prefers exec_command. A model that is not offered it calls it from a script, which exec runs.
func findShellTool(tools []responsesTool) (name string) {
	for _, tool := range tools {
		switch found := cmp.Or(findShellTool(tool.Tools), tool.Name); found {
		case "exec_command":
			return found
		case "exec":
			name = found
		}
	}
	return name
}

func readResponsesRequest(r *http.Request, body []byte) (modelRequest, error) {
	var sent struct {
		Model string
		Tools []responsesTool
		Input []struct {
			Type   string
			Tools  []responsesTool
			Output anthropicContent // a string or a list of texts here too
		}
	}
	err := json.Unmarshal(body, &sent)
	asked := modelRequest{credential: bearerToken(r), model: sent.Model, stream: true}
	for _, item := range sent.Input {
		sent.Tools = append(sent.Tools, item.Tools...)
		if strings.HasSuffix(item.Type, "_call_output") {
			asked.lastResult = ""
			for _, part := range item.Output {
				asked.lastResult += part.Text
			}
		}
	}
	asked.shellTool = findShellTool(sent.Tools)
	return asked, err
}

// pollingScript runs a command to its end, however long that takes.
const pollingScript = `// @exec: {"yield_time_ms": 600000}
let result = await tools.exec_command(%s);
for (text(result.output); result.session_id; text(result.output)) {
	result = await tools.write_stdin({session_id: result.session_id});
}`

func responsesItem(asked modelRequest, reply modelReply) string {
	arguments := fmt.Sprintf(`{"cmd": %s, "yield_time_ms": 30000}`, jsonString(reply.command))
	switch {
	case reply.command == "":
		return fmt.Sprintf(`{"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": %s}]}`,
			jsonString(reply.text))
	case asked.shellTool == "exec":
		return fmt.Sprintf(`{"type": "custom_tool_call", "call_id": %q, "name": "exec", "input": %s}`,
			reply.callID, jsonString(fmt.Sprintf(pollingScript, arguments)))
	}
	return fmt.Sprintf(`{"type": "function_call", "call_id": %q, "name": %q, "arguments": %s}`,
		reply.callID, asked.shellTool, jsonString(arguments))
}

func responsesEvents(items ...string) []string {
	response := fmt.Sprintf(`"response": {"id": "resp_%s"}`, rand.Text())
	events := []string{`{"type": "response.created", ` + response + `}`}
	for _, item := range items {
		events = append(events, `{"type": "response.output_item.done", "item": `+item+`}`)
	}
	return append(events, `{"type": "response.completed", `+response+`}`)
}

// serveResponsesSockets lets the model answer on a WebSocket too. Only the handshake has a credential.
func (w *agentWorld) serveResponsesSockets() {
	for _, path := range responsesPaths {
		w.net.web.HandleFunc("GET "+path, func(out http.ResponseWriter, r *http.Request) {
			_, authorized := w.model.reply(modelRequest{credential: bearerToken(r)})
			if !authorized {
				http.Error(out, openAIResponses.unauthorized, http.StatusUnauthorized)
				return
			}
			websocket.Server{Handler: w.answerResponsesSocket}.ServeHTTP(out, r)
		})
	}
}

// answerResponsesSocket takes a request from each message. One that continues a response has only what is new.
func (w *agentWorld) answerResponsesSocket(conn *websocket.Conn) {
	var message []byte
	var earlier modelRequest
	for websocket.Message.Receive(conn, &message) == nil {
		var sent struct {
			Previous string `json:"previous_response_id"`
			// Generate is false in a request that only warms the connection up.
			Generate *bool
		}
		asked, err := readResponsesRequest(conn.Request(), message)
		err = errors.Join(err, json.Unmarshal(message, &sent))
		if err != nil {
			w.t.Errorf("the model cannot read a message: %v", err)
			return
		}
		if sent.Previous == "" {
			earlier = modelRequest{}
		}
		asked.shellTool, asked.body = cmp.Or(asked.shellTool, earlier.shellTool), earlier.body+string(message)
		earlier = asked
		var items []string
		if sent.Generate == nil || *sent.Generate {
			reply, authorized := w.model.reply(asked)
			if !authorized {
				_ = websocket.Message.Send(conn, `{"type": "error", "status": 401, `+openAIResponses.unauthorized[1:])
				return
			}
			items = append(items, responsesItem(asked, reply))
		}
		for _, event := range responsesEvents(items...) {
			_ = websocket.Message.Send(conn, event) // the next Receive fails too
		}
	}
}
