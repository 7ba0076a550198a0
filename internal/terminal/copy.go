package terminal

import (
	"bytes"
	"errors"
	"time"

	"golang.org/x/sys/unix"
)

// recheck is how often a relay that may not read looks again. A shell sends no
// signal when it brings a running job to the foreground.
const recheck = 50

// await waits for events on fd, or for timeout ms. It reports whether Close was called.
func (r *Relay) await(fd int, events int16, timeout int) (ready, closed bool) {
	fds := []unix.PollFd{{Fd: int32(fd), Events: events}, {Fd: int32(r.wake), Events: unix.POLLIN}}
	_, _ = unix.Poll(fds, timeout) // after EINTR neither is set, and the caller asks again
	return fds[0].Revents != 0, fds[1].Revents != 0
}

func (r *Relay) output() {
	buf := make([]byte, 16<<10)
	for closed := false; ; {
		n, err := unix.Read(r.master, buf)
		switch {
		case errors.Is(err, unix.EINTR):
		case errors.Is(err, unix.EAGAIN) && !closed:
			_, closed = r.await(r.master, unix.POLLIN, -1)
		case err != nil || n == 0:
			return
		case buf[0] != unix.TIOCPKT_DATA:
			r.mu.Lock()
			r.follow()
			r.mu.Unlock()
		default:
			data := buf[1:n]
			// Both terminals would turn each newline into two characters.
			if modes(r.out).Oflag&(unix.OPOST|unix.ONLCR) == unix.OPOST|unix.ONLCR {
				data = bytes.ReplaceAll(data, []byte("\r\n"), []byte("\n"))
			}
			write(r.out, data, func() bool {
				_, _ = unix.Poll([]unix.PollFd{{Fd: int32(r.out), Events: unix.POLLOUT}}, -1)
				return true
			})
		}
	}
}

// mayRead reports whether what is typed now is meant for the command.
func (r *Relay) mayRead() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.follow()
	if r.raw || !r.holding {
		return r.holding
	}
	// Modes other than ours mean that a neighbour, such as a pager, is reading.
	return (r.FDs&1 != 0 || r.set != r.found) && modes(r.in) == r.set
}

func (r *Relay) input() {
	buf := make([]byte, 4096)
	for {
		fd, timeout := r.in, -1
		if !r.mayRead() {
			fd, timeout = -1, recheck
		}
		ready, closed := r.await(fd, unix.POLLIN, timeout)
		if closed {
			return
		}
		if !ready || !r.mayRead() {
			continue
		}
		n, err := unix.Read(r.in, buf)
		outer := modes(r.in)
		switch {
		case errors.Is(err, unix.EINTR), errors.Is(err, unix.EAGAIN):
			continue
		case outer == unix.Termios{}:
			r.hangUp()
			return
		case err != nil:
			return
		case n == 0 && outer.Lflag&unix.ICANON != 0:
			buf[0], n = outer.Cc[unix.VEOF], 1
		}
		r.mu.Lock()
		for _, c := range buf[:n] {
			if c < ' ' {
				r.typed[c] = time.Now()
			}
		}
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
	// The number stays taken, since other goroutines may still use it.
	_ = unix.Dup3(r.wake, r.master, unix.O_CLOEXEC)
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
