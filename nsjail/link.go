package nsjail

import (
	"cmp"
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
	"github.com/cordon/cordon/internal/store/state"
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
	// patience is how long another may take to start or stop a session, or its supervisor to answer.
	patience = time.Minute
	// briefPatience is for a caller who only looks at many.
	briefPatience = 3 * time.Second
	seatPause     = 2 * time.Millisecond
)

// dial says how to reach a session, and what to do if it does not run.
type dial struct {
	name string
	// found, if set, says how to start it, given how it was started before a crash or a pause.
	found func(former *charter) (charter, error)
	// forget clears away what a crash or a pause has left.
	forget, brief bool
}

func (d dial) connect() (*link, error) {
	store, err := state.Open(state.Path(home()))
	if err != nil {
		return nil, err
	}
	defer store.Close()
	place, err := session.Find(store, d.name)
	if err != nil {
		return nil, err
	}
	defer place.Close()
	l, limit := &link{name: d.name}, patience
	if d.brief {
		limit = briefPatience
	}
	for began := time.Now(); time.Since(began) < limit; {
		if l.conn, err = place.Dial(&greeting{protocol}, &l.welcome, limit); errors.Is(err, unix.EAGAIN) {
			break
		} else if !errors.Is(err, session.ErrAbsent) {
			return l.checked(err)
		}
		seat, record, err := place.Claim()
		switch {
		case err != nil:
			return l.checked(err)
		case seat == nil:
			time.Sleep(seatPause)
		case d.found == nil:
			return nil, d.absent(store, seat, record)
		default:
			if err := l.found(seat, record, d.found); err != nil {
				return nil, err
			}
			began = time.Now()
		}
	}
	return nil, fault.New(fmt.Sprintf("session %s has not answered for %s", d.name, limit),
		fmt.Sprintf("wait, if it is applying changes; or end its supervisor, which ps lists as: %s %s", supervisorName, d.name))
}

// readRecord returns how a session was started, if that can be read, and whether it crashed.
func readRecord(record []byte) (former *charter, crashed bool) {
	former = new(charter)
	if wire.Decode(record, former) != nil || former.version != charterVersion {
		return nil, len(record) > 0
	}
	return former, former.dormant == ""
}

// absent gives the seat up again, and says why there is no session.
func (d dial) absent(store state.Dir, seat *session.Seat, record []byte) error {
	if len(record) == 0 || d.forget {
		seat.Vacate()
	} else {
		seat.Leave()
	}
	switch _, crashed := readRecord(record); {
	case len(record) > 0 && d.forget:
		return errors.Join(append(recoverKilled(store), errCrashed)...)
	case crashed:
		return fault.WithFix(fmt.Errorf("session %s %w", d.name, errCrashed), "the next cordon run --session "+d.name+" starts it again")
	}
	return fault.WithFix(fmt.Errorf("%w: %s", session.ErrAbsent, d.name), "see cordon session list; cordon run --session "+d.name+" starts it")
}

var errCrashed = errors.New("has crashed, and its jobs and temporary files are gone")

func (l *link) checked(err error) (*link, error) {
	if err != nil {
		return nil, fmt.Errorf("reach session %s: %w", l.name, err)
	}
	if l.version != protocol {
		l.close()
		return nil, fault.New("session "+l.name+" belongs to another version of cordon", fmt.Sprintf("stop it with that version, or with: kill %d", l.pid))
	}
	return l, nil
}

// found starts a supervisor in the seat, and waits until its sandbox stands.
func (l *link) found(seat *session.Seat, record []byte, found func(*charter) (charter, error)) error {
	former, crashed := readRecord(record)
	if crashed {
		l.notes = append(l.notes, errors.New("session "+l.name+" had crashed, and was started again; its jobs and temporary files are gone"))
	}
	next, err := found(former)
	next.version, next.dormant = charterVersion, ""
	encoded, encodeErr := wire.Encode(&next)
	if err = cmp.Or(err, encodeErr); err == nil {
		err = errors.Join(seat.Record(encoded), seat.Listen())
	}
	if err == nil {
		err = l.spawn(seat, &next)
	}
	switch {
	case err == nil:
		seat.Leave()
	case former == nil:
		seat.Vacate()
	default: // a mistyped flag must not cost the session its policy
		seat.Refuse()
		err = errors.Join(err, seat.Record(record))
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
	theirs.Close()
	if err != nil {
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
