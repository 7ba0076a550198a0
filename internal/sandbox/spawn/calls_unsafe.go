package spawn

import (
	"errors"
	"fmt"
	"runtime"
	"slices"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Call is a system call for a child to make.
type Call struct {
	number uintptr
	args   [5]Arg
	// what names the call if it fails. With none, a failure does not matter.
	what string
	// excused are errors that do not matter either; mustFail turns the test round.
	excused  [3]syscall.Errno
	mustFail bool
	// With checked, any result but want is a failure.
	checked bool
	want    uint8
	// result is where that goes.
	result register
	// each repeats the call with first+N as Kept, for each bit N of set.
	each  bool
	first uint8
	set   uint64
	// alternatives counts the following calls that are made only if this one fails.
	alternatives int
	allThreads   bool

	// The rest follows a success, in a Script alone.
	tells       Kind
	parentExits bool
	pwd         *byte
}

// A register holds a number that is not known when a Call is written.
type register uint8

const (
	noRegister register = iota
	keptRegister
	notesRegister
	parentRegister
	// An index modulo this needs no bounds check, whose panic would take stack that a child lacks.
	registerCount
)

type registers [registerCount]uintptr

// Arg is an argument of a Call. At most one of its fields is set.
type Arg struct {
	value    uintptr
	pointer  unsafe.Pointer
	register register
}

var (
	// Kept is the result of the last Call that was marked with Keep.
	Kept = Arg{register: keptRegister}
	// ParentSocket is the child's copy of Child.Socket, until AwaitRelease.
	ParentSocket = Arg{register: parentRegister}
)

// Int passes a number.
func Int(n int) Arg { return Arg{value: uintptr(n)} }

// Ref passes an address.
func Ref[T any](p *T) Arg { return Arg{pointer: unsafe.Pointer(p)} }

// Text passes a C string.
func Text(s string) Arg { return Ref(cString(s)) }

func cString(s string) *byte { return &append([]byte(s), 0)[0] }

// Must ends the child if the call fails, with a Failure that says what.
func Must(what string, number uintptr, args ...Arg) Call {
	c := Call{number: number, what: what}
	copy(c.args[:], args)
	return c
}

// Try goes on whatever the call returns.
func Try(number uintptr, args ...Arg) Call { return Must("", number, args...) }

// FirstOf makes the calls, each a Must but for the last, until one succeeds. Only the last one's failure counts.
func FirstOf(calls ...Call) []Call {
	for i := range calls {
		calls[i].alternatives = len(calls) - 1 - i
	}
	return calls
}

// Keep makes the result the next Kept.
func (c Call) Keep() Call { return c.into(keptRegister) }

func (c Call) into(r register) Call {
	c.result = r
	return c
}

// Pass sends the result, a descriptor, to the parent, and closes it.
func (c Call) Pass() Call {
	c.tells = Passed
	return c.Keep()
}

// ContinueInChild is for a clone, and ends the process that made it.
func (c Call) ContinueInChild() Call {
	c.parentExits = true
	return c.Keep()
}

// OnAllThreads marks a call that changes only its own thread, and has two arguments at most. A child has no other
// thread. A Go process must make it through package threads.
func (c Call) OnAllThreads() Call {
	c.allThreads = true
	return c
}

// Excusing goes on after these errors, of which there may be three.
func (c Call) Excusing(errnos ...syscall.Errno) Call {
	copy(c.excused[:], errnos)
	return c
}

// Refused ends the child if the call succeeds.
func (c Call) Refused() Call {
	c.mustFail = true
	return c
}

// returning makes any other result a failure with ESRCH.
func (c Call) returning(want uint8) Call {
	c.checked, c.want = true, want
	return c
}

// ForEach makes the call for each capability in a set that the kernel knows, as Kept.
func (c Call) ForEach(capabilities uint64) Call { return c.forEach(capabilities, 0) }

func (c Call) forEach(set uint64, first uint8) Call {
	c.each, c.set, c.first = true, set, first
	return c
}

// Prctl sets an option that takes one number.
func Prctl(what string, option, value int) Call {
	return Must(what, unix.SYS_PRCTL, Int(option), Int(value))
}

// DieWithParent has the process killed when the thread that forked it ends. A fork or a change of credentials undoes it.
func DieWithParent(what string) Call { return Prctl(what, unix.PR_SET_PDEATHSIG, int(unix.SIGKILL)) }

// Chdir enters a folder, and makes it the program's PWD.
func Chdir(what, dir string) Call {
	c := Must(what, unix.SYS_CHDIR, Text(dir))
	c.pwd = cString("PWD=" + dir)
	return c
}

// TellPid sends a Note with the process's pid. The process exits if the parent has gone.
func TellPid(kind Kind) Call {
	c := Try(unix.SYS_GETPID).Keep()
	c.tells = kind
	return c
}

// AwaitRelease sends Waiting, and waits for Child.Release.
func AwaitRelease() []Call {
	return []Call{
		Try(unix.SYS_CLOSE, ParentSocket), // or the read would not see the parent's end
		TellPid(Waiting),
		Must("wait for the parent", unix.SYS_READ, Arg{register: notesRegister}, Ref(new(byte)), Int(1)).returning(1),
	}
}

// Close closes a descriptor.
func Close(fd int) Call { return Try(unix.SYS_CLOSE, Int(fd)) }

// Mask blocks these signals and no others. Bit N-1 is signal N.
func Mask(signals uint64) Call {
	return Try(unix.SYS_RT_SIGPROCMASK, Int(unix.SIG_SETMASK), Ref(&signals), Int(0), Int(8))
}

// CloseAllBut closes every descriptor above the standard three, except these.
func CloseAllBut(spared ...int) (calls []Call) {
	next := 3
	for _, fd := range slices.Sorted(slices.Values(spared)) {
		if fd > next {
			calls = append(calls, Try(unix.SYS_CLOSE_RANGE, Int(next), Int(fd-1)))
		}
		next = max(next, fd+1)
	}
	return append(calls, Try(unix.SYS_CLOSE_RANGE, Int(next), Int(-1)))
}

// Failure is a Call that failed. Errno is 0 for one that should have been refused.
type Failure struct {
	What  string
	Errno syscall.Errno
}

func (f *Failure) Error() string { return f.What + ": " + f.Errno.Error() }

func (f *Failure) Unwrap() error { return f.Errno }

// Run makes the calls in the calling thread.
func Run(calls ...Call) error {
	return RunWith(func(_, _, _ uintptr) error { return errors.ErrUnsupported }, calls)
}

// RunWith is Run, and gives onAllThreads the calls that are so marked.
func RunWith(onAllThreads func(number, a, b uintptr) error, calls []Call) error {
	defer runtime.KeepAlive(calls)
	var r registers
	for i := 0; i < len(calls); i++ {
		c := &calls[i]
		if c.allThreads {
			if err := onAllThreads(c.number, c.args[0].word(&r), c.args[1].word(&r)); err != nil {
				return fmt.Errorf("%s: %w", c.what, err)
			}
			continue
		}
		if errno, ok := c.run(&r); ok {
			i += c.alternatives
		} else if c.alternatives == 0 {
			return &Failure{c.what, errno}
		}
	}
	return nil
}

//go:nosplit
//go:norace
func (a *Arg) word(r *registers) uintptr {
	return a.value + uintptr(a.pointer) + r[a.register%registerCount]
}

//go:nosplit
//go:norace
func (c *Call) run(r *registers) (errno syscall.Errno, ok bool) {
	if !c.each {
		return c.once(r)
	}
	for bit := range uintptr(64) {
		if c.set>>bit&1 == 0 {
			continue
		}
		r[keptRegister] = uintptr(c.first) + bit
		if errno, ok = c.once(r); !ok {
			return errno, errno == unix.EINVAL // past the last capability
		}
	}
	return 0, true
}

//go:nosplit
//go:norace
func (c *Call) once(r *registers) (errno syscall.Errno, ok bool) {
	result, errno := call(c.number, c.args[0].word(r), c.args[1].word(r), c.args[2].word(r), c.args[3].word(r), c.args[4].word(r))
	if errno == 0 && c.checked && result != uintptr(c.want) {
		errno = unix.ESRCH
	}
	if errno == 0 && c.result != noRegister {
		r[c.result%registerCount] = result
	}
	if c.mustFail {
		return errno, errno != 0
	}
	return errno, errno == 0 || len(c.what) == 0 || errno == c.excused[0] || errno == c.excused[1] || errno == c.excused[2]
}
