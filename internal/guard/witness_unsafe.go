package guard

import (
	"errors"
	"math"
	"runtime"
	"slices"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/fsat"
)

// witnessName leaves "cordon" out, so that pkill -9 cordon spares it. It exits by itself.
const witnessName = "sandbox-witness"

// witness is a process that outlives a killed supervisor and its sandbox, and writes into the journal
// which guarded names were free when the sandbox's last process had gone. Init cannot: it dies first.
//
// It shares the supervisor's memory and runs no Go, only a list of system calls. That
// costs a launch about as much as a thread does, where a fork or an exec would cost a millisecond.
type witness struct {
	pid   int
	calls []rawCall
	// pinner keeps what the calls point to, until the process has been reaped.
	pinner runtime.Pinner
}

// rawCall is a system call, laid out for cloneCalls.
type rawCall struct {
	number uintptr
	args   [5]uintptr
	// errno, if set, gets the error. Without it an error ends the process.
	errno *byte
}

// cloneCalls starts a process that makes the calls, the last of which must be exit.
// It returns the pid, or a negated errno. All signals must be blocked.
func cloneCalls(calls *rawCall) int

func (w *witness) add(errno *byte, number uintptr, args ...uintptr) {
	call := rawCall{number: number, errno: errno}
	copy(call.args[:], args)
	w.calls = append(w.calls, call)
}

func pinnedAddress[T any](w *witness, p *T) uintptr {
	w.pinner.Pin(p)
	return uintptr(unsafe.Pointer(p))
}

func (w *witness) cString(s string) uintptr { return pinnedAddress(w, &append([]byte(s), 0)[0]) }

// StartWitness prepares for a kill. first is the sandbox's first process, an unreaped child that ends after all
// the others. A failure is no error: the clean-up then takes whatever may be the command's.
func (g *Guard) StartWitness(first int) {
	if g.witnessSize <= 1 {
		return
	}
	pidfd, err := unix.PidfdOpen(first, 0)
	if err != nil {
		return
	}
	defer fsat.Dir(pidfd).Close()
	// Opened again, since the lock that says that the run lives must end with the supervisor.
	journal, err := g.runs.Open(g.id, unix.O_WRONLY, 0)
	if err != nil {
		return
	}
	defer fsat.Dir(journal).Close()
	_ = unix.FcntlFlock(uintptr(journal), unix.F_OFD_SETLK, &unix.Flock_t{Type: unix.F_WRLCK}) // or else nobody waits for it

	w := &witness{calls: make([]rawCall, 0, g.witnessSize+len(g.roots)+8)}
	kept := []int{pidfd, journal}
	for _, r := range g.roots {
		kept = append(kept, int(r.dir))
	}
	w.closeAllBut(kept)
	w.add(nil, unix.SYS_SETSID)
	w.add(nil, unix.SYS_PRCTL, unix.PR_SET_NAME, w.cString(witnessName))
	// The kernel reports the end of a namespace's pid 1 only once the namespace is empty.
	w.add(nil, unix.SYS_PPOLL, pinnedAddress(w, &unix.PollFd{Fd: int32(pidfd), Events: unix.POLLIN}), 1)
	seen := append(make([]byte, 0, g.witnessSize), witnessed)
	how := pinnedAddress(w, &unix.OpenHow{Flags: unix.O_PATH | unix.O_NOFOLLOW, Resolve: unix.RESOLVE_NO_SYMLINKS})
	for _, r := range g.roots {
		for _, e := range r.Entries {
			if e.journaled() {
				seen = append(seen, 0)
				w.add(&seen[len(seen)-1], unix.SYS_OPENAT2, uintptr(r.dir), w.cString(e.Path), how, unix.SizeofOpenHow)
			}
		}
	}
	w.add(nil, unix.SYS_PWRITE64, uintptr(journal), pinnedAddress(w, &seen[0]),
		uintptr(len(seen)), uintptr(g.witnessOffset))
	w.add(nil, unix.SYS_EXIT, 0)
	if w.start() {
		g.witness = w
	}
}

func (w *witness) closeAllBut(kept []int) {
	slices.Sort(kept)
	from := 0
	for _, fd := range append(kept, math.MaxInt32) {
		if from < fd {
			w.add(nil, unix.SYS_CLOSE_RANGE, uintptr(from), uintptr(fd-1))
		}
		from = fd + 1
	}
}

func (w *witness) start() bool {
	w.pinner.Pin(&w.calls[0])
	// A Go signal handler would run there on the stack of the thread that cloned it.
	var all, before unix.Sigset_t
	all.Val[0] = math.MaxUint64
	runtime.LockOSThread()
	if unix.PthreadSigmask(unix.SIG_SETMASK, &all, &before) == nil {
		w.pid = cloneCalls(&w.calls[0])
		_ = unix.PthreadSigmask(unix.SIG_SETMASK, &before, nil) // it has just worked
	}
	runtime.UnlockOSThread()
	if w.pid <= 0 {
		w.pinner.Unpin()
	}
	return w.pid > 0
}

// release lets go of the process. If the journal stays, it is left to finish.
func (w *witness) release(needed bool) {
	if !needed {
		_ = unix.Kill(w.pid, unix.SIGKILL) // it is an unreaped child
	}
	// As with init, a program that exits now need not wait for it.
	go w.reap()
}

func (w *witness) reap() {
	for {
		// It sends no SIGCHLD, so a program that embeds cordon does not reap it by accident.
		if _, err := unix.Wait4(w.pid, nil, unix.WALL, nil); !errors.Is(err, unix.EINTR) {
			w.pinner.Unpin()
			return
		}
	}
}
