package nsjail

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/internal/session"
	"github.com/cordon/cordon/internal/state"
	"github.com/cordon/cordon/internal/wire"
)

// link is a caller's connection to a session's supervisor.
type link struct {
	conn wire.Conn
	name string
	welcome
	// fresh says that this caller started the session. notes tell of that start.
	fresh bool
	notes []error
}

const (
	// seatPatience is how long another may take to start or to stop a session.
	seatPatience = time.Minute
	seatPause    = 2 * time.Millisecond
)

// connect reaches a session. If it does not run, found says how to start it,
// given how it was started before a crash. With no found that is an error,
// and what a crash has left is cleared away if forget is set.
func connect(name string, found func(crashed *charter) (charter, error), forget bool) (*link, error) {
	store, err := state.Open(state.Path(home()))
	if err != nil {
		return nil, err
	}
	defer store.Close()
	place, err := session.Find(store, name)
	if err != nil {
		return nil, err
	}
	defer place.Close()
	l := &link{name: name}
	for began := time.Now(); time.Since(began) < seatPatience; {
		if l.conn, err = place.Dial(&greeting{protocol}, &l.welcome); !errors.Is(err, session.ErrAbsent) {
			return l.checked(err)
		}
		seat, record, err := place.Claim()
		switch {
		case err != nil:
			return l.checked(err)
		case seat == nil:
			time.Sleep(seatPause)
		case found == nil && len(record) > 0 && !forget:
			seat.Leave()
			return nil, fault.WithFix(fmt.Errorf("session %s %w", name, errCrashed), "the next cordon run --session "+name+" starts it again")
		case found == nil:
			if seat.Vacate(); len(record) > 0 {
				return nil, errors.Join(append(recoverKilled(store), errCrashed)...)
			}
			return nil, fault.WithFix(fmt.Errorf("%w: %s", session.ErrAbsent, name), "see cordon session list; cordon run --session "+name+" starts it")
		default:
			if err := l.found(seat, record, found); err != nil {
				return nil, err
			}
		}
	}
	return nil, fault.New("session "+name+" has been starting or stopping for a minute", "wait for it, or use another name")
}

var errCrashed = errors.New("has crashed, and its jobs and temporary files are gone")

func (l *link) checked(err error) (*link, error) {
	if err != nil {
		return nil, fmt.Errorf("reach session %s: %w", l.name, err)
	}
	if l.welcome.version != protocol {
		l.close()
		return nil, fault.New("session "+l.name+" belongs to another version of cordon", fmt.Sprintf("stop it with that version, or with: kill %d", l.pid))
	}
	return l, nil
}

// found starts a supervisor in the seat, and waits until its sandbox stands.
func (l *link) found(seat *session.Seat, record []byte, found func(*charter) (charter, error)) error {
	var crashed *charter
	if old := new(charter); len(record) > 0 {
		if wire.Decode(record, old) == nil && old.version == protocol {
			crashed = old
		}
		l.notes = append(l.notes, errors.New("session "+l.name+" had crashed, and was started again; its jobs and temporary files are gone"))
	}
	next, err := found(crashed)
	if err == nil {
		next.version = protocol
		record, err = wire.Encode(&next)
	}
	if err == nil {
		err = seat.Listen(record)
	}
	if err == nil {
		err = l.spawn(seat, &next)
	}
	if err != nil && crashed == nil {
		seat.Vacate()
	} else {
		seat.Leave()
	}
	l.fresh = err == nil
	return err
}

func (l *link) spawn(seat *session.Seat, next *charter) error {
	ours, theirs, err := wire.Pair()
	if err != nil {
		return err
	}
	defer ours.Close()
	// With no stream of the caller's, whose reader would wait for the session's end.
	pid, err := syscall.ForkExec("/proc/self/exe", []string{supervisorName, l.name}, &syscall.ProcAttr{
		Dir: "/", Env: os.Environ(), Sys: &syscall.SysProcAttr{Setsid: true},
		Files: []uintptr{devNull, devNull, devNull, starterFD: uintptr(theirs), lockFD: uintptr(seat.Lock), listenerFD: uintptr(seat.Listener)},
	})
	if theirs.Close(); err != nil {
		return fmt.Errorf("start the session's supervisor: %w", err)
	}
	go reap(pid)
	var ready reply
	if err = ours.Send(next); err == nil {
		_, err = ours.Receive(&ready)
	}
	if err != nil {
		return fault.WithFix(fmt.Errorf("the session's supervisor died as it started: %w", err), "run cordon doctor")
	}
	l.notes = append(l.notes, ready.result.notes...)
	return ready.result.err()
}

func (l *link) close() { l.conn.Close() }

// ask makes a call, and returns its first reply.
func (l *link) ask(c *call, fds ...int) (reply, []int, error) {
	if err := l.conn.Send(c, fds...); err != nil {
		return reply{}, nil, l.lost(err)
	}
	return l.hear()
}

func (l *link) hear() (r reply, fds []int, err error) {
	if fds, err = l.conn.Receive(&r); err != nil {
		return r, nil, l.lost(err)
	}
	return r, fds, nil
}

func (l *link) lost(err error) error {
	if errors.Is(err, io.EOF) || errors.Is(err, unix.EPIPE) {
		return fault.New("session "+l.name+" ended meanwhile, with all that ran in it", "try again; the next command starts it afresh")
	}
	return fmt.Errorf("talk to session %s: %w", l.name, err)
}

// interruptible makes the end of ctx end a wait for a reply. The function returned closes the link.
func (l *link) interruptible(ctx context.Context) (closeLink func()) {
	interrupted := make(chan struct{})
	stop := context.AfterFunc(ctx, func() {
		_ = unix.Shutdown(int(l.conn), unix.SHUT_RDWR) // the supervisor may have gone
		close(interrupted)
	})
	return func() {
		if !stop() {
			<-interrupted
		}
		l.close()
	}
}
