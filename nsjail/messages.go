package nsjail

import (
	"errors"
	"syscall"
	"time"

	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/internal/report"
	"github.com/cordon/cordon/internal/sandbox/pid1"
	"github.com/cordon/cordon/internal/scrub"
	"github.com/cordon/cordon/internal/wire"
	"github.com/cordon/cordon/profiles"
)

// The exchange with a session's supervisor, on a connection for each errand:
//
//	caller                              supervisor
//	greeting + the lock file    ──▶
//	                            ◀──     welcome
//	call                        ──▶
//	                            ◀──     reply + descriptors, last or not
//
// A command is callTerminal if it wants one, callRun, and then any number of
// callSignal while the replies tell of stops, of quarantined files and of its end. callAdopt may follow.

const (
	// protocol is the version of these messages.
	protocol = 2
	// charterVersion is that of the charter, which a session also stores.
	charterVersion = 1
)

type greeting struct{ version int }

func (g *greeting) Fields(c *wire.Codec) { wire.Number(c, &g.version) }

// charter is how a session was started.
type charter struct {
	version int
	// Options hold nothing that belongs to one command. dir is the starter's folder.
	Options
	dir   string
	stage Staging
	// private sessions end with their starter; transient ones hold one job.
	private, transient bool
	// dormant is set, to the folder of the callers who are to wake it, once it has stopped for being idle.
	dormant string
}

func (m *charter) Fields(c *wire.Codec) {
	wire.Number(c, &m.version)
	if m.version != charterVersion {
		return
	}
	wire.Bytes(c, &m.Profile)
	wire.Bytes(c, &m.Workspace)
	wire.Bool(c, &m.NoProject)
	wire.List(c, &m.Flags, report.FlagFields)
	wire.Bytes(c, &m.dir)
	wire.Number(c, &m.stage)
	wire.Bool(c, &m.private)
	wire.Bool(c, &m.transient)
	wire.Bytes(c, &m.dormant)
}

// welcome is what a supervisor tells every caller. The first two fields are the same in every version.
type welcome struct {
	version, pid int
	charter
	workspace, home string
	// policy is as the session began, and widened as it is with grants.
	policy, widened []string
	grants          []profiles.Flag
	approved        []string
	secrets         []scrub.Secret
	started, used   int64
	commands        int
	jobs            []Job
}

func (m *welcome) Fields(c *wire.Codec) {
	wire.Number(c, &m.version)
	wire.Number(c, &m.pid)
	if m.version != protocol {
		c.Skip()
		return
	}
	m.charter.Fields(c)
	wire.Bytes(c, &m.workspace)
	wire.Bytes(c, &m.home)
	wire.List(c, &m.policy, wire.Bytes)
	wire.List(c, &m.widened, wire.Bytes)
	wire.List(c, &m.grants, report.FlagFields)
	wire.List(c, &m.approved, wire.Bytes)
	wire.List(c, &m.secrets, secretFields)
	wire.Signed(c, &m.started)
	wire.Signed(c, &m.used)
	wire.Number(c, &m.commands)
	wire.List(c, &m.jobs, jobFields)
}

func secretFields(c *wire.Codec, s *scrub.Secret) {
	wire.Bytes(c, &s.Name)
	wire.Bytes(c, &s.Value)
}

func jobFields(c *wire.Codec, j *Job) {
	wire.Bytes(c, &j.ID)
	wire.Bytes(c, &j.Command)
	started := j.Started.UnixNano()
	wire.Signed(c, &started)
	j.Started = time.Unix(0, started)
	wire.Bool(c, &j.Running)
	wire.Number(c, &j.ExitCode)
}

// errand is what a call asks for.
type errand uint8

const (
	// callTerminal has the order too, which may end a turn and so the sandbox.
	callTerminal errand = iota
	// callRun comes with the three streams, unless it detaches, and then the order's Descriptors.
	callRun
	callSignal
	// callAdopt comes with the pipes to which what a command has left may still write.
	callAdopt
	callOpen
	callWrite
	callAllow
	callRevoke
	callEndTurn
	// callRelease asks for the stage, for diff, apply or undo.
	callRelease
	callStop
	// callTether ends the session when the connection ends.
	callTether
	callJobLogs
	callJobWait
	callJobStop
	callJudgeWrite
	// callScrub has the secrets of its order scrubbed from now on. No command gets them.
	callScrub
)

type call struct {
	errand errand
	order  order
	verb   pid1.Verb
	signal syscall.Signal
	// name is a file's, or a job's.
	name   string
	data   []byte
	flags  []profiles.Flag
	offset int64
	follow bool
}

func (m *call) Fields(c *wire.Codec) {
	wire.Number(c, &m.errand)
	m.order.fields(c)
	wire.Number(c, &m.verb)
	wire.Number(c, &m.signal)
	wire.String(c, &m.name)
	wire.Bytes(c, &m.data)
	wire.List(c, &m.flags, report.FlagFields)
	wire.Signed(c, &m.offset)
	wire.Bool(c, &m.follow)
}

func (o *order) fields(c *wire.Codec) {
	wire.List(c, &o.Args, wire.String)
	wire.String(c, &o.From)
	wire.String(c, &o.Dir)
	wire.List(c, &o.Env, wire.String)
	wire.List(c, &o.EnvRules, func(c *wire.Codec, r *profiles.EnvRule) {
		wire.String(c, (*string)(&r.Kind))
		wire.String(c, &r.Name)
		wire.String(c, &r.Value)
		wire.Number(c, &r.Origin.Layer)
		wire.String(c, &r.Origin.Source)
	})
	wire.List(c, &o.Locators, wire.String)
	wire.List(c, &o.Secrets, secretFields)
	wire.List(c, &o.Descriptors, wire.Number)
	wire.Number(c, &o.Terminals)
	wire.Number(c, &o.Umask)
	wire.Number(c, &o.Ignored)
	wire.Signed(c, &o.Timeout)
	wire.Number(c, &o.Observe)
	wire.Bytes(c, &o.Turn)
	wire.List(c, &o.Approved, wire.Bytes)
	wire.Bool(c, &o.Detach)
}

// reply answers a call. If more is set, others follow: it brings notes or a piece of a log, or else tells of a stop.
type reply struct {
	more   bool
	result Result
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
	wire.Bytes(c, &r.Job)
	wire.List(c, &r.errs, errorFields)
	wire.List(c, &r.notes, errorFields)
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
	if *err != nil {
		e.text, fix = (*err).Error(), fault.Fix(*err)
		e.errno, _ = errors.AsType[syscall.Errno](*err)
	}
	wire.Bytes(c, &e.text)
	wire.Number(c, &e.errno)
	wire.Bytes(c, &fix)
	if *err == nil {
		*err = fault.WithFix(e, fix)
	}
}
