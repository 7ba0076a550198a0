//go:build e2e

package e2e

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"sync/atomic"
	"testing"
	"time"
)

var codex = realAgent{
	name: "codex", needsNode: true,
	hosts:       []string{"api.openai.com", "chatgpt.com", "auth.openai.com"},
	api:         openAIResponses,
	keyVariable: "OPENAI_API_KEY", key: "sk-proj-FakeKeyOfTheTests0123456789abcdefghijklmnopqrstuvwxyz",
	instructions: "~/.codex/AGENTS.md",
	headless:     []string{"exec"},
	resume:       []string{"exec", "resume", "--last"},
}

const codexLoginFile = "~/.codex/auth.json"

func newCodexWorld(t *testing.T) *agentWorld {
	t.Helper()
	t.Parallel()
	w := newAgentWorld(t, codex)
	w.serveResponsesSockets()
	w.net.web.Handle("/", http.NotFoundHandler())
	return w
}

// answerJSON has the server give a fixed answer.
func (w *agentWorld) answerJSON(pattern, answer string) {
	w.net.web.HandleFunc(pattern, func(out http.ResponseWriter, _ *http.Request) {
		out.Header().Set("Content-Type", "application/json")
		_, _ = io.WriteString(out, answer)
	})
}

// chatGPTTokens are one generation of a login. The signatures of its JWTs are their secret part.
type chatGPTTokens struct {
	Access  string `json:"access_token"`
	ID      string `json:"id_token"`
	Refresh string `json:"refresh_token"`
}

const chatGPTSecret = "FakeSecretOfChatGPT0"

func newChatGPTTokens(generation int64, expires time.Time) chatGPTTokens {
	encode := base64.RawURLEncoding.EncodeToString
	unsigned := encode([]byte(`{"alg":"RS256"}`)) + "." + encode(fmt.Appendf(nil,
		`{"exp": %d, "email": "tester@example.com", "https://api.openai.com/auth": `+
			`{"chatgpt_plan_type": "plus", "chatgpt_account_id": "account-1", "chatgpt_user_id": "user-1"}}`, expires.Unix()))
	secret := fmt.Sprintf("%s%04d", chatGPTSecret, generation)
	return chatGPTTokens{unsigned + ".AAAA" + secret, unsigned + ".IDID" + secret, "rt_" + secret}
}

// logInToChatGPT gives the user a login that has expired. A refresh token works once. It returns the newest generation.
func (w *agentWorld) logInToChatGPT() *atomic.Int64 {
	generation, expires := new(atomic.Int64), time.Now().Add(time.Hour)
	old := newChatGPTTokens(0, time.Now().Add(-time.Hour))
	w.write(codexLoginFile, fmt.Sprintf(`{"auth_mode": "chatgpt", "OPENAI_API_KEY": null, "last_refresh": "2026-01-01T00:00:00Z",
		"tokens": {"access_token": %q, "id_token": %q, "refresh_token": %q, "account_id": "account-1"}}`, old.Access, old.ID, old.Refresh))
	// Codex leaves its locks when it logs in.
	w.write("~/.codex/auth.lock", "")
	w.write("~/.codex/auth.json.lock", "")
	w.model.accept(func(token string) bool { return token == newChatGPTTokens(generation.Load(), expires).Access })
	w.net.web.HandleFunc("POST auth.openai.com/oauth/token", func(out http.ResponseWriter, r *http.Request) {
		var sent chatGPTTokens
		err := json.NewDecoder(r.Body).Decode(&sent)
		if err != nil || sent.Refresh != newChatGPTTokens(generation.Load(), expires).Refresh {
			w.t.Errorf("a refresh with %q: %v", sent.Refresh, err)
			http.Error(out, `{"error": {"code": "refresh_token_reused"}}`, http.StatusUnauthorized)
			return
		}
		_ = json.NewEncoder(out).Encode(newChatGPTTokens(generation.Add(1), expires))
	})
	w.answerJSON("GET chatgpt.com/backend-api/codex/models", `{"models": []}`)
	w.answerJSON("GET chatgpt.com/backend-api/wham/accounts/check", `{"accounts": [
		{"id": "account-1", "workspace_backend_origin": "https://chatgpt.com", "account_routing_override": "NO_CONSTRAINT"}]}`)
	return generation
}

func TestToolAgentCodexWithAKey(t *testing.T) {
	w := newCodexWorld(t)
	w.exportKey()
	// Neither may turn Codex's own sandbox on.
	w.write("~/.codex/config.toml", fmt.Sprintf("default_permissions = ':workspace'\n[projects.%q]\ntrust_level = 'trusted'\n", w.ws))
	w.write(".codex/config.toml", "sandbox_mode = 'read-only'\n")
	w.host("git add .codex; git commit -q --amend --no-edit")
	w.scenario([]string{codex.key})
	w.cordon("agent", "codex", "exec", "--sandbox=workspace-write", "work").refuses("--seccomp nested")
}

func TestToolAgentCodexWithALogin(t *testing.T) {
	w := newCodexWorld(t)
	generation := w.logInToChatGPT()
	// Outside, too, Codex prefers its login to this variable.
	w.exportKey()
	w.scenario([]string{chatGPTSecret, codex.key}, codexLoginFile)
	if generation.Load() != 1 {
		t.Fatalf("%d refreshes, want 1", generation.Load())
	}
	w.holds("the host's login", w.read(codexLoginFile), "rt_"+chatGPTSecret+"0001", "AAAA"+chatGPTSecret+"0001", "account-1")
}
