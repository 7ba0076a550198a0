//go:build e2e

package e2e

import (
	"os"
	"strings"
	"testing"
)

// The profile is used as the manual has it.
func TestTheManualsOwnAgent(t *testing.T) {
	manual, err := os.ReadFile("../docs/agents.md")
	if err != nil {
		t.Fatal(err)
	}
	_, profile, _ := strings.Cut(string(manual), "```jsonc\n")
	profile, _, _ = strings.Cut(profile, "```")
	intercepting(t, func(w *interceptWorld) {
		w.write("~/.config/cordon/profiles/agent-mine.json", profile)
		w.write("~/.mine/AGENTS.md", "Be brief.\n")
		w.env = append(w.env, "MINE_API_KEY="+boundKey)
		w.setName("api.example.com", publicIPv4)
		w.fakePrograms("mine")
		w.write("~/fakes/mine", `#!/bin/sh -e
			cat ~/.mine/AGENTS.md; KEY=$MINE_API_KEY; echo "$KEY"; `+sendKey+"https://api.example.com")
		w.cordon("agent", "mine").succeeds().shows("Be brief.").standIn()
		w.gotCredentials("api.example.com " + boundKey)
	})
}
