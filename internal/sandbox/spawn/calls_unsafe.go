package spawn

import (
	"slices"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/seccomp"
)

// Call is a system call for a child to make.
type Call struct {
	number uintptr
	args   [5]Arg
	// what names the call if it fails. With none, a failure does not matter.
	what string
	// excused is an error that does not matter either; mustFail turns the test round.
	excused  syscall.Errno
	mustFail bool
	// keep makes the result the next Kept, and pass sends it to the parent as a descriptor.
	keep, pass bool
	// each repeats the call, with each of capabilities as Kept.
	each         bool
	capabilities uint64
}

// Arg is an argument of a Call.
type Arg struct {
	value   uintptr
	pointer unsafe.Pointer
	kept    bool
}

// Kept is the result of the last Call that was marked with Keep.
var Kept = Arg{kept: true}

// Int passes a number.
func Int(n int) Arg { return Arg{value: uintptr(n)} }

// Ref passes an address.
func Ref[T any](p *T) Arg { return Arg{pointer: unsafe.Pointer(p)} }

// Text passes a C string.
func Text(s string) Arg { return Ref(&append([]byte(s), 0)[0]) }

// Must ends the child if the call fails, with a Failure that says what.
func Must(what string, number uintptr, args ...Arg) Call {
	c := Call{number: number, what: what}
	copy(c.args[:], args)
	return c
}

// Try goes on whatever the call returns.
func Try(number uintptr, args ...Arg) Call { return Must("", number, args...) }

// Keep makes the result the next Kept.
func (c Call) Keep() Call { c.keep = true; return c }

// Pass sends the result, a descriptor, to the parent.
func (c Call) Pass() Call { c.keep, c.pass = true, true; return c }

// Excusing goes on after this error.
func (c Call) Excusing(errno syscall.Errno) Call { c.excused = errno; return c }

// ForEach makes the call for each capability in a set that the kernel knows, as Kept.
func (c Call) ForEach(capabilities uint64) Call {
	c.each, c.capabilities = true, capabilities
	return c
}

// Refused ends the child if the call succeeds.
func (c Call) Refused() Call { c.mustFail = true; return c }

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

// Filter loads a valid program with prctl, the call that an earlier filter is known to allow.
func Filter(what string, program seccomp.Program) Call {
	form := kernelForm(program)
	return Must(what, unix.SYS_PRCTL, Int(unix.PR_SET_SECCOMP), Int(unix.SECCOMP_MODE_FILTER), Ref(&form))
}

// Failure is a Call, or an exec, that failed. Errno is 0 for one that should have been refused.
type Failure struct {
	What  string
	Errno syscall.Errno
}

func (f *Failure) Error() string { return f.What + ": " + f.Errno.Error() }

func (f *Failure) Unwrap() error { return f.Errno }

// Run makes the calls in the calling thread.
func Run(calls ...Call) error {
	var kept uintptr
	for i := range calls {
		if errno, ok := calls[i].run(&kept); !ok {
			return &Failure{calls[i].what, errno}
		}
	}
	return nil
}

//go:nosplit
//go:norace
func (a *Arg) word(kept uintptr) uintptr {
	if a.kept {
		return kept
	}
	return a.value + uintptr(a.pointer)
}

//go:nosplit
//go:norace
func (c *Call) run(kept *uintptr) (errno syscall.Errno, ok bool) {
	if !c.each {
		return c.once(kept)
	}
	for *kept = 0; *kept < 64; *kept++ {
		if c.capabilities>>*kept&1 == 0 {
			continue
		}
		if errno, ok = c.once(kept); !ok {
			return errno, errno == unix.EINVAL
		}
	}
	return 0, true
}

//go:nosplit
//go:norace
func (c *Call) once(kept *uintptr) (errno syscall.Errno, ok bool) {
	k := *kept
	result, errno := call(c.number, c.args[0].word(k), c.args[1].word(k), c.args[2].word(k), c.args[3].word(k), c.args[4].word(k))
	if c.keep {
		*kept = result
	}
	if c.mustFail {
		return errno, errno != 0
	}
	return errno, errno == 0 || len(c.what) == 0 || errno == c.excused
}
