// Package observe works out which of a command's system calls the sandbox refused, to tell afterwards. The broker shows
// it the calls. It runs on the host and enforces nothing of its own but the built-in filter, which depends on a
// call's registers alone. A command can therefore keep a denial out of the report, or add one, and gains no access by it.
package observe

import (
	"errors"
	"path"
	"slices"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/audit"
	"github.com/cordon/cordon/internal/fsat"
	"github.com/cordon/cordon/internal/hint"
	"github.com/cordon/cordon/internal/notify"
	"github.com/cordon/cordon/internal/plan"
	"github.com/cordon/cordon/internal/report"
	"github.com/cordon/cordon/internal/sandbox/protocol"
	"github.com/cordon/cordon/internal/workspace/writes"
	"github.com/cordon/cordon/netns"
	"github.com/cordon/cordon/profiles"
	"github.com/cordon/cordon/seccomp"
)

// Level is how much is watched.
type Level uint8

// The levels.
const (
	// Nothing keeps only the few refused writes that Hint needs.
	Nothing Level = iota
	// Writes are changes to files, connections and refused calls.
	Writes
	// Everything adds the opening and executing of files, and probes such as stat.
	Everything
)

// Config is what an Observer is to do.
type Config struct {
	Watch   Level
	Profile *profiles.Profile
	Plan    *plan.Plan
	// Network returns the Plan's with the ports that have been published since.
	Network func() netns.Config
	// Listens, where the sandbox has no network namespace, reports whether it has a server on a port.
	Listens func(port uint16) bool
	// Filter is the built-in one, or empty.
	Filter seccomp.Program
	// Journal is used only above level Nothing. It is the Observer's until StopRecording.
	Journal *report.Journal
	// Log gets each refusal of a path, at every level.
	Log *audit.Log
}

// Observer serves one command. The broker's methods may be called from several threads, and on a nil Observer.
type Observer struct {
	Config
	simulator seccomp.Simulator
	command   *protocol.Command
	// missedCalls is set once a call could not be looked at.
	missedCalls atomic.Bool

	// mu guards the rest.
	mu sync.Mutex
	// live is made when it is first needed, which in most runs is never.
	live      *plan.Live
	root      fsat.Dir
	stopped   bool
	hostPorts map[uint16]string
	hints     hints
	reads     reads
}

// New prepares an Observer.
func New(config Config) (o *Observer, err error) {
	o = &Observer{Config: config, root: -1}
	if config.Watch > Nothing {
		o.live = config.Plan.Live()
		o.simulator, err = config.Filter.Simulator()
	}
	return o, err
}

// Describe gives the command, before it starts.
func (o *Observer) Describe(command *protocol.Command) {
	if o != nil {
		o.command = command
	}
}

// Level returns how much is watched.
func (o *Observer) Level() Level {
	if o == nil {
		return Nothing
	}
	return o.Watch
}

// StopRecording ends the recording, and reports whether it could look at every call.
// Calls are still screened, for the processes that a command has left.
func (o *Observer) StopRecording() (complete bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.stopped = true
	return !o.missedCalls.Load()
}

