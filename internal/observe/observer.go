// Package observe watches a command's system calls, to tell afterwards which of
// them the sandbox refused. It runs on the host and enforces nothing of its own:
// a call goes on unless the built-in filter refuses it, which depends on its
// registers alone. A command can therefore keep a denial out of the report, or
// add one, and gains no access by it.
package observe

import (
	"encoding/binary"
	"errors"
	"fmt"
	"strconv"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/fsat"
	"github.com/cordon/cordon/internal/notify"
	"github.com/cordon/cordon/internal/plan"
	"github.com/cordon/cordon/internal/plan/engine"
	"github.com/cordon/cordon/internal/report"
	"github.com/cordon/cordon/profiles"
	"github.com/cordon/cordon/seccomp"
)

// Level is how much is watched.
type Level uint8

// The levels.
const (
	Nothing Level = iota
	// Writes are changes to files, connections and refused calls.
	Writes
	// Everything adds the opening and executing of files.
	Everything
)

// Config is what an Observer is to do.
type Config struct {
	Level   Level
	Profile *profiles.Profile
	Engine  engine.Engine
	// Filter is the built-in one, or empty.
	Filter seccomp.Program
	// These three are used only above level Nothing. Journal is the Observer's until StopRecording.
	Live    *plan.Live
	Network plan.Network
	Journal *report.Journal
	// BeforeRename, if set, is called before a folder is renamed, with an O_PATH
	// descriptor of its parent and its path in the sandbox. The descriptor is
	// closed when it returns. Several calls may be under way at once.
	BeforeRename func(dir int, name, path string)
}

// Observer serves one command.
type Observer struct {
	Config
	// Program is the filter to load in place of Config's.
	Program seccomp.Program

	simulator seccomp.Simulator
	calls     map[uint32]watched
	listener  *notify.Listener
	root      fsat.Dir
	// missedCalls is set once a call could not be looked at.
	missedCalls bool
	hostPorts   map[uint16]bool

	// mu is held while a call is looked at.
	mu             sync.Mutex
	serving, hooks sync.WaitGroup
	hookSlots      chan struct{}
}

// New prepares an Observer.
func New(config Config) (o *Observer, err error) {
	o = &Observer{Config: config, hookSlots: make(chan struct{}, maxHooks)}
	var traps []seccomp.Trap
	o.calls, traps = choose(config.Level, config.BeforeRename != nil)
	if o.Program, err = config.Filter.Watching(traps, config.Level > Nothing); err != nil {
		return nil, err
	}
	o.simulator, err = config.Filter.Simulator()
	return o, err
}

// Start takes over the listener of the sandbox whose init is given. Stop must follow.
func (o *Observer) Start(listener, init int) (err error) {
	if o.listener, err = notify.Adopt(listener); err != nil {
		return fmt.Errorf("watch the command's calls: %w", err)
	}
	// A host can forbid looking into other processes. Their calls must be answered all the same.
	root, err := unix.Open("/proc/"+strconv.Itoa(init)+"/root", unix.O_PATH|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	o.root, o.missedCalls = fsat.Dir(root), err != nil
	if o.Live != nil {
		o.Live.Enter(o.root)
	}
	o.serving.Go(o.serve)
	return nil
}

// StopRecording ends the recording, and reports whether it saw every call that it was
// meant to. Calls are still answered, for the processes that a command has left.
func (o *Observer) StopRecording() (complete bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.Level = Nothing
	return o.listener != nil && !o.missedCalls
}

// Stop ends the watch. It returns when no hook runs any more.
func (o *Observer) Stop() {
	if o.listener == nil {
		return
	}
	o.listener.Stop()
	o.serving.Wait()
	o.hooks.Wait()
	o.listener.Close()
	if o.root >= 0 {
		o.root.Close()
	}
}

// serve looks at each call while its caller waits, so that it sees the files as the call will.
func (o *Observer) serve() {
	for {
		call, err := o.listener.Next()
		o.mu.Lock()
		if err != nil {
			o.missedCalls = true
			o.listener.Abandon()
		} else if call != nil {
			o.answer(call)
		}
		o.mu.Unlock()
		if call == nil {
			return
		}
	}
}

func (o *Observer) answer(call *notify.Call) {
	if errno := o.simulator.Refusal(call.Arch, call.Number, call.Args); errno != 0 {
		if call.Arch == ownArch && call.Number < x32Bit && o.Level > Nothing {
			o.refused(call)
		}
		call.Fail(errno)
		return
	}
	w := o.calls[call.Number]
	if o.Level > Nothing && o.root >= 0 {
		o.look(call, w)
	}
	if w.form != renames || o.BeforeRename == nil || !o.hookRename(call, w) {
		call.Continue()
	}
}

const x32Bit = 1 << 30

func (o *Observer) look(call *notify.Call, w watched) {
	if w.form >= connects {
		o.lookAtAddress(call, w.form)
	}
	for _, op := range w.operands {
		attempt := plan.Attempt{Act: op.act, NoFollow: op.noFollow || op.flags != none && call.Args[op.flags]&unix.AT_SYMLINK_NOFOLLOW != 0}
		if w.form == opens || w.form == opensHow {
			flags := call.Args[op.path+1]
			if w.form == opensHow {
				how, err := call.Read(flags, make([]byte, 8))
				if !o.readable(err) || len(how) < 8 {
					return
				}
				flags = binary.NativeEndian.Uint64(how)
			}
			attempt.Act, attempt.NoFollow = openAct(flags), flags&unix.O_NOFOLLOW != 0
			if flags&unix.O_PATH != 0 || attempt.Act == plan.Read && o.Level < Everything {
				return
			}
		}
		var err error
		if attempt.UnsafePath, err = op.read(call); o.readable(err) {
			o.recordRefusal(call, attempt)
		}
	}
}

func (op operand) read(call *notify.Call) (unsafePath string, err error) {
	if call.Args[op.path] == 0 { // futimens is utimensat with no path
		return "", unix.EFAULT
	}
	dir := int32(unix.AT_FDCWD)
	if op.dir != none {
		dir = int32(call.Args[op.dir])
	}
	return call.Path(dir, call.Args[op.path])
}

// readable reports whether a look into the caller succeeded. Most failures are
// the caller's own bad arguments, which the kernel will refuse too.
func (o *Observer) readable(err error) bool {
	o.missedCalls = o.missedCalls || errors.Is(err, unix.EPERM) || errors.Is(err, unix.ENOSYS)
	return err == nil
}

func (o *Observer) recordRefusal(call *notify.Call, attempt plan.Attempt) {
	refusal := o.Live.Refusal(attempt)
	if refusal == nil || harmless(attempt.Act, refusal.Path, call.Command) || !call.Waiting() {
		return
	}
	kind := report.Write
	switch attempt.Act {
	case plan.Read:
		kind = report.Read
	case plan.Connect:
		kind = report.Socket
	}
	var fix profiles.Fix
	if o.Journal.WouldList(kind, refusal.Path) {
		fix = refusal.Fix()
	}
	o.Journal.Add(kind, refusal.Path, 1, refusal.Rule, fix...)
}
