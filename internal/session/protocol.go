package session

import (
	"errors"
	"syscall"
	"time"

	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/internal/report"
	"github.com/cordon/cordon/internal/sandbox/protocol"
	"github.com/cordon/cordon/internal/scrub"
	"github.com/cordon/cordon/internal/supervisor"
	"github.com/cordon/cordon/internal/wire"
	"github.com/cordon/cordon/profiles"
)

// The exchange with a session's supervisor, on a connection for each call:
//
//	client                              supervisor
//	hello + the lock file       ──▶
//	                            ◀──     hello reply
//	call                        ──▶
//	                            ◀──     reply + descriptors, last or not
//
// A command is methodExpect, methodTerminal if it wants one, methodRun, and then any number of
// methodSignal while the replies tell of stops, of quarantined files and of its end. methodAdoptPipes may follow.

const (
	// protocolVersion is the version of these messages.
	protocolVersion = 5
	// configVersion is that of the config, which a session also stores.
	configVersion = 1
)

type hello struct{ version int }

func (g *hello) Fields(c *wire.Codec) { wire.Number(c, &g.version) }

// helloReply is what a supervisor tells every caller. The first two fields are the same in every version.
type helloReply struct {
	version, pid int
	config
	workspace, home string
	// policy is as the session began, and widened as it is with grants.
	policy, widened []string
	grants          []profiles.Flag
	approved        []string
	secrets         []scrub.Secret
	started, used   int64
	commands        int
	jobs            []Job
	ports           []profiles.Port
}

func (m *helloReply) Fields(c *wire.Codec) {
	wire.Number(c, &m.version)
	wire.Number(c, &m.pid)
	if m.version != protocolVersion {
		c.Skip()
		return
	}
	m.config.Fields(c)
	wire.Bytes(c, &m.workspace)
	wire.Bytes(c, &m.home)
	wire.List(c, &m.policy, wire.Bytes)
	wire.List(c, &m.widened, wire.Bytes)
	wire.List(c, &m.grants, report.FlagFields)
	wire.List(c, &m.approved, wire.Bytes)
	wire.List(c, &m.secrets, supervisor.SecretFields)
	wire.Signed(c, &m.started)
	wire.Signed(c, &m.used)
	wire.Number(c, &m.commands)
	wire.List(c, &m.jobs, jobFields)
	wire.List(c, &m.ports, report.PortFields)
}

func jobFields(c *wire.Codec, j *Job) {
	wire.Bytes(c, &j.ID)
	wire.Bytes(c, &j.Command)
	started := j.Started.UnixNano()
	wire.Signed(c, &started)
	j.Started = time.Unix(0, started)
	wire.Bool(c, &j.Running)
	wire.Number(c, &j.ExitCode)
	wire.List(c, &j.Ports, report.PortFields)
}

// method is what a call asks for.
type method uint8

const (
	// methodTerminal has the RunRequest too, which may end a turn and so the sandbox.
	methodTerminal method = iota
	// methodRun comes with the three streams, unless it detaches, and then the request's Descriptors.
	methodRun
	methodSignal
	// methodAdoptPipes comes with the pipes to which what a command has left may still write.
	methodAdoptPipes
	methodOpen
	methodWrite
	methodAllow
	methodRevoke
	methodEndTurn
	// methodReleaseStage asks for the stage, for diff, apply or undo.
	methodReleaseStage
	methodStop
	// methodStopOnClose ends the session when the connection ends.
	methodStopOnClose
	methodJobLogs
	methodJobWait
	methodJobStop
	methodJudgeWrite
	// methodScrub has the secrets of its RunRequest scrubbed from now on. No command gets them.
	methodScrub
	// methodPorts comes before a command, like methodTerminal, and asks for the ports of the sandbox that will run it.
	methodPorts
	// methodCopy is one step of a copy, which its verb names: Open, Mkdir with the mode in offset, Symlink with
	// the target in data, Create for a draft, or Rename to give that its name. methodEndCopy follows the last.
	methodCopy
	methodEndCopy
	// methodExpect says that a command is about to come. It has no reply.
	methodExpect
)

type call struct {
	method method
	run    supervisor.RunRequest
	verb   protocol.Verb
	signal syscall.Signal
	// name is a file's, or a job's.
	name   string
	data   []byte
	flags  []profiles.Flag
	offset int64
	follow bool
}

func (m *call) Fields(c *wire.Codec) {
	wire.Number(c, &m.method)
	m.run.Fields(c)
	wire.Number(c, &m.verb)
	wire.Number(c, &m.signal)
	wire.String(c, &m.name)
	wire.Bytes(c, &m.data)
	wire.List(c, &m.flags, report.FlagFields)
	wire.Signed(c, &m.offset)
	wire.Bool(c, &m.follow)
}

// reply answers a call. If more is set, others follow: it brings notes or a piece of a log, or else tells of a stop.
type reply struct {
	more   bool
	result supervisor.Result
	data   []byte
	offset int64
}

func (m *reply) Fields(c *wire.Codec) {
	wire.Bool(c, &m.more)
	wire.Bytes(c, &m.data)
	wire.Signed(c, &m.offset)
	r := &m.result
	wire.Number(c, &r.ExitCode)
	wire.Number(c, &r.Signal)
	wire.Bool(c, &r.TimedOut)
	wire.Bytes(c, &r.KilledBy)
	wire.Signed(c, &r.Duration)
	wire.List(c, &r.Denials, report.DenialFields)
	report.EnforcedFields(c, &r.Enforced)
	wire.Signed(c, &r.Usage.CPUMs)
	wire.Signed(c, &r.Usage.PeakMemoryBytes)
	wire.List(c, &r.Changes, report.ChangeFields)
	wire.Bool(c, &r.ChangesTruncated)
	wire.List(c, &r.Connections, report.ConnectionFields)
	wire.List(c, &r.Ports, report.PortFields)
	wire.Bytes(c, &r.Job)
	wire.List(c, &r.Errors, errorFields)
	wire.List(c, &r.Notes, errorFields)
}

// remoteError is an error from another process, of which errors.Is can still ask the errno.
type remoteError struct {
	text  string
	errno syscall.Errno
}

func (e remoteError) Error() string { return e.text }

func (e remoteError) Unwrap() error { return e.errno }

func errorFields(c *wire.Codec, err *error) {
	var e remoteError
	var fix string
	var kind fault.Kind
	if *err != nil {
		e.text, fix, kind = (*err).Error(), fault.Fix(*err), fault.KindOf(*err)
		e.errno, _ = errors.AsType[syscall.Errno](*err)
	}
	wire.Bytes(c, &e.text)
	wire.Number(c, &e.errno)
	wire.Number(c, &kind)
	wire.Bytes(c, &fix)
	if *err == nil {
		*err = fault.WithKind(fault.WithFix(e, fix), kind)
	}
}
