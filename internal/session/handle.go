package session

import (
	"errors"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/internal/options"
	"github.com/cordon/cordon/internal/supervisor"
	"github.com/cordon/cordon/profiles"
)

// Handle names a session, and connects to it for each call. It is safe for concurrent use.
// nsjail.Session wraps it, and says what each method promises.
type Handle struct {
	// Warn, if set, hears of what the user should know though a method succeeded.
	Warn func(error)

	name  string
	brief bool
	// own is set for a session that ends with this process. options are its commands'.
	own     *config
	options options.Options
	// mu guards the rest. The session stops when ownerConn closes.
	mu        sync.Mutex
	ownerConn *Client
	stopped   bool
}

// Named returns the user's session of that name, which need not run.
func Named(name string) *Handle { return &Handle{name: name} }

// Start starts a session that lasts until Stop, or until this process ends.
// If it crashes, its next use starts it again.
func Start(opts options.Options, stage supervisor.Staging) (*Handle, error) {
	own, err := newConfig(opts, stage)
	if err != nil {
		return nil, err
	}
	own.private = true
	h := &Handle{name: randomName("own-"), own: &own, options: own.Options}
	perCommand := slices.DeleteFunc(slices.Clone(opts.Flags), func(f profiles.Flag) bool { return !options.IsPerCommand(f) })
	h.options.Flags = slices.Concat(own.Flags, perCommand)
	if err := supervisor.Preflight(); err != nil {
		return nil, err
	}
	client, err := h.connect()
	if err != nil {
		return nil, err
	}
	h.ownerConn.notes = client.notes // for the first command
	client.close()
	return h, nil
}

func randomName(prefix string) string {
	const length, least = 6, 36 * 36 * 36 * 36 * 36
	return prefix + strconv.FormatUint(least+rand.Uint64N(35*least), 36)[:length]
}

// connect reaches the session, and starts it only if it is this process's own.
func (h *Handle) connect() (*Client, error) {
	if h.own == nil {
		return dialer{name: h.name, brief: h.brief}.connect()
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.stopped {
		return nil, fault.WithKind(errors.New("the session has been stopped"), fault.NoSession)
	}
	configure := func(*config) (config, error) { return *h.own, nil }
	client, err := dialer{name: h.name, configure: configure}.connect()
	if err != nil || h.ownerConn != nil && h.ownerConn.pid == client.pid {
		if err == nil {
			client.notes, h.ownerConn.notes = h.ownerConn.notes, nil
		}
		return client, err
	}
	if h.ownerConn != nil {
		h.ownerConn.close()
	}
	h.ownerConn = client
	if client.conn.Send(&call{method: methodStopOnClose}) != nil {
		return nil, client.explainLost(os.ErrClosed)
	}
	second, err := dialer{name: h.name}.connect()
	if err == nil {
		second.notes, client.notes = client.notes, nil
	}
	return second, err
}

// Name returns the name by which cordon session and cordon run --session know it.
func (h *Handle) Name() string { return h.name }

// Options returns those that its commands start from.
func (h *Handle) Options() options.Options {
	opts := h.options
	opts.Flags = slices.Clone(opts.Flags)
	return opts
}

// call makes a call that has one reply.
func (h *Handle) call(c *call) (supervisor.Result, []int, error) {
	client, err := h.connect()
	if err != nil {
		return supervisor.Result{}, nil, err
	}
	defer client.close()
	r, fds, err := client.ask(c)
	fault.Tell(h.Warn, append(client.notes, r.result.Notes...)...)
	return r.result, fds, errors.Join(err, r.result.Err())
}

// Allow adds flags to the last layer of the session's profile.
func (h *Handle) Allow(flags ...profiles.Flag) error {
	_, _, err := h.call(&call{method: methodAllow, flags: flags})
	return err
}

// Revoke takes them out again.
func (h *Handle) Revoke(flags ...profiles.Flag) error {
	_, _, err := h.call(&call{method: methodRevoke, flags: flags})
	return err
}

// EndTurn begins a new turn, for undo and for commands.perTurn. In a staged session it is refused while a job runs.
func (h *Handle) EndTurn() error {
	_, _, err := h.call(&call{method: methodEndTurn})
	return err
}

// Stop ends the session and all that runs in it, and returns when it has cleaned up.
func (h *Handle) Stop() error {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.stopped = h.own != nil
	if h.ownerConn != nil {
		defer h.ownerConn.close()
		h.ownerConn = nil
	}
	client, err := dialer{name: h.name, forget: true}.connect()
	if errors.Is(err, errCrashed) || h.own != nil && errors.Is(err, errAbsent) {
		notes := fault.Flatten(err)
		fault.Tell(h.Warn, notes[:len(notes)-1]...)
		return nil
	} else if err != nil {
		return err
	}
	defer client.close()
	r, _, err := client.ask(&call{method: methodStop})
	fault.Tell(h.Warn, r.result.Notes...)
	return errors.Join(err, r.result.Err())
}

// Info describes a session. The fields are those of nsjail.SessionInfo.
type Info struct {
	Name               string
	Crashed            bool
	Pid, Commands      int
	Workspace, Staging string
	Started, LastUsed  time.Time
	Policy             []string
	Jobs               []Job
	Ports              []profiles.Port
}

// Info describes the session, which must be running.
func (h *Handle) Info() (Info, error) {
	client, err := h.connect()
	if err != nil {
		return Info{}, err
	}
	client.close()
	fault.Tell(h.Warn, client.notes...)
	return Info{
		Name: h.name, Pid: client.pid, Workspace: client.workspace, Staging: client.stage.Name(),
		Started: time.Unix(0, client.started), LastUsed: time.Unix(0, client.used),
		Commands: client.commands, Policy: client.widened, Jobs: append([]Job{}, client.jobs...),
		Ports: append([]profiles.Port{}, client.ports...),
	}, nil
}

// List lists the user's sessions. If some cannot be asked, it returns the others with the error.
func List() (list []Info, failures error) {
	store, err := options.OpenState()
	if err != nil {
		return nil, err
	}
	defer store.Close()
	for _, name := range names(store) {
		switch info, err := (&Handle{name: name, brief: true}).Info(); {
		case err == nil:
			list = append(list, info)
		case errors.Is(err, errCrashed):
			list = append(list, Info{Name: name, Crashed: true, Policy: []string{}, Jobs: []Job{}, Ports: []profiles.Port{}})
		case !errors.Is(err, errAbsent):
			failures = errors.Join(failures, err)
		}
	}
	return list, failures
}
