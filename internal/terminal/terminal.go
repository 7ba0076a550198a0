// Package terminal relays between the caller's terminal and the sandbox's
// private one. It runs in the supervisor. The command controls the private
// terminal, and can affect the caller's only by what it prints, by its modes,
// and by which of the lines that the user has typed it leaves unread.
package terminal

import (
	"io"
	"sync"

	"github.com/cordon/cordon/internal/scrub"
	"golang.org/x/sys/unix"
)

// Relay joins the two terminals, in one of two ways.
//
// If the command has the terminal for both input and output, the outer one is
// raw and the inner one does all the work, as with ssh.
//
// Otherwise the outer one is probably shared, with a pager or with a script's
// other jobs, and raw mode would wreck those. Then it keeps its job, the inner
// one passes input on untouched (EXTPROC), and the outer one follows only
// those changes of mode that the command makes.
type Relay struct {
	// FDs has bit N set if stream N is a terminal.
	FDs     uint8
	in, out int
	// master and peer are the inner terminal's two ends. The peer is read only when the command has ended.
	master, peer int
	// stopFD ends the two goroutines. recheckFD makes the one for input look at the terminal again.
	stopFD, recheckFD int
	running           sync.WaitGroup
	closed            chan struct{}
	// typedText belongs to the goroutine for input until inputEnded closes.
	typedText  typedText
	inputEnded chan struct{}

	// outputWriter is where the command's output goes on its way to the outer terminal.
	outputWriter io.WriteCloser

	// outputMu keeps the output in order, and guards buf and hungUp.
	outputMu sync.Mutex
	buf      []byte
	hungUp   bool

	mu  sync.Mutex
	raw bool
	// userModes is the outer terminal as the user had it; appliedModes, as we left it; initialModes, the inner one at
	// first.
	userModes, appliedModes, initialModes unix.Termios
	// acquired is true while this is the foreground job, and userModes is valid.
	acquired, suspended, everAcquired bool
	// typed has bit N set if control character N was passed on.
	typed uint32
}

// Find returns the relay for the terminal among a command's three streams, or nil if there is none.
func Find(streams [3]int, secrets *scrub.Set) *Relay {
	r := &Relay{}
	for _, i := range []int{0, 2, 1} { // the last one found takes the output
		if _, err := unix.IoctlGetTermios(streams[i], unix.TCGETS); err == nil {
			r.FDs, r.out = r.FDs|1<<i, streams[i]
		}
	}
	if r.FDs == 0 {
		return nil
	}
	r.in, r.raw = r.out, r.FDs&3 == 3
	if r.FDs&1 != 0 {
		r.in = streams[0]
	}
	r.outputWriter = secrets.Writer(screen(r.out))
	return r
}

// Attach takes over master and starts relaying. Close must follow.
func (r *Relay) Attach(master int) (err error) {
	r.master, r.buf, r.closed = master, make([]byte, 16<<10), make(chan struct{})
	r.inputEnded = make(chan struct{})
	peer, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(master),
		unix.TIOCGPTPEER, unix.O_RDONLY|unix.O_NOCTTY|unix.O_NONBLOCK|unix.O_CLOEXEC)
	if errno != 0 {
		return errno
	}
	r.peer = int(peer)
	if r.stopFD, err = unix.Eventfd(0, unix.EFD_CLOEXEC); err != nil {
		return err
	}
	if r.recheckFD, err = unix.Eventfd(0, unix.EFD_CLOEXEC|unix.EFD_NONBLOCK); err != nil {
		return err
	}
	// In packet mode each read starts with a status byte, which announces a change of modes.
	if err := unix.IoctlSetPointerInt(master, unix.TIOCPKT, 1); err != nil {
		return err
	}
	if err := unix.SetNonblock(master, true); err != nil {
		return err
	}
	r.copyModes()
	r.Resume()
	r.running.Go(r.output)
	// Close waits for this one only briefly: it may be stuck in a read that a neighbour got to first.
	go func() {
		r.input()
		close(r.inputEnded)
		<-r.closed
		for _, fd := range []int{r.master, r.peer, r.stopFD, r.recheckFD} {
			_ = unix.Close(fd) // nothing is left to flush
		}
	}()
	return nil
}

// copyModes starts the inner terminal as the outer one is.
func (r *Relay) copyModes() {
	r.initialModes = modes(r.in)
	if !r.raw {
		r.initialModes.Lflag |= unix.EXTPROC
	}
	setModes(r.master, r.initialModes)
}

// Resize gives the inner terminal the outer one's size. The kernel tells the command.
func (r *Relay) Resize() {
	if size, err := unix.IoctlGetWinsize(r.out, unix.TIOCGWINSZ); err == nil {
		_ = unix.IoctlSetWinsize(r.master, unix.TIOCSWINSZ, size) // fails only after a hang-up
	}
}

