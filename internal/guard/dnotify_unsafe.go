package guard

import (
	"errors"
	"runtime"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/fsat"
)

const (
	// DN_MULTISHOT, DN_CREATE and DN_DELETE; a rename counts as one of the two.
	namesChanged = 0x80000000 | 0x4 | 0x8

	// dnotifySignal replaces SIGIO because a signalfd also takes what is sent to the whole process, and Linux has no use
	// for this one. A real-time signal would not do: when their queue is full, the kernel sends SIGIO instead.
	dnotifySignal = unix.SIGSTKFLT
	ownerIsThread = 0 // F_OWNER_TID
)

// dnotify turns directory notifications into sends on a channel. The kernel signals one thread, which blocks the
// signal and reads it from a signalfd, so the handlers of a program that embeds cordon neither change nor run.
type dnotify struct {
	changes chan struct{}
	// tid is the receiving thread, or zero if there is none.
	tid int
	// quit is an eventfd, which the receiver closes.
	quit int
	// status gets tid, and closes once the receiver has released all that it held.
	status chan int
}

// startDnotify starts the receiver. If that fails, so does each call of watch.
func startDnotify() *dnotify {
	d := &dnotify{changes: make(chan struct{}, 1), status: make(chan int, 1)}
	go d.receive()
	d.tid = <-d.status
	return d
}

func (d *dnotify) receive() {
	defer close(d.status)
	// The thread must outlive this: its exit would kill any child that it once forked with a parent-death signal.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	var only, before unix.Sigset_t
	only.Val[0] = 1 << (dnotifySignal - 1)
	if unix.PthreadSigmask(unix.SIG_BLOCK, &only, &before) != nil {
		return
	}
	defer func() { _ = unix.PthreadSigmask(unix.SIG_SETMASK, &before, nil) }() // it has just worked
	signals, err := unix.Signalfd(-1, &only, unix.SFD_CLOEXEC|unix.SFD_NONBLOCK)
	if err != nil {
		return
	}
	defer fsat.Dir(signals).Close()
	if d.quit, err = unix.Eventfd(0, unix.EFD_CLOEXEC); err != nil {
		return
	}
	defer fsat.Dir(d.quit).Close()
	d.status <- unix.Gettid()

	ready := []unix.PollFd{{Fd: int32(signals), Events: unix.POLLIN}, {Fd: int32(d.quit), Events: unix.POLLIN}}
	var info [unsafe.Sizeof(unix.SignalfdSiginfo{})]byte
	for ready[1].Revents == 0 {
		_, _ = unix.Poll(ready, -1) // it is tried again
		// Also in the last round, so that nothing is pending when the signal is unblocked.
		if _, err := unix.Read(signals, info[:]); err == nil {
			select {
			case d.changes <- struct{}{}:
			default:
			}
		}
	}
}

// watch asks for events in dir, until it is closed.
func (d *dnotify) watch(dir fsat.Dir, events int) error {
	if d.tid == 0 {
		return errors.ErrUnsupported
	}
	// First, since F_NOTIFY makes the whole process the owner of a file that has none.
	owner := struct{ kind, tid int32 }{ownerIsThread, int32(d.tid)}
	_, _, errno := unix.Syscall(unix.SYS_FCNTL, uintptr(dir), unix.F_SETOWN_EX, uintptr(unsafe.Pointer(&owner)))
	if errno != 0 {
		return errno
	}
	if _, err := unix.FcntlInt(uintptr(dir), unix.F_SETSIG, int(dnotifySignal)); err != nil {
		return err
	}
	_, err := unix.FcntlInt(uintptr(dir), unix.F_NOTIFY, events)
	return err
}

// stop ends the receiver, and waits for it. Every directory must have been closed:
// a later signal would end the program.
func (d *dnotify) stop() {
	if d.tid != 0 {
		_, _ = unix.Write(d.quit, []byte{1, 0, 0, 0, 0, 0, 0, 0}) // an empty eventfd takes it
	}
	<-d.status
}
