//go:build e2e

package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"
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

func TestToolAgentClaudeInDocker(t *testing.T) {
	w := newClaudeWorld(t)
	w.docker = w.inDocker() // with no flag
	w.exportKey()
	nothingWasRefused := w.watchRefusals()
	w.scenario([]string{anthropicKey})
	nothingWasRefused()
}

const claudeLoginFile = "~/.claude/.credentials.json"

// logInToClaude saves a subscription's login, whose access token has expired.
func (w *agentWorld) logInToClaude() *subscription {
	w.write(claudeLoginFile, fmt.Sprintf(`{"claudeAiOauth": {"accessToken": %q, "refreshToken": %q, "expiresAt": 1700000000000,
		"scopes": ["user:inference", "user:profile", "user:mcp_servers", "user:sessions:claude_code"], "subscriptionType": "max"}}`,
		loginToken("access", 0), loginToken("refresh", 0)))
	return w.subscribe("POST platform.claude.com/v1/oauth/token")
}

func TestToolAgentClaudeWithALogin(t *testing.T) {
	w := newClaudeWorld(t)
	login := w.logInToClaude()
	// The second token expires too, early and in the middle of the work.
	uses := 0
	w.model.accept(func(token string) bool {
		if token == loginToken("access", 1) {
			uses++
		}
		if uses == 3 && token == loginToken("access", 1) {
			login.expire()
		}
		return login.accepts(token)
	})
	nothingWasRefused := w.watchRefusals()
	w.scenario([]string{subscriptionSecret}, claudeLoginFile, "~/.claude.lock")
	w.host("test ! -e ~/.claude.lock")
	nothingWasRefused()
	w.holds("the host's login", w.read(claudeLoginFile), loginToken("access", 2), loginToken("refresh", 2))

	w.model.script("Still logged in")
	w.exec("NODE_EXTRA_CA_CERTS="+companyCAFile, "claude", "--print", "hello").exits(0).shows("Still logged in")
}

// pressUntil presses the keys in turn, again and again, until the text is shown. Claude Code ignores keys for a moment
// after it opens a dialog, and takes several that come together for a paste.
func (c *console) pressUntil(text string, keys ...string) (shown string) {
	c.w.t.Helper()
	pace := time.NewTicker(300 * time.Millisecond)
	defer pace.Stop()
	c.w.eventually(func() bool {
		for _, key := range keys {
			c.press(key)
			<-pace.C
		}
		return strings.Contains(c.screen.String()[c.seen:], text)
	}, func() string { return fmt.Sprintf("no %q after byte %d of\n%q", text, c.seen, c.screen.String()) })
	return c.expect(text)
}

// claudeOnConsole uses the mode for screen readers. That prints whole lines, and its dialogs have no default that a
// repeated Enter would choose.
func (w *agentWorld) claudeOnConsole(args string) (c *console, quit func()) {
	c = w.onConsole("TERM=xterm-256color", "sh", "-c",
		`cordon agent claude --ax-screen-reader --permission-mode manual `+args+`; echo "status=$?."`)
	return c, func() {
		w.t.Helper()
		c.pressUntil("status=", backspace, ctrlD, ctrlD)
		if status := c.expect("."); status != "0." || strings.Contains(c.screen.String(), "cordon:") {
			w.t.Fatalf("want a plain success:\n%q", c.screen.String())
		}
	}
}

const backspace = "\x7f"

func TestToolAgentClaudeAsksOnceAtATerminal(t *testing.T) {
	w := newClaudeWorld(t)
	w.exportKey()
	nothingWasRefused := w.watchRefusals("raw.githubusercontent.com") // its release notes
	homeIsUnchanged := w.watchHome()

	w.model.script("A y too many has become a prompt")
	c, quit := w.claudeOnConsole("")
	c.expect("Trust this folder?")
	w.holds("the next dialog", c.pressUntil("manual mode", backspace, "y", "\r"), "use this API key?")
	quit()

	// Either dialog would now keep the prompt from the model.
	const command = "python3 -c 'print(6 * 7)'"
	w.model.script("All done", command)
	c, quit = w.claudeOnConsole("calculate")
	c.expect("2. Yes, and don’t ask again", "esc to cancel")
	c.pressUntil(" 2", backspace, "2")
	c.pressUntil("All done", "\r") // once for the choice, and once for the rule that it proposes
	quit()

	// With nobody to ask, only what the user has allowed for good can run.
	_, heard := w.converse([]string{"--permission-mode", "manual", "--print"}, "again", command, "perl -e 'print 6 * 7'")
	if heard.outputs[0] != "42" || heard.outputs[1] == "42" {
		t.Fatalf("only the first command should have run: %q", heard.outputs)
	}
	w.host("ls -A").prints(".git\nREADME.md\n")
	nothingWasRefused()
	homeIsUnchanged()
}
