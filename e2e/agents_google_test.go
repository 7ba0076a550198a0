//go:build e2e

package e2e

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
)

// googleGenerateContent is Gemini's API, for a key, and Code Assist, which wraps the same messages for a login.
var googleGenerateContent = modelAPI{
	routes: []string{
		"POST generativelanguage.googleapis.com/v1beta/models/{call}",
		"POST cloudcode-pa.googleapis.com/v1internal:generateContent",
		"POST cloudcode-pa.googleapis.com/v1internal:streamGenerateContent",
	},
	read:         readGoogleRequest,
	write:        writeGoogleReply,
	unauthorized: `{"error": {"code": 401, "status": "UNAUTHENTICATED", "message": "invalid credentials"}}`,
}

type googleRequest struct {
	// Model and Request are Code Assist's wrapping.
	Model    string
	Request  *googleRequest
	Tools    []struct{ FunctionDeclarations []struct{ Name string } }
	Contents []struct {
		Parts []struct {
			FunctionResponse *struct {
				Response struct{ Output, Error string }
			}
		}
	}
}

// readGoogleRequest gives a model's name only for Code Assist.
func readGoogleRequest(r *http.Request, body []byte) (modelRequest, error) {
	sent := new(googleRequest)
	err := json.Unmarshal(body, sent)
	asked := modelRequest{
		credential: cmp.Or(r.Header.Get("X-Goog-Api-Key"), bearerToken(r)),
		model:      sent.Model, stream: strings.HasSuffix(r.URL.Path, ":streamGenerateContent"),
	}
	sent = cmp.Or(sent.Request, sent)
	for _, tool := range sent.Tools {
		for _, function := range tool.FunctionDeclarations {
			if function.Name == "run_shell_command" {
				asked.shellTool = function.Name
			}
		}
	}
	for _, content := range sent.Contents {
		for _, part := range content.Parts {
			if result := part.FunctionResponse; result != nil {
				asked.lastResult = result.Response.Output + result.Response.Error
			}
		}
	}
	return asked, err
}

func writeGoogleReply(out http.ResponseWriter, asked modelRequest, reply modelReply) {
	if !asked.stream {
		// Gemini CLI asks which model a prompt needs, and tries again until the answer is JSON.
		reply.text = `{"complexity_reasoning": "A short task", "complexity_score": 1}`
	}
	part := fmt.Sprintf(`{"text": %s}`, jsonString(reply.text))
	if reply.command != "" {
		part = fmt.Sprintf(`{"functionCall": {"id": %q, "name": %q, "args": {"command": %s}}}`,
			reply.callID, asked.shellTool, jsonString(reply.command))
	}
	response := `{"candidates": [{"content": {"role": "model", "parts": [` + part + `]}, "finishReason": "STOP"}], ` +
		`"usageMetadata": {"promptTokenCount": 1, "candidatesTokenCount": 1, "totalTokenCount": 2}}`
	if asked.model != "" {
		response = `{"response": ` + response + `}`
	}
	if asked.stream {
		out.Header().Set("Content-Type", "text/event-stream")
		response = "data: " + response + "\n\n"
	}
	_, _ = fmt.Fprint(out, response)
}
