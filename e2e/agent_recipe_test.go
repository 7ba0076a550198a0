//go:build e2e

package e2e

import (
	"os"
	"strings"
	"testing"
)

// The recipe is run as the manual has it, with stand-ins for the agents and for their APIs.
func TestWholeAgentRecipe(t *testing.T) {
	manual, err := os.ReadFile("../docs/agents.md")
	if err != nil {
		t.Fatal(err)
	}
	block := func(language string) string {
		_, rest, _ := strings.Cut(string(manual), "```"+language+"\n")
		text, _, _ := strings.Cut(rest, "```")
		return text
	}
	intercepting(t, func(w *interceptWorld) {
		w.write("~/.config/cordon/profiles/agent.json", block("jsonc"))
		w.write("~/.claude/.credentials.json", "login")
		w.write("~/.codex/auth.json", "login")
		w.host("git init -q")
		w.env = append(w.env, "ANTHROPIC_API_KEY=sk-fake-one", "OPENAI_API_KEY=sk-fake-two", "OTHER_TOKEN=three")
		w.fakePrograms("claude", "codex")
		for agent, api := range map[string]string{"claude": "api.anthropic.com", "codex": "api.openai.com"} {
			w.setName(api, publicIPv4)
			w.write("~/fakes/"+agent, `#!/bin/sh -e
				env | grep -e sk-fake -e OTHER_TOKEN || echo no key
				curl -sS -H "Authorization: Bearer $ANTHROPIC_API_KEY$OPENAI_API_KEY" -o /dev/null https://`+api+`
				echo kept >"$CLAUDE_CONFIG_DIR$CODEX_HOME/history"
				touch `+agent+`; git add .; git commit -qm work
				{ cat ~/.claude/.credentials.json || cat ~/.codex/auth.json || touch ~/.claude/settings.json || `+
				webGet+`http://api.test; } 2>/dev/null || echo confined`)
		}
		w.host(block("sh")).prints(strings.Repeat("no key\nconfined\n", 2))
		w.gotCredentials("api.anthropic.com sk-fake-one", "api.openai.com sk-fake-two")
		w.host("cat ~/.agent-state/*/history; git ls-files").prints("kept\nkept\nclaude\ncodex\n")
		w.host("CLAUDE_CONFIG_DIR=$HOME/.agent-state/claude; export CLAUDE_CONFIG_DIR; git rm -q claude; git commit -qm undo; claude").shows("sk-fake-one").shows("login").lacks("confined")
	})
}
