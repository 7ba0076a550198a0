//go:build e2e && slow

package e2e

import (
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"
)

func TestToolAgentGeminiWithAKey(t *testing.T) {
	w := newGeminiWorld(t)
	w.exportKey()
	nothingWasRefused := w.watchRefusals()
	w.scenario([]string{geminiCLI.key})
	nothingWasRefused()
}

// startOnConsole starts the agent's terminal with a prompt, for which the model runs one command.
func (w *agentWorld) startOnConsole(answer string, args ...string) *console {
	w.model.script(answer, "echo "+answer+" >>answers")
	return w.onConsole(append([]string{"TERM=xterm-256color", "cordon", "agent", w.agent.name}, args...)...)
}

// keepPressing repeats a key until stop is called. An agent drops the keys that come before it is ready.
func (c *console) keepPressing(key string) (stop func()) {
	done := make(chan struct{})
	go func() {
		for {
			select {
			case <-done:
				return
			case <-time.After(300 * time.Millisecond):
				_, _ = c.master.WriteString(key)
			}
		}
	}()
	return func() { close(done) }
}

// quit ends the agent. cordon must have had nothing to say.
func (c *console) quit() {
	c.w.t.Helper()
	defer c.keepPressing(ctrlD)()
	c.wait().exits(0).check(!strings.Contains(c.screen.String(), "cordon: fix:"), "nothing to fix in "+c.screen.String())
}

func TestToolAgentCodexOnATerminal(t *testing.T) {
	for name, logIn := range map[string]func(w *agentWorld){
		"key":   (*agentWorld).exportKey,
		"login": func(w *agentWorld) { w.logInToChatGPT() },
		"saved key": func(w *agentWorld) {
			w.write(codexLoginFile, `{"auth_mode": "apikey", "OPENAI_API_KEY": "`+codex.key+`"}`)
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := newCodexWorld(t)
			logIn(w)
			c := w.startOnConsole("Wagtail", "work")
			c.expect("continue")
			stop := c.keepPressing("\r")
			c.expect("Wagtail")
			stop()
			w.awaitAnswer()
			c.quit()
			// It asks only once whether to trust the folder.
			c = w.startOnConsole("Bunting", "resume", "--last", "go on")
			c.expect("Bunting")
			w.awaitAnswer()
			c.quit()
			w.host("cat answers").prints("Wagtail\nBunting\n")
		})
	}
}

func (w *agentWorld) awaitAnswer() {
	w.t.Helper()
	w.eventually(func() bool { return len(w.model.conversation().outputs) == 1 }, func() string { return "the command has no result" })
}

func TestToolAgentGeminiOnATerminal(t *testing.T) {
	for name, logIn := range map[string]func(w *agentWorld){
		"key":   (*agentWorld).exportKey,
		"login": func(w *agentWorld) { w.logInToGoogle() },
	} {
		t.Run(name, func(t *testing.T) {
			w := newGeminiWorld(t)
			logIn(w)
			c := w.startOnConsole("Wagtail", "--yolo", "-i", "work")
			c.expect("Wagtail")
			w.awaitAnswer()
			c.quit()
			w.host("cat answers").prints("Wagtail\n")
		})
	}
}

// expireDuringARun has the server refuse the login's token from the model's second request on,
// which follows the command.
func (w *agentWorld) expireDuringARun(generation *atomic.Int64, command string) {
	valid := w.model.accepts
	w.model.accept(func(token string) bool { return valid(token) && (generation.Load() > 1 || w.model.calls == 0) })
	ran, _ := w.converse(w.agent.headless, "work", command, "echo two")
	ran.check(generation.Load() == 2, "a second refresh")
}

func TestToolAgentCodexOutlastsItsToken(t *testing.T) {
	w := newCodexWorld(t)
	w.expireDuringARun(w.logInToChatGPT(), "echo one")
}

// Gemini CLI refreshes by the clock alone, and never after a 401, so its token must really run out.
func TestToolAgentGeminiOutlastsItsToken(t *testing.T) {
	w := newGeminiWorld(t)
	w.expireDuringARun(w.logInToGoogleFor(4), "sleep 4")
}

func TestToolAgentCodexWithoutWebSocket(t *testing.T) {
	t.Parallel()
	w := newAgentWorld(t, codex)
	w.exportKey()
	w.net.web.HandleFunc("GET "+responsesPaths[0], func(out http.ResponseWriter, _ *http.Request) {
		out.WriteHeader(http.StatusUpgradeRequired)
	})
	_, heard := w.converse(codex.headless, "work", "curl -sS -d x https://api.openai.com/v1/files; echo sum-$((1+1))")
	w.holds("an upload's answer", heard.outputs[0], "--allow-request", "sum-2")
}

func TestToolAgentCodexWithItsOwnSandbox(t *testing.T) {
	w := newCodexWorld(t)
	w.exportKey()
	// Each command lasts until the watcher has seen the mount points that Codex made for it.
	w.model.script("Done", slices.Repeat([]string{"sleep 0.1; echo line >>lines"}, 55)...)
	w.cordon("agent", "--seccomp", "nested", "codex", "exec", "-s", "workspace-write", "work").exits(0).shows("Done")
	w.host("wc -l <lines").prints("55\n")
}
