package nsjail

import (
	"context"
	"os"
	"time"

	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/internal/options"
	"github.com/cordon/cordon/internal/session"
	"github.com/cordon/cordon/internal/supervisor"
	"github.com/cordon/cordon/profiles"
)

// Session is a sandbox that lasts. Its commands share its temporary folders,
// localhost, limits and policy. It has a supervisor process of its own, and is
// safe for concurrent use.
type Session struct {
	// Warn, if set, hears of what the user should know though a method succeeded.
	Warn func(error)

	handle *session.Handle
}

func newSession(handle *session.Handle) *Session {
	s := &Session{handle: handle}
	handle.Warn = func(note error) { fault.Tell(s.Warn, note) }
	return s
}

// NamedSession returns the user's session of that name, which need not run: its
// first command starts it. It stops when it has been idle for the profile's limits.idle.
func NamedSession(name string) *Session { return newSession(session.Named(name)) }

// StartSession starts a session that lasts until Stop, or until this process ends.
// If it crashes, its next use starts it again.
func StartSession(o Options, stage Staging) (*Session, error) {
	handle, err := session.Start(options.Options(o), supervisor.Staging(stage))
	if err != nil {
		return nil, err
	}
	return newSession(handle), nil
}

// Name returns the name by which cordon session and cordon run --session know it.
func (s *Session) Name() string { return s.handle.Name() }

// Command is the package's Command, in this session.
func (s *Session) Command(ctx context.Context, name string, args ...string) *Cmd {
	cmd := Command(ctx, name, args...)
	cmd.Session, cmd.Options, cmd.Warn = s, Options(s.handle.Options()), s.Warn
	return cmd
}

// Allow widens the policy for the rest of the session. A host or a published port is added at once.
// Anything else rebuilds the sandbox, temporary files kept, and is refused while a command or a job runs.
func (s *Session) Allow(flags ...profiles.Flag) error { return s.handle.Allow(flags...) }

// Revoke takes back what Allow gave. Connections that are open stay so. Where
// Allow would be refused, the session runs no new command until it has been rebuilt.
func (s *Session) Revoke(flags ...profiles.Flag) error { return s.handle.Revoke(flags...) }

// EndTurn begins a new turn, for undo and for commands.perTurn. In a staged session it is refused while a job runs.
func (s *Session) EndTurn() error { return s.handle.EndTurn() }

// Stop ends the session and all that runs in it, and returns when it has cleaned up.
func (s *Session) Stop() error { return s.handle.Stop() }

// Open opens a file or folder for reading, as the session's commands see it. Unless the profile's
// filesystem.fileTools says otherwise, it must lie in a granted folder. A relative name starts at the workspace.
func (s *Session) Open(name string) (*os.File, error) { return s.handle.Open(name) }

// WriteFile makes data the contents of a file that is found as for Open. It makes missing folders.
// Files streams one that is not to be held in memory.
func (s *Session) WriteFile(name string, data []byte) error { return s.handle.WriteFile(name, data) }

// JudgeWrite returns the Question that the approval policy wants answered before a WriteFile, or nil.
// It names the file that name leads to. It returns an error if the sandbox would refuse the write whatever the answer.
func (s *Session) JudgeWrite(name string) (*Question, error) {
	question, err := s.handle.JudgeWrite(name)
	return (*Question)(question), err
}

// Scrubber returns a function that takes secrets out of a text, as they are taken out of a command's
// output: those that the session's commands have had so far, and the stored ones with these names.
// It is for what comes by another way, such as Open and Review.Diff. From now on the session
// takes those out of all output, though it gives them to no command that does not ask.
func (s *Session) Scrubber(names ...string) (func(string) string, error) {
	return s.handle.Scrubber(names...)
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
	// Ports are those that it publishes, with the host's numbers.
	Ports []profiles.Port `json:"ports"`
}

func publicInfo(i session.Info) SessionInfo {
	return SessionInfo{
		Name: i.Name, Crashed: i.Crashed, Pid: i.Pid, Workspace: i.Workspace, Staging: i.Staging, Started: i.Started, LastUsed: i.LastUsed,
		Commands: i.Commands, Policy: i.Policy, Ports: i.Ports,
		Jobs: convertAll(i.Jobs, func(j session.Job) Job { return Job(j) }),
	}
}

// Info describes the session, which must be running.
func (s *Session) Info() (SessionInfo, error) {
	info, err := s.handle.Info()
	return publicInfo(info), err
}

// Sessions lists the user's sessions. If some cannot be asked, it returns the others with the error.
func Sessions() ([]SessionInfo, error) {
	list, err := session.List()
	return convertAll(list, publicInfo), err
}
