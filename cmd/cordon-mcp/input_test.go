package main

import (
	"bufio"
	"io"
	"strings"
	"testing"
)

func TestOversizedMessageIsAnsweredAndSkipped(t *testing.T) {
	const next = `{"jsonrpc":"2.0","id":2,"method":"ping"}`
	big := `{"id":"inner","text":"` + strings.Repeat(`}\"]\\`, maxMessage/6+1) + `"}`
	longest := strings.Repeat("a", maxMessage) + "\r"
	refusal := func(id string) string {
		return `{"jsonrpc":"2.0","id":` + id + `,"error":{"code":-32600,` +
			`"message":"the message is larger than 17 MiB, so nothing was done; send less in one call"}}` + "\n"
	}
	for name, c := range map[string]struct{ line, toClient, toSDK string }{
		"id first":     {`{"id":1,"method":"m","params":` + big + `}`, refusal("1"), ""},
		"id last":      {`{"method": "m", "params": ` + big + `, "id": "a \"b"}` + "\r", refusal(`"a \"b"`), ""},
		"notification": {`{"method":"m","params":` + big + `}`, "", ""},
		"response":     {`{"id":7,"result":` + big + `}`, "", refusal("7")},
		"no JSON":      {strings.Repeat("a", maxMessage+1), refusal("null"), ""},
		"at the limit": {longest, "", longest + "\n"},
	} {
		var toClient strings.Builder
		toSDK, err := io.ReadAll(&boundedInput{
			in: bufio.NewReader(strings.NewReader(c.line + "\n" + next)), out: &toClient,
		})
		if err != nil || toClient.String() != c.toClient || string(toSDK) != c.toSDK+next {
			t.Errorf("%s: the client got %.200q, and the SDK %.200q; %v", name, &toClient, toSDK, err)
		}
	}
}