// Suspend gives the user's modes back, before the supervisor stops. An editor
// has just written what restores the screen, so the output comes first.
func (r *Relay) Suspend() {
	r.drainOutput()
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.acquired && r.appliedModes != r.userModes && r.foreground() {
		setModes(r.in, r.userModes)
	}
	r.acquired, r.suspended = false, true
}

// Resume takes the terminal again, if this is the foreground job.
func (r *Relay) Resume() {
	r.mu.Lock()
	defer r.mu.Unlock()
	// After a stop that we could not catch, the shell has put its own modes back.
	if r.acquired && modes(r.in) != r.appliedModes {
		r.acquired = false
	}
	r.suspended = false
	r.syncModes()
	r.Resize()
	signalEventfd(r.recheckFD) // after bg, waiting for a key would miss the return to the foreground
}

// Typed reports whether, since the last such call, the user has typed their
// terminal's character number control (unix.VINTR, unix.VSUSP), which raw mode
// kept from the rest of the job. The command may take any time to act on it.
func (r *Relay) Typed(control int) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	bit := uint32(1) << r.userModes.Cc[control] &^ 1 // zero means that there is no such key
	typed := r.typed&bit != 0
	r.typed &^= bit
	return r.raw && typed
}

// Close shows the rest of the output, restores the user's modes, and gives unread input back. It returns a copy
// of the master, from which later output can be read, or -1 after a hang-up. lost tells of input that was dropped.
func (r *Relay) Close() (master int, lost error) {
	r.stop()
	r.drainOutput()
	_ = r.outputWriter.Close() // a screen takes everything
	r.outputWriter = screen(r.out)
	r.Suspend()
	lost = r.returnUnread()
	defer close(r.closed)
	master, err := unix.FcntlInt(uintptr(r.master), unix.F_DUPFD_CLOEXEC, 3)
	if err != nil {
		return -1, lost
	} else if unix.IoctlSetPointerInt(master, unix.TIOCPKT, 0) != nil {
		_ = unix.Close(master)
		return -1, lost
	}
	return master, lost
}

func (r *Relay) stop() {
	signalEventfd(r.stopFD)
	r.running.Wait()
}

func signalEventfd(eventfd int) {
	_, _ = unix.Write(eventfd, []byte{1, 0, 0, 0, 0, 0, 0, 0}) // it always takes this
}

// syncModes brings the outer terminal's modes in line. The lock must be held.
func (r *Relay) syncModes() {
	if r.suspended || !r.foreground() {
		r.acquired = false
		return
	}
	if !r.acquired {
		// A job that started in the background copied the modes of the shell's prompt.
		if !r.everAcquired && modes(r.master) == r.initialModes {
			r.copyModes()
		}
		r.userModes = modes(r.in)
		r.appliedModes, r.acquired, r.everAcquired = r.userModes, true, true
		r.Resize()
	}
	inner := modes(r.master)
	if !r.raw && r.appliedModes == r.userModes && inner == r.initialModes {
		// The modes are not ours, and a neighbour may have changed them.
		r.userModes = modes(r.in)
		r.appliedModes = r.userModes
	}
	want := r.userModes
	// With EXTPROC cleared (stty sane), the inner terminal has gone back to work.
	r.raw = r.raw || inner.Lflag&unix.EXTPROC == 0
	if r.raw {
		want.Iflag &^= unix.IGNBRK | unix.BRKINT | unix.PARMRK | unix.ISTRIP | unix.INLCR | unix.IGNCR | unix.ICRNL | unix.IXON
		want.Oflag &^= unix.OPOST
		want.Lflag &^= unix.ECHO | unix.ECHONL | unix.ICANON | unix.ISIG | unix.IEXTEN
		want.Cc[unix.VMIN], want.Cc[unix.VTIME] = 1, 0
	} else if inner != r.initialModes {
		want.Iflag, want.Oflag, want.Lflag, want.Cc = inner.Iflag, inner.Oflag, inner.Lflag&^unix.EXTPROC, inner.Cc
	}
	if want != r.appliedModes {
		setModes(r.in, want)
		r.appliedModes = modes(r.in)
	}
}

// foreground is also true of a terminal that is not the controlling one.
func (r *Relay) foreground() bool {
	group, err := unix.IoctlGetInt(r.in, unix.TIOCGPGRP)
	return err != nil || int(int32(group)) == unix.Getpgrp()
}

// modes and setModes fail only for a terminal that has been hung up, which the relay then notices.
func modes(fd int) unix.Termios {
	if t, err := unix.IoctlGetTermios(fd, unix.TCGETS); err == nil {
		return *t
	}
	return unix.Termios{}
}

func setModes(fd int, t unix.Termios) { _ = unix.IoctlSetTermios(fd, unix.TCSETS, &t) }
