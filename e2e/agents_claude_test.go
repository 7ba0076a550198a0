//go:build e2e

package e2e

import (
	"net/http"
	"testing"
)

var claudeCode = realAgent{
	name:        "claude",
	hosts:       []string{"api.anthropic.com", "platform.claude.com", "downloads.claude.ai"},
	api:         anthropicMessages,
	keyVariable: "ANTHROPIC_API_KEY", key: anthropicKey,
	instructions: "~/.claude/CLAUDE.md",
	headless:     []string{"--dangerously-skip-permissions", "--print"},
	resume:       []string{"--continue", "--print"},
}

func newClaudeWorld(t *testing.T) *agentWorld {
	t.Helper()
	t.Parallel()
	w := newAgentWorld(t, claudeCode)
	// It does without its other endpoints if they are not found, and retries if their answer is no JSON.
	w.net.web.Handle("/", http.NotFoundHandler())
	return w
}

func TestToolAgentClaudeWithAKey(t *testing.T) {
	w := newClaudeWorld(t)
	w.exportKey()
	nothingWasRefused := w.watchRefusals()
	w.scenario([]string{anthropicKey})
	nothingWasRefused()
}
