//go:build e2e

package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"
)

var geminiCLI = realAgent{
	name: "gemini", needsNode: true,
	hosts: []string{
		"generativelanguage.googleapis.com", "cloudcode-pa.googleapis.com", "oauth2.googleapis.com", "www.googleapis.com",
	},
	api:         googleGenerateContent,
	keyVariable: "GEMINI_API_KEY", key: "AIzaSyFakeKeyOfTheTests0123456789abcdef",
	instructions: "~/.gemini/GEMINI.md",
	headless:     []string{"--yolo", "-p"},
	resume:       []string{"--yolo", "--resume", "latest", "-p"},
}

const (
	geminiLoginFile = "~/.gemini/oauth_creds.json"
	googleSecret    = "FakeSecretOfGoogle0123456789"
)

func newGeminiWorld(t *testing.T) *agentWorld {
	t.Helper()
	t.Parallel()
	w := newAgentWorld(t, geminiCLI)
	w.net.web.Handle("/", http.NotFoundHandler())
	return w
}

func googleAccessToken(generation int64) string { return fmt.Sprint("ya29.", googleSecret, generation) }

// logInToGoogle gives the user a login that has expired. Its refresh token stays the same. It returns the newest generation.
func (w *agentWorld) logInToGoogle() *atomic.Int64 { return w.logInToGoogleFor(3599) }

// logInToGoogleFor gives the first refreshed token that many seconds.
func (w *agentWorld) logInToGoogleFor(seconds int) *atomic.Int64 {
	const refresh, scope = "1//" + googleSecret, "https://www.googleapis.com/auth/cloud-platform"
	generation := new(atomic.Int64)
	w.write(geminiLoginFile, fmt.Sprintf(`{"access_token": %q, "refresh_token": %q, "scope": %q, "token_type": "Bearer", "expiry_date": %d}`,
		googleAccessToken(0), refresh, scope, time.Now().Add(-time.Hour).UnixMilli()))
	w.model.accept(func(token string) bool { return generation.Load() > 0 && token == googleAccessToken(generation.Load()) })
	w.net.web.HandleFunc("POST oauth2.googleapis.com/token", func(out http.ResponseWriter, r *http.Request) {
		if r.FormValue("refresh_token") != refresh || r.FormValue("client_secret") == "" ||
			!strings.HasSuffix(r.FormValue("client_id"), ".apps.googleusercontent.com") {
			w.t.Errorf("a refresh with the token %q, or without the client's name and secret", r.FormValue("refresh_token"))
			http.Error(out, `{"error": "invalid_grant"}`, http.StatusBadRequest)
			return
		}
		next, lifetime := generation.Add(1), 3599
		if next == 1 {
			lifetime = seconds
		}
		_, _ = fmt.Fprintf(out, `{"access_token": %q, "expires_in": %d, "scope": %q, "token_type": "Bearer"}`,
			googleAccessToken(next), lifetime, scope)
	})
	w.answerJSON("POST oauth2.googleapis.com/tokeninfo", `{"expires_in": "3599", "scope": "`+scope+`"}`)
	w.answerJSON("GET www.googleapis.com/oauth2/v2/userinfo", `{"email": "tester@example.com"}`)
	for method, answer := range map[string]string{
		"loadCodeAssist":  `{"currentTier": {"id": "standard-tier"}, "cloudaicompanionProject": "project-1"}`,
		"listExperiments": "{}", "retrieveUserQuota": "{}", "fetchAdminControls": "{}", "recordCodeAssistMetrics": "{}",
	} {
		w.answerJSON("POST cloudcode-pa.googleapis.com/v1internal:"+method, answer)
	}
	return generation
}

func TestToolAgentGeminiWithALogin(t *testing.T) {
	w := newGeminiWorld(t)
	generation := w.logInToGoogle()
	// Neither may turn Gemini CLI's own sandboxes on.
	w.write("~/.gemini/settings.json", `{"tools": {"sandbox": "docker"}, "security": {"toolSandboxing": true}}`)
	nothingWasRefused := w.watchRefusals()
	w.scenario([]string{googleSecret}, geminiLoginFile)
	nothingWasRefused()
	if generation.Load() != 1 {
		t.Fatalf("%d refreshes, want 1", generation.Load())
	}
	w.holds("the host's login", w.read(geminiLoginFile), googleAccessToken(1), "1//"+googleSecret)
}
