package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/cordon/cordon/internal/excerpt"
	"github.com/cordon/cordon/nsjail"
)

// maxListed and maxChangedPath bound the changes of a result.
const maxListed, maxChangedPath = 200, 300

// textOnlyClients give their model a result's structured content in place of its text, if it has any. The model
// would get its output as a JSON string, among fields that are meant for programs.
var textOnlyClients = []string{"claude-code", "codex-mcp-client"}

// report gives a Result as text for the model, and as cordon's JSON object for programs.
func (k *call) report(result nsjail.Result, err error, advice ...string) *mcp.CallToolResult {
	advice = slices.Concat(k.errorText(err), advice, k.explain(result), k.errorText(k.notes.take()))
	reply, _ := textResult(resultText(result, advice))
	reply.IsError = result.ExitCode != 0
	client := k.request.ClientInfo()
	if client == nil || !slices.Contains(textOnlyClients, client.Name) {
		reply.StructuredContent = resultObject(result, advice)
	}
	return reply
}

// resultText is the standard output alone, for a command that succeeded and has nothing else to tell.
func resultText(result nsjail.Result, advice []string) string {
	var parts []string
	status := fmt.Sprintf("exit code %d", result.ExitCode)
	switch {
	case result.KilledBy != "":
		parts = append(parts, status+" (killed by the "+result.KilledBy+" limit)")
	case result.ExitCode != 0 || strings.TrimSpace(result.Stdout) == "":
		parts = append(parts, status)
	}
	for _, section := range [][2]string{
		{"stdout", result.Stdout}, {"stderr", result.Stderr}, {"cordon", strings.Join(advice, "\n")},
	} {
		name, text := section[0], section[1]
		if text == "" {
			continue
		}
		if len(parts) > 0 {
			parts = append(parts, "--- "+name)
		}
		parts = append(parts, strings.TrimSuffix(text, "\n"))
	}
	return strings.Join(parts, "\n")
}

// resultObject holds the advice too, since a client may show its model nothing else.
func resultObject(result nsjail.Result, advice []string) json.RawMessage {
	if more := len(result.Changes) - maxListed; more > 0 {
		count := strconv.Itoa(more)
		if result.ChangesTruncated {
			count = "Over " + count
		}
		result.Changes, result.ChangesTruncated = result.Changes[:maxListed], true
		advice = append(advice, count+" more changes are not listed.")
	}
	// A command chooses the number and the length of these.
	result.Denials = result.Denials[:min(len(result.Denials), maxExplained)]
	for i, d := range result.Denials {
		result.Denials[i].Target, result.Denials[i].Fix = excerpt.Of(d.Target, maxLine), excerpt.Of(d.Fix, maxLine)
	}
	for i, change := range result.Changes {
		result.Changes[i].Path = excerpt.Of(change.Path, maxChangedPath)
	}
	object := bytes.TrimSpace(result.JSON())
	if len(advice) > 0 {
		list, _ := json.Marshal(advice) // strings always can be
		object = fmt.Appendf(bytes.TrimSuffix(object, []byte("}")), `,"advice":%s}`, list)
	}
	return object
}
