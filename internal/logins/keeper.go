package logins

import (
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/internal/wire"
)

const (
	// requestMargin is how long a token must still last to be sent. agentMargin is the same for an agent that asks for
	// a refresh. It is above the agents' own five minutes, or they would ask again at once.
	requestMargin, agentMargin = 30 * time.Second, 10 * time.Minute
	// A sandbox may get maxRefreshes in an hour. A command can make a server answer 401, so that cause has fewer.
	maxRefreshes, maxAfterRejection = 12, 3
	// The pause after a failure doubles with each one in a row that has reached the server.
	firstPause, longestPause = time.Second, time.Minute
)

// Ask is a sandbox's need for the login's tokens. Nothing in it is trusted.
type Ask struct {
	// ByAgent is set for the agent's own refresh request, and ClientSecret is then what that had.
	ByAgent      bool
	ClientSecret string
	// Stale is the access token that a server last answered with 401. For Renew it is the one to be replaced.
	Stale string
}

// Fields implements wire.Message.
func (a *Ask) Fields(c *wire.Codec) {
	wire.Bool(c, &a.ByAgent)
	wire.Bytes(c, &a.ClientSecret)
	wire.Bytes(c, &a.Stale)
}

// Keeper serves one sandbox's use of one login. It is safe for concurrent use.
type Keeper struct {
	Login
	// Refresher has Renew run, and reports whether that got as far as the server.
	Refresher func(Ask) (sent bool, err error)
	// clock is replaced by tests.
	clock func() time.Time

	mu sync.Mutex
	// renewed has the times of the last hour's refreshes.
	renewed []time.Time
	// newest is the last token that a refresh gave, and lifetime how long it had then.
	newest   string
	lifetime time.Duration
	// failed is the last refresh that failed. It is not repeated at once, or at all if the server has refused it.
	failed attempt
	// failure is for the user, until the file has another access token than failedFor.
	failure   error
	failedFor string
}

// attempt is a refresh that has failed.
type attempt struct {
	refresh, secret string
	at              time.Time
	pause           time.Duration
	// refused says that the server would give the same answer again.
	refused bool
	err     error
}

func (k *Keeper) now() time.Time {
	if k.clock != nil {
		return k.clock()
	}
	return time.Now().Round(0) // the monotonic clock stops while a laptop sleeps
}

// Check returns an error if the login is of no use, as far as its file shows.
func (l *Login) Check() error {
	t, err := l.Read()
	if err == nil && t.refresh == "" && t.expiresWithin(0, time.Now()) {
		return l.expired()
	}
	return err
}

func (l *Login) expired() error {
	return lasting{fault.New("the login in "+l.File+" has expired, and has no refresh token", l.Fix())}
}

// Serve returns the current access token, or for the agent's refresh request, a response with stand-ins.
// It reads the host's file each time, so that another's refresh, a new login and a logout all count at once.
func (k *Keeper) Serve(ask Ask) ([]byte, error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	t, err := k.Read()
	if err == nil {
		t, err = k.freshen(t, ask)
	}
	if err != nil || t.Access != k.failedFor {
		k.failure, k.failedFor = err, t.Access
	}
	switch {
	case err != nil:
		return nil, err
	case ask.ByAgent:
		return k.answer(t, k.now()), nil
	}
	return []byte(t.Access), nil
}

// Failure returns why the login has stopped working, or nil.
func (k *Keeper) Failure() error {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.failure
}

func (k *Keeper) freshen(t Tokens, ask Ask) (Tokens, error) {
	now, margin := k.now(), requestMargin
	if ask.ByAgent {
		margin = agentMargin
	}
	if t.Access == k.newest {
		margin = min(margin, k.lifetime/2)
	}
	k.renewed = slices.DeleteFunc(k.renewed, func(at time.Time) bool { return now.Sub(at) >= time.Hour })
	rejected := ask.ByAgent && ask.Stale == t.Access && len(k.renewed) < maxAfterRejection
	if !rejected && !t.expiresWithin(margin, now) {
		return t, nil
	}
	if !k.AgentHasSecret {
		ask.ClientSecret = ""
	}
	err := k.refresh(t, ask.ClientSecret, now)
	if err != nil && !rejected && !t.expiresWithin(0, k.now()) {
		return t, nil // it will do for now
	} else if err != nil {
		return t, err
	}
	t, err = k.Read()
	k.newest, k.lifetime = t.Access, t.expires.Sub(k.now())
	return t, err
}

func (k *Keeper) refresh(t Tokens, secret string, now time.Time) error {
	failed := k.failed
	switch {
	case t.refresh == "":
		return k.expired()
	case k.AgentHasSecret && secret == "":
		if failed.refresh == t.refresh {
			return failed.err
		}
		return fault.New("the login in "+k.File+" has expired, and only the agent's own request can refresh it",
			"start the agent again")
	case failed.refused && failed.refresh == t.refresh && failed.secret == secret, now.Sub(failed.at).Abs() < failed.pause:
		return failed.err
	case len(k.renewed) >= maxRefreshes:
		return fault.New(fmt.Sprintf("the login in %s needs more than %d refreshes in an hour", k.File, maxRefreshes),
			"check this machine's clock, and start the agent again")
	}
	sent, err := k.Refresher(Ask{ClientSecret: secret, Stale: t.Access})
	if err == nil {
		k.failed = attempt{}
		if sent {
			k.renewed = append(k.renewed, now)
		}
		return nil
	}
	k.failed = attempt{
		refresh: t.refresh, secret: secret, at: k.now(), pause: max(failed.pause, firstPause), refused: sent && IsLasting(err),
		err: fmt.Errorf("cannot refresh the login in %s: %w", k.File, err),
	}
	if sent {
		k.failed.pause = min(2*k.failed.pause, longestPause)
	}
	return k.failed.err
}