// record calls look with the lock held, unless the recording has ended or has not begun.
func (o *Observer) record(look func()) {
	if o == nil {
		return
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.stopped || o.root < 0 {
		return
	}
	if o.live == nil {
		o.live = o.Plan.Live()
	}
	o.live.Enter(o.root)
	look()
}

// Enter gives the sandbox's root, without which nothing is recorded.
func (o *Observer) Enter(root fsat.Dir) {
	if o != nil {
		o.mu.Lock()
		defer o.mu.Unlock()
		o.root = root
	}
}

// NoteMissed records that a call could not be looked at.
func (o *Observer) NoteMissed() {
	if o != nil {
		o.missedCalls.Store(true)
	}
}

// NoteSocket records that the command binds a socket to a path.
func (o *Observer) NoteSocket() {
	if o.Level() > Nothing {
		o.mu.Lock()
		defer o.mu.Unlock()
		o.live.NoteSocket()
	}
}

// Screen returns the errno with which the built-in filter refuses a call, or zero.
// Above level Nothing such calls are handed over too, and must then be failed.
func (o *Observer) Screen(call *notify.Call) unix.Errno {
	if o.Level() == Nothing {
		return 0
	}
	errno := o.simulator.Refusal(call.Arch, call.Number, call.Args)
	if errno != 0 && call.Arch == ownArch && call.Number < seccomp.X32Bit {
		o.mu.Lock()
		defer o.mu.Unlock()
		if !o.stopped {
			o.refused(call)
		}
	}
	return errno
}

// readable reports whether a look into the caller succeeded. Most failures are
// the caller's own bad arguments, which the kernel will refuse too.
func (o *Observer) readable(err error) bool {
	if errors.Is(err, unix.EPERM) || errors.Is(err, unix.ENOSYS) {
		o.NoteMissed()
	}
	return err == nil
}

// Attempt records what would refuse an act that is left to the kernel. Its path may be relative to the caller's dir.
func (o *Observer) Attempt(call *notify.Call, dir int32, attempt plan.Attempt) {
	if attempt.Act == plan.Read && o.Level() < Everything {
		return
	}
	o.record(func() {
		var err error
		spelled := attempt.UnsafePath
		if attempt.UnsafePath, err = call.Absolute(dir, spelled); o.readable(err) {
			o.recordAttempt(call, attempt, spelled)
		}
	})
}

// recordAttempt leaves out what would fail outside the sandbox too, for which the plan has no refusal. In a credential
// folder every name has one, so that the report does not tell what the folder holds.
// Paths are judged by this sandbox's plan, so those of a sandbox inside it are taken for its own.
func (o *Observer) recordAttempt(call *notify.Call, attempt plan.Attempt, spelled string) {
	refusal := o.live.Refusal(attempt)
	switch {
	case refusal == nil || !call.Waiting():
	case attempt.Act == plan.Read || attempt.Probe != plan.NoProbe:
		o.addRead(call, attempt, spelled, refusal)
	default:
		o.addChange(call, refusal)
	}
}

// Refused records a change that the broker has not made.
func (o *Observer) Refused(call *notify.Call, attempt plan.Attempt, refusal *writes.Refusal) {
	o.record(func() {
		if refusal.Rule != "" {
			o.add(call, attempt.Act, refusal.Path, refusal.Rule, func() plan.Remedy { return o.live.Narrow(refusal.Fix) })
			return
		}
		attempt.UnsafePath = refusal.Path
		o.addChange(call, o.live.Refused(attempt))
	})
}

func (o *Observer) addChange(call *notify.Call, refusal *plan.Refusal) {
	// A program opens a new file with O_EXCL if it has made the name up, but cp does so too.
	name := path.Base(refusal.Path)
	if refusal.Act() == plan.Create && !slices.ContainsFunc(call.Command(), func(arg string) bool { return path.Base(arg) == name }) {
		refusal.NoteMadeUpName()
	}
	o.add(call, refusal.Act(), refusal.Path, refusal.Rule, refusal.Remedy)
}

// RefusedLandlock records that the command was told that there is no Landlock. Most go on without.
func (o *Observer) RefusedLandlock() {
	if o == nil {
		return
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	o.hints.landlock = true
}

// add asks for the fix only if it is to be shown, since that takes a plan or two.
func (o *Observer) add(call *notify.Call, act plan.Act, target, rule string, fix func() plan.Remedy) {
	if harmless(act, target, call.Command) {
		return
	}
	kind := hint.KindOf(act)
	_ = o.Log.Add(audit.Entry{Kind: string(kind), Target: target, Outcome: audit.Refused, Rule: rule})
	fix = sync.OnceValue(fix)
	if kind == report.Write {
		o.hints.add(target, rule, fix)
	}
	if o.Watch == Nothing {
		return
	}
	if !o.Journal.WouldList(kind, target) {
		o.Journal.Add(kind, target, 1, rule)
		return
	}
	o.Journal.Add(kind, target, 1, rule, fix().Fix...)
	o.Journal.SetFirst(kind, target, fix().First)
}
