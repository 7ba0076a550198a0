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

// Handle is a sandbox that lasts. Its commands share its temporary folders,
// localhost, limits and policy. It has a supervisor process of its own, and is
// safe for concurrent use.
type Handle struct {
	// Warn, if set, hears of what the user should know though a method succeeded.
	Warn func(error)

	name  string
	brief bool
	// own is set for a session that ends with this process. options are its commands'.
	own       *config
	options   options.Options
	mu        sync.Mutex
	ownerConn *Client
	stopped   bool
}

// Named returns the user's session of that name, which need not run: its
// first command starts it. It stops when it has been idle for the profile's limits.idle.
func Named(name string) *Handle { return &Handle{name: name} }

// Start starts a session that lasts until Stop, or until this process ends.
// If it crashes, its next use starts it again.
func Start(opts options.Options, stage supervisor.Staging) (*Handle, error) {
	own, err := newConfig(opts, stage)
	if err != nil {
		return nil, err
	}
	own.private = true
	s := &Handle{name: randomName("own-"), own: &own, options: own.Options}
	s.options.Flags = slices.Concat(own.Flags, slices.DeleteFunc(slices.Clone(opts.Flags), func(f profiles.Flag) bool { return !options.IsPerCommand(f) }))
	if err := supervisor.Preflight(); err != nil {
		return nil, err
	}
	client, err := s.connect()
	if err != nil {
		return nil, err
	}
	s.ownerConn.notes = client.notes // for the first command
	client.close()
	return s, nil
}

func randomName(prefix string) string {
	const length, least = 6, 36 * 36 * 36 * 36 * 36
	return prefix + strconv.FormatUint(least+rand.Uint64N(35*least), 36)[:length]
}

// connect reaches the session, and starts it only if it is this process's own.
func (s *Handle) connect() (*Client, error) {
	if s.own == nil {
		return dialer{name: s.name, brief: s.brief}.connect()
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.stopped {
		return nil, fault.WithKind(errors.New("the session has been stopped"), fault.NoSession)
	}
	found := func(*config) (config, error) { return *s.own, nil }
	client, err := dialer{name: s.name, configure: found}.connect()
	if err != nil || s.ownerConn != nil && s.ownerConn.pid == client.pid {
		if err == nil {
			client.notes, s.ownerConn.notes = s.ownerConn.notes, nil
		}
		return client, err
	}
	if s.ownerConn != nil {
		s.ownerConn.close()
	}
	s.ownerConn = client
	if client.conn.Send(&call{method: methodStopOnClose}) != nil {
		return nil, client.explainLost(os.ErrClosed)
	}
	second, err := dialer{name: s.name}.connect()
	if err == nil {
		second.notes, client.notes = client.notes, nil
	}
	return second, err
}

// Name returns the name by which cordon session and cordon run --session know it.
func (s *Handle) Name() string { return s.name }

// Options returns those that its commands start from.
func (s *Handle) Options() options.Options {
	opts := s.options
	opts.Flags = slices.Clone(opts.Flags)
	return opts
}

// call makes a call that has one reply.
func (s *Handle) call(c *call) (supervisor.Result, []int, error) {
	client, err := s.connect()
	if err != nil {
		return supervisor.Result{}, nil, err
	}
	defer client.close()
	r, fds, err := client.ask(c)
	fault.Tell(s.Warn, append(client.notes, r.result.Notes...)...)
	return r.result, fds, errors.Join(err, r.result.Err())
}

// Allow widens the policy for the rest of the session. A host is added at once.
// Anything else rebuilds the sandbox, temporary files kept, and is refused while a command or a job runs.
func (s *Handle) Allow(flags ...profiles.Flag) error {
	_, _, err := s.call(&call{method: methodAllow, flags: flags})
	return err
}

// Revoke takes back what Allow gave. Connections that are open stay so. Where
// Allow would be refused, the session runs no new command until it has been rebuilt.
func (s *Handle) Revoke(flags ...profiles.Flag) error {
	_, _, err := s.call(&call{method: methodRevoke, flags: flags})
	return err
}

// EndTurn begins a new turn, for undo and for commands.perTurn. In a staged session it is refused while a job runs.
func (s *Handle) EndTurn() error {
	_, _, err := s.call(&call{method: methodEndTurn})
	return err
}

// Stop ends the session and all that runs in it, and returns when it has cleaned up.
func (s *Handle) Stop() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.stopped = s.own != nil
	if s.ownerConn != nil {
		defer s.ownerConn.close()
		s.ownerConn = nil
	}
	client, err := dialer{name: s.name, forget: true}.connect()
	if errors.Is(err, errCrashed) || s.own != nil && errors.Is(err, errAbsent) {
		notes := fault.Flatten(err)
		fault.Tell(s.Warn, notes[:len(notes)-1]...)
		return nil
	} else if err != nil {
		return err
	}
	defer client.close()
	r, _, err := client.ask(&call{method: methodStop})
	fault.Tell(s.Warn, r.result.Notes...)
	return errors.Join(err, r.result.Err())
}

// Info describes a session.
type Info struct {
	Name string `json:"name"`
	// Crashed says that its supervisor died. Then only the Name is known.
	Crashed   bool   `json:"crashed"`
	Pid       int    `json:"pid"`
	Workspace string `json:"workspace"`
	// Staging is "direct", "stage" or "undoable".
	Staging  string    `json:"staging"`
	Started  time.Time `json:"started"`
	LastUsed time.Time `json:"lastUsed"`
	// Commands counts those that it has run.
	Commands int `json:"commands"`
	// Policy is as for profiles.Profile.Policy, with what Allow has added.
	Policy []string `json:"policy"`
	Jobs   []Job    `json:"jobs"`
}

// Info describes the session, which must be running.
func (s *Handle) Info() (Info, error) {
	client, err := s.connect()
	if err != nil {
		return Info{}, err
	}
	client.close()
	fault.Tell(s.Warn, client.notes...)
	return Info{
		Name: s.name, Pid: client.pid, Workspace: client.workspace, Staging: client.stage.Name(), Started: time.Unix(0, client.started), LastUsed: time.Unix(0, client.used),
		Commands: client.commands, Policy: client.widened, Jobs: append([]Job{}, client.jobs...),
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
			list = append(list, Info{Name: name, Crashed: true, Policy: []string{}, Jobs: []Job{}})
		case !errors.Is(err, errAbsent):
			failures = errors.Join(failures, err)
		}
	}
	return list, failures
}
