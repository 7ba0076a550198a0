package terminal

import (
	"bytes"
	"errors"
	"slices"

	"golang.org/x/sys/unix"
)

// recheckMillis is the most ms that a relay which may not read waits to look again.
// A shell sends no signal when it brings a running job to the foreground.
const recheckMillis = 50

// await waits for events on fd, or for timeout ms. It reports whether Close was called.
func (r *Relay) await(fd int, events int16, timeout int) (ready, closed bool) {
	fds := []unix.PollFd{{Fd: int32(fd), Events: events}, {Fd: int32(r.stopFD), Events: unix.POLLIN}}
	if fd == r.in {
		fds = append(fds, unix.PollFd{Fd: int32(r.recheckFD), Events: unix.POLLIN})
	}
	_, _ = unix.Poll(fds, timeout) // after EINTR neither is set, and the caller asks again
	return fds[0].Revents != 0, fds[1].Revents != 0
}

func (r *Relay) output() {
	for closed := false; r.drainOutput() && !closed; {
		_, closed = r.await(r.master, unix.POLLIN, -1)
	}
}

// drainOutput passes on all that the command has written. It reports whether more can come.
func (r *Relay) drainOutput() bool {
	r.outputMu.Lock()
	defer r.outputMu.Unlock()
	// A read can end between a carriage return and its newline, which then is there for the next.
	var held []byte
	defer func() { r.print(held) }()
	for !r.hungUp {
		n, err := unix.Read(r.master, r.buf)
		switch {
		case errors.Is(err, unix.EINTR):
		case err != nil || n == 0:
			return errors.Is(err, unix.EAGAIN)
		case r.buf[0] != unix.TIOCPKT_DATA:
			r.mu.Lock()
			r.syncModes()
			r.mu.Unlock()
		default:
			data := slices.Concat(held, r.buf[1:n])
			held = nil
			if bytes.HasSuffix(data, []byte("\r")) {
				data, held = data[:len(data)-1], []byte("\r")
			}
			// A command that never pauses must not keep a hang-up from being passed on.
			r.print(data)
			if modes(r.out) == (unix.Termios{}) {
				return false
			}
		}
	}
	return false
}

func (r *Relay) print(data []byte) {
	if len(data) > 0 {
		_, _ = r.outputWriter.Write(data) // a screen takes everything
	}
}

// screen is the outer terminal.
type screen int

func (screen) Close() error { return nil }

func (s screen) Write(data []byte) (int, error) {
	size := len(data)
	// Both terminals would turn each newline into two characters.
	if len(data) > 1 && modes(int(s)).Oflag&(unix.OPOST|unix.ONLCR) == unix.OPOST|unix.ONLCR {
		data = bytes.ReplaceAll(data, []byte("\r\n"), []byte("\n"))
	}
	write(int(s), data, func() bool {
		_, _ = unix.Poll([]unix.PollFd{{Fd: int32(s), Events: unix.POLLOUT}}, -1)
		return true
	})
	return size, nil
}

// mayRead reports whether what is typed now is meant for the command.
func (r *Relay) mayRead() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.syncModes()
	if r.raw || !r.acquired {
		return r.acquired
	}
	lines := r.appliedModes.Lflag&unix.ICANON != 0
	// The inner terminal does not keep lines apart, nor an end of file from the line before it.
	if lines && hasInput(r.peer) {
		return false
	}
	if r.appliedModes != r.userModes {
		return modes(r.in) == r.appliedModes // or else a neighbour has taken over
	}
	// Single keys that the command did not ask for belong to a neighbour, such as a pager.
	return lines && r.FDs&1 != 0 || r.hasBlockedReader()
}

// hasInput reports whether a terminal holds input.
func hasInput(fd int) bool {
	fds := []unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}
	_, err := unix.Poll(fds, 0)
	return err != nil || fds[0].Revents&unix.POLLIN != 0
}

// hasBlockedReader reports whether a process is blocked in a read of the inner
// terminal. Such a reader holds a lock, for which even an empty read would wait.
func (r *Relay) hasBlockedReader() bool {
	_, err := unix.Read(r.peer, nil)
	return errors.Is(err, unix.EAGAIN)
}

func (r *Relay) input() {
	buf, readable := make([]byte, 4096), true
	for pause := 1; ; pause = min(2*pause, recheckMillis) {
		_, _ = unix.Read(r.recheckFD, buf[:8]) // only to reset it
		// With no events asked for, poll still reports a hang-up.
		events, timeout := int16(0), pause
		if readable && r.mayRead() {
			events, timeout = unix.POLLIN, -1
		}
		ready, closed := r.await(r.in, events, timeout)
		switch {
		case closed:
			return
		case ready && modes(r.in) == unix.Termios{}:
			r.hangUp()
			return
		case !ready || !readable || !r.mayRead():
			continue
		}
		pause = 1
		n, err := unix.Read(r.in, buf)
		outer := modes(r.in)
		switch {
		case errors.Is(err, unix.EINTR), errors.Is(err, unix.EAGAIN):
			continue
		case outer == unix.Termios{}:
			r.hangUp()
			return
		case err != nil:
			// A terminal that is closing fails the read before it is hung up, so the watch for that goes on.
			readable = false
			continue
		case n == 0 && outer.Lflag&unix.ICANON != 0:
			buf[0], n = outer.Cc[unix.VEOF], 1
		}
		r.mu.Lock()
		for _, c := range buf[:n] {
			r.typed |= 1 << c // beyond the control characters the bit is shifted out
		}
		r.typedText.add(buf[:n], &r.userModes)
		r.mu.Unlock()
		write(r.master, buf[:n], func() bool {
			_, closed := r.await(r.master, unix.POLLOUT, -1)
			return !closed
		})
	}
}

// hangUp passes a hang-up on to the inner terminal, by closing its master.
func (r *Relay) hangUp() {
	r.stop()
	r.outputMu.Lock()
	defer r.outputMu.Unlock()
	r.hungUp = true
	// The number stays taken, since other goroutines may still use it.
	_ = unix.Dup3(r.stopFD, r.master, unix.O_CLOEXEC)
}

// write writes all of data, calling wait when fd is full. What a hung-up
// terminal refuses is dropped.
func write(fd int, data []byte, wait func() bool) {
	for len(data) > 0 {
		n, err := unix.Write(fd, data)
		switch {
		case err == nil:
			data = data[n:]
		case errors.Is(err, unix.EINTR), errors.Is(err, unix.EAGAIN) && wait():
		default:
			return
		}
	}
}
