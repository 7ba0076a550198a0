//go:build e2e

package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"sync"
)

// subscription is a vendor's side of a login. Each refresh token is good once, and only the newest access token works.
type subscription struct {
	mu sync.Mutex
	// generation counts the refreshes, and numbers the tokens that are valid.
	generation int
	// expired is set while the newest access token is refused too.
	expired bool
}

// subscriptionSecret is a part of every token of a subscription.
const subscriptionSecret = "Zq81Lm0RtY7uVb3N"

// subscribe serves refreshes at the route. The user's first access token has expired.
func (w *agentWorld) subscribe(route string) *subscription {
	s := &subscription{expired: true}
	w.net.web.HandleFunc(route, s.refresh)
	w.model.accept(s.accepts)
	return s
}

func (s *subscription) accepts(credential string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return !s.expired && credential == loginToken("access", s.generation)
}

func (s *subscription) expire() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.expired = true
}

func (s *subscription) refresh(out http.ResponseWriter, r *http.Request) {
	var sent struct {
		Token string `json:"refresh_token"`
	}
	sent.Token = r.PostFormValue("refresh_token")
	if sent.Token == "" {
		_ = json.NewDecoder(r.Body).Decode(&sent) // with no token, the request is refused
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if sent.Token != loginToken("refresh", s.generation) {
		http.Error(out, `{"error": "invalid_grant"}`, http.StatusBadRequest)
		return
	}
	s.generation++
	s.expired = false
	_, _ = fmt.Fprintf(out, `{"access_token": %q, "refresh_token": %q, "expires_in": 3600}`,
		loginToken("access", s.generation), loginToken("refresh", s.generation))
}
