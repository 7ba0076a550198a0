package nsjail

import (
	"context"
	"errors"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/internal/session"
	"github.com/cordon/cordon/internal/store/state"
	"github.com/cordon/cordon/profiles"
)

// Session is a sandbox that lasts. Its commands share its temporary folders,
// localhost, limits and policy. It has a supervisor process of its own, and is
// safe for concurrent use.
type Session struct {
	// Warn, if set, hears of what the user should know though a method succeeded.
	Warn func(error)

	name  string
	brief bool
	// own is set for a session that ends with this process. options are its commands'.
	own     *charter
	options Options
	mu      sync.Mutex
	tether  *link
	stopped bool
}

// NamedSession returns the user's session of that name, which need not run: its
// first command starts it. It stops when it has been idle for the profile's limits.idle.
func NamedSession(name string) *Session { return &Session{name: name} }

// StartSession starts a session that lasts until Stop, or until this process ends.
// If it crashes, its next use starts it again.
func StartSession(options Options, stage Staging) (*Session, error) {
	own, err := options.charter(stage)
	if err != nil {
		return nil, err
	}
	own.private = true
	s := &Session{name: randomName("own-"), own: &own, options: own.Options}
	s.options.Flags = slices.Concat(own.Flags, slices.DeleteFunc(slices.Clone(options.Flags), func(f profiles.Flag) bool { return !ofOneCommand(f) }))
	if err := preflight(); err != nil {
		return nil, err
	}
	l, err := s.connect()
	if err != nil {
		return nil, err
	}
	s.tether.notes = l.notes // for the first command
	l.close()
	return s, nil
}

func randomName(prefix string) string {
	const length, least = 6, 36 * 36 * 36 * 36 * 36
	return prefix + strconv.FormatUint(least+rand.Uint64N(35*least), 36)[:length]
}

// connect reaches the session, and starts it only if it is this process's own.
func (s *Session) connect() (*link, error) {
	if s.own == nil {
		return dial{name: s.name, brief: s.brief}.connect()
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.stopped {
		return nil, errors.New("the session has been stopped")
	}
	found := func(*charter) (charter, error) { return *s.own, nil }
	l, err := dial{name: s.name, found: found}.connect()
	if err != nil || s.tether != nil && s.tether.pid == l.pid {
		if err == nil {
			l.notes, s.tether.notes = s.tether.notes, nil
		}
		return l, err
	}
	if s.tether != nil {
		s.tether.close()
	}
	s.tether = l
	if l.conn.Send(&call{errand: callTether}) != nil {
		return nil, l.lost(os.ErrClosed)
	}
	second, err := dial{name: s.name}.connect()
	if err == nil {
		second.notes, l.notes = l.notes, nil
	}
	return second, err
}

// Name returns the name by which cordon session and cordon run --session know it.
func (s *Session) Name() string { return s.name }

// Command is the package's Command, in this session.
func (s *Session) Command(ctx context.Context, name string, args ...string) *Cmd {
	cmd := Command(ctx, name, args...)
	cmd.Session, cmd.Options, cmd.Warn = s, s.options, s.Warn
	cmd.Flags = slices.Clone(cmd.Flags)
	return cmd
}

// send runs one errand that has one reply.
func (s *Session) send(c *call) (Result, []int, error) {
	l, err := s.connect()
	if err != nil {
		return Result{}, nil, err
	}
	defer l.close()
	r, fds, err := l.ask(c)
	warn(s.Warn, append(l.notes, r.result.notes...)...)
	return r.result, fds, errors.Join(err, r.result.err())
}

// Allow widens the policy for the rest of the session. A host is added at once.
// Anything else rebuilds the sandbox, temporary files kept, and is refused while a command or a job runs.
func (s *Session) Allow(flags ...profiles.Flag) error {
	_, _, err := s.send(&call{errand: callAllow, flags: flags})
	return err
}

// Revoke takes back what Allow gave. Connections that are open stay so. Where
// Allow would be refused, the session runs no new command until it has been rebuilt.
func (s *Session) Revoke(flags ...profiles.Flag) error {
	_, _, err := s.send(&call{errand: callRevoke, flags: flags})
	return err
}

// EndTurn begins a new turn, for undo and for commands.perTurn. In a staged session it is refused while a job runs.
func (s *Session) EndTurn() error {
	_, _, err := s.send(&call{errand: callEndTurn})
	return err
}

// Stop ends the session and all that runs in it, and returns when it has cleaned up.
func (s *Session) Stop() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.stopped = s.own != nil
	if s.tether != nil {
		defer s.tether.close()
		s.tether = nil
	}
	l, err := dial{name: s.name, forget: true}.connect()
	if errors.Is(err, errCrashed) || s.own != nil && errors.Is(err, session.ErrAbsent) {
		notes := flatten(err)
		warn(s.Warn, notes[:len(notes)-1]...)
		return nil
	} else if err != nil {
		return err
	}
	defer l.close()
	r, _, err := l.ask(&call{errand: callStop})
	warn(s.Warn, r.result.notes...)
	return errors.Join(err, r.result.err())
}

// Open opens a file or folder for reading, as the session's commands see it. Unless the profile's
// filesystem.fileTools says otherwise, it must lie in a granted folder. A relative name starts at the workspace.
func (s *Session) Open(name string) (*os.File, error) {
	_, fds, err := s.send(&call{errand: callOpen, name: name})
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(fds[0]), name), nil
}

// maxWritten is the most that WriteFile takes.
const maxWritten = 16 << 20

// WriteFile makes data, of up to 16 MiB, the contents of a file that is found as for Open. It makes missing folders.
func (s *Session) WriteFile(name string, data []byte) error {
	if len(data) > maxWritten {
		return fault.New("cannot write "+name+": that is more than 16 MiB", "write it with a command")
	}
	_, _, err := s.send(&call{errand: callWrite, name: name, data: data})
	return err
}

// SessionInfo describes a session.
type SessionInfo struct {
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
func (s *Session) Info() (SessionInfo, error) {
	l, err := s.connect()
	if err != nil {
		return SessionInfo{}, err
	}
	l.close()
	warn(s.Warn, l.notes...)
	return SessionInfo{
		Name: s.name, Pid: l.pid, Workspace: l.workspace, Staging: l.stage.name(), Started: time.Unix(0, l.started), LastUsed: time.Unix(0, l.used),
		Commands: l.commands, Policy: l.widened, Jobs: append([]Job{}, l.jobs...),
	}, nil
}

// Sessions lists the user's sessions. If some cannot be asked, it returns the others with the error.
func Sessions() (list []SessionInfo, failures error) {
	store, err := state.Open(state.Path(home()))
	if err != nil {
		return nil, err
	}
	defer store.Close()
	for _, name := range session.Names(store) {
		switch info, err := (&Session{name: name, brief: true}).Info(); {
		case err == nil:
			list = append(list, info)
		case errors.Is(err, errCrashed):
			list = append(list, SessionInfo{Name: name, Crashed: true, Policy: []string{}, Jobs: []Job{}})
		case !errors.Is(err, session.ErrAbsent):
			failures = errors.Join(failures, err)
		}
	}
	return list, failures
}
