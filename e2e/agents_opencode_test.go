//go:build e2e

package e2e

import (
	"net/http"
	"testing"
)

var openCode = realAgent{
	name:        "opencode",
	hosts:       []string{"api.anthropic.com", "models.opencode.ai", "registry.npmjs.org"},
	api:         anthropicMessages,
	keyVariable: "ANTHROPIC_API_KEY", key: anthropicKey,
	instructions: "~/.config/opencode/AGENTS.md",
	headless:     []string{"run"},
	resume:       []string{"run", "--continue"},
}

func newOpenCodeWorld(t *testing.T, agent realAgent) *agentWorld {
	t.Helper()
	t.Parallel()
	w := newAgentWorld(t, agent)
	// It then uses its built-in list of models, and does without its library for plugins.
	w.net.web.Handle("/", http.NotFoundHandler())
	return w
}

func TestToolAgentOpenCodeWithAKey(t *testing.T) {
	w := newOpenCodeWorld(t, openCode)
	w.exportKey()
	// That file only saves it working out the project's id, which opencode on the host would take for a path.
	nothingWasRefused := w.watchRefusals(w.path(".git/opencode"))
	w.scenario([]string{anthropicKey})
	nothingWasRefused()
}
