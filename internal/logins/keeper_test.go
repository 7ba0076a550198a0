package logins

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/cordon/cordon/internal/fault"
)

// rig is a Keeper with a clock of its own, whose refreshes give tokens of that lifetime, or fail with err.
type rig struct {
	*Keeper
	now      time.Time
	lifetime time.Duration
	err      error
	asks     []Ask
}

func newRig(t *testing.T, left time.Duration) *rig {
	r := &rig{now: time.Unix(1_900_000_000, 0), lifetime: time.Hour}
	r.Keeper = &Keeper{Login: newLogin(t, ""), clock: func() time.Time { return r.now }}
	r.Refresher = func(ask Ask) (bool, error) {
		r.asks = append(r.asks, ask)
		if r.err == nil {
			r.save(len(r.asks), r.lifetime)
		}
		return true, r.err
	}
	r.save(0, left)
	return r
}

func (r *rig) save(generation int, left time.Duration) {
	write(r.Login, fmt.Sprintf(`{"access": "real-%d", "refresh": "real-refresh-%[1]d", "expires": %d, "scopes": ["a", "b"]}`,
		generation, r.now.Add(left).UnixMilli()))
}

func (r *rig) token() string { return string(must(r.Serve(Ask{}))) }

func TestKeeperRefreshesOnlyWhatIsDue(t *testing.T) {
	for _, c := range []struct {
		left time.Duration
		ask  Ask
		want int
	}{
		{time.Hour, Ask{}, 0},
		{time.Hour, Ask{ByAgent: true}, 0},
		{time.Hour, Ask{ByAgent: true, Stale: "an older one"}, 0},
		{time.Hour, Ask{Stale: "real-0"}, 0},
		{time.Hour, Ask{ByAgent: true, Stale: "real-0"}, 1},
		{5 * time.Minute, Ask{}, 0},
		{5 * time.Minute, Ask{ByAgent: true, ClientSecret: "unwanted"}, 1},
		{time.Second, Ask{}, 1},
	} {
		r := newRig(t, c.left)
		must(r.Serve(c.ask))
		must(r.Serve(c.ask))
		if len(r.asks) != c.want || c.want > 0 && r.asks[0] != (Ask{Stale: "real-0"}) {
			t.Errorf("%v left, %+v: %+v", c.left, c.ask, r.asks)
		}
	}
}

func TestKeeperAnswersTheAgentWithStandIns(t *testing.T) {
	r := newRig(t, 20*time.Minute)
	r.Scopes = "scopes"
	text := must(r.Serve(Ask{ByAgent: true}))
	var got struct {
		Access  string `json:"access_token"`
		Refresh string `json:"refresh_token"`
		Seconds int    `json:"expires_in"`
		Scope   string
	}
	check(json.Unmarshal(text, &got))
	if strings.Contains(string(text), "real") || !r.IsStandIn(got.Access) || !r.IsStandIn(got.Refresh) ||
		got.Seconds != 1200 || got.Scope != "a b" || strings.Contains(string(must(r.Serve(Ask{ByAgent: true}))), got.Access) {
		t.Errorf("got %s", text)
	}
}

func TestKeeperBoundsWhatACommandCanCause(t *testing.T) {
	r := newRig(t, time.Hour)
	r.lifetime = 24 * time.Hour
	reject := func() {
		for range 20 {
			must(r.Serve(Ask{ByAgent: true, Stale: r.token()}))
		}
	}
	reject()
	r.now = r.now.Add(time.Hour)
	reject()
	if len(r.asks) != 2*maxAfterRejection {
		t.Errorf("%d refreshes in two hours", len(r.asks))
	}

	// A token that lasts less than the margin is not due at once, and one that is never valid ends in an error.
	r = newRig(t, 0)
	r.lifetime = time.Minute
	for range 5 {
		must(r.Serve(Ask{ByAgent: true}))
	}
	if len(r.asks) != 1 {
		t.Errorf("%d refreshes of a short-lived token", len(r.asks))
	}
	r = newRig(t, 0)
	r.lifetime = -time.Minute
	for range maxRefreshes {
		r.token()
	}
	_, err := r.Serve(Ask{})
	wantError(t, err, "more than 12 refreshes", false)
}

func TestKeeperOutlastsAnOutage(t *testing.T) {
	r := newRig(t, 10*time.Second)
	r.err = fault.New("answered 503", "wait")
	if got := r.token(); got != "real-0" || r.Failure() != nil {
		t.Errorf("a token that still lasts: %q, %v", got, r.Failure())
	}
	r.AgentHasSecret = true
	for i := range 600 {
		r.now = r.now.Add(time.Second)
		_, _ = r.Serve(Ask{ByAgent: true, ClientSecret: fmt.Sprint(i)})
	}
	wantError(t, r.Failure(), "answered 503", false)
	if len(r.asks) != 14 {
		t.Errorf("%d requests in ten minutes", len(r.asks))
	}
	r.err, r.now = nil, r.now.Add(longestPause)
	must(r.Serve(Ask{ByAgent: true, ClientSecret: "right"}))
	if got := r.token(); got != "real-15" || r.Failure() != nil || r.asks[14].ClientSecret != "right" {
		t.Errorf("afterwards: %q, %v", got, r.Failure())
	}
}

func TestKeeperSendsARefusedTokenOnce(t *testing.T) {
	r := newRig(t, 0)
	r.err = lasting{fault.New("invalid_grant", "log in")}
	for range 3 {
		_, err := r.Serve(Ask{})
		wantError(t, err, "cannot refresh the login", true)
		r.now = r.now.Add(time.Hour)
	}
	r.save(9, time.Hour)
	if got := r.token(); got != "real-9" || len(r.asks) != 1 || r.Failure() != nil {
		t.Errorf("after a new login: %q, %d requests, %v", got, len(r.asks), r.Failure())
	}
}
