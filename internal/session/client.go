package session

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
	"github.com/cordon/cordon/internal/forkinit"
	"github.com/cordon/cordon/internal/options"
	"github.com/cordon/cordon/internal/store/state"
	"github.com/cordon/cordon/internal/supervisor"
	"github.com/cordon/cordon/internal/wire"
)

// Client is a caller's connection to a session's supervisor.
type Client struct {
	conn wire.Conn
	name string
	helloReply
	// startedServer says that this caller started the session. notes tell of that start.
	startedServer bool
	notes         []error
}

const (
	// dialTimeout is how long another may take to start or stop a session, or its supervisor to answer.
	dialTimeout = time.Minute
	// briefTimeout is for a caller who only looks at many.
	briefTimeout   = 3 * time.Second
	lockRetryDelay = 2 * time.Millisecond
)

// dialer says how to reach a session, and what to do if it does not run.
type dialer struct {
	name string
	// configure, if set, says how to start it, given how it was started before a crash or a pause.
	configure func(former *config) (config, error)
	// forget clears away what a crash or a pause has left.
	forget, brief bool
}

func (d dialer) connect() (*Client, error) {
	store, err := options.OpenState()
	if err != nil {
		return nil, err
	}
	defer store.Close()
	socket, err := openEndpoint(store, d.name)
	if err != nil {
		return nil, err
	}
	defer socket.close()
	client, limit := &Client{name: d.name}, dialTimeout
	if d.brief {
		limit = briefTimeout
	}
	for began := time.Now(); time.Since(began) < limit; {
		if client.conn, err = socket.dial(&hello{protocolVersion}, &client.helloReply, limit); errors.Is(err, unix.EAGAIN) {
			break
		} else if !errors.Is(err, errAbsent) {
			return client.checkVersion(err)
		}
		lock, record, err := socket.tryLock()
		switch {
		case err != nil:
			return client.checkVersion(err)
		case lock == nil:
			time.Sleep(lockRetryDelay)
		case d.configure == nil:
			return nil, fault.WithKind(d.absent(store, lock, record), fault.NoSession)
		default:
			if err := client.startServer(lock, record, d.configure); err != nil {
				return nil, err
			}
			began = time.Now()
		}
	}
	return nil, fault.New(fmt.Sprintf("session %s has not answered for %s", d.name, limit),
		fmt.Sprintf("wait, if it is applying changes; or end its supervisor, which ps lists as: %s %s", supervisorName, d.name))
}

// absent releases the lock, and says why there is no session.
func (d dialer) absent(store state.Dir, lock *serverLock, record []byte) error {
	if len(record) == 0 || d.forget {
		lock.removeAndUnlock()
	} else {
		lock.unlock()
	}
	switch _, crashed := readRecord(record); {
	case len(record) > 0 && d.forget:
		return errors.Join(append(supervisor.RecoverKilled(store), errCrashed)...)
	case crashed:
		return fault.WithFix(fmt.Errorf("session %s %w", d.name, errCrashed), "the next cordon run --session "+d.name+" starts it again")
	}
	return fault.WithFix(fmt.Errorf("%w: %s", errAbsent, d.name), "see cordon session list; cordon run --session "+d.name+" starts it")
}

var errCrashed = errors.New("has crashed, and its jobs and temporary files are gone")

func (c *Client) checkVersion(err error) (*Client, error) {
	if err != nil {
		return nil, fmt.Errorf("reach session %s: %w", c.name, err)
	}
	if c.version != protocolVersion {
		c.close()
		return nil, fault.New("session "+c.name+" belongs to another version of cordon",
			fmt.Sprintf("stop it with that version, or with: kill %d", c.pid))
	}
	return c, nil
}

// startServer starts a supervisor that inherits the lock, and waits until its sandbox runs.
func (c *Client) startServer(lock *serverLock, record []byte, configure func(*config) (config, error)) error {
	former, crashed := readRecord(record)
	if crashed {
		note := fmt.Errorf("session %s had crashed, and was started again; its jobs and temporary files are gone", c.name)
		c.notes = append(c.notes, note)
	}
	next, err := configure(former)
	next.version, next.dormant = configVersion, ""
	encoded, encodeErr := wire.Encode(&next)
	if err = cmp.Or(err, encodeErr); err == nil {
		err = errors.Join(lock.writeRecord(encoded), lock.listen())
	}
	if err == nil {
		err = c.spawn(lock, &next)
	}
	switch {
	case err == nil:
		lock.unlock()
	case former == nil:
		lock.removeAndUnlock()
	default: // a mistyped flag must not cost the session its policy
		lock.stopListening()
		err = errors.Join(err, lock.writeRecord(record))
		lock.unlock()
	}
	c.startedServer = err == nil
	return err
}

func (c *Client) spawn(lock *serverLock, next *config) error {
	ours, theirs, err := wire.Pair()
	if err != nil {
		return err
	}
	defer ours.Close()
	// With no stream of the caller's, whose reader would wait for the session's end.
	files := []uintptr{
		forkinit.DevNull, forkinit.DevNull, forkinit.DevNull,
		starterFD: uintptr(theirs), lockFD: uintptr(lock.fd), listenerFD: uintptr(lock.listener),
	}
	pid, err := syscall.ForkExec("/proc/self/exe", []string{supervisorName, c.name}, &syscall.ProcAttr{
		Dir: "/", Env: os.Environ(), Files: files, Sys: &syscall.SysProcAttr{Setsid: true},
	})
	theirs.Close()
	if err != nil {
		return fmt.Errorf("start the session's supervisor: %w", err)
	}
	go forkinit.Reap(pid)
	var ready reply
	if err = errors.Join(ours.Send(next), ours.Send(&next.passed)); err == nil {
		_, err = ours.Receive(&ready)
	}
	if err != nil {
		return fault.WithFix(fmt.Errorf("the session's supervisor died as it started: %w", err), "run cordon doctor")
	}
	c.notes = append(c.notes, ready.result.Notes...)
	return ready.result.Err()
}

func (c *Client) close() { c.conn.Close() }

// ask makes a call, and returns its first reply.
func (c *Client) ask(request *call, fds ...int) (reply, []int, error) {
	if err := c.conn.Send(request, fds...); err != nil {
		return reply{}, nil, c.explainLost(err)
	}
	return c.receive()
}

func (c *Client) receive() (r reply, fds []int, err error) {
	if fds, err = c.conn.Receive(&r); err != nil {
		return r, nil, c.explainLost(err)
	}
	return r, fds, nil
}

func (c *Client) explainLost(err error) error {
	if errors.Is(err, io.EOF) || errors.Is(err, unix.EPIPE) {
		return fault.New("session "+c.name+" ended meanwhile, with all that ran in it", "try again; the next command starts it afresh")
	}
	return fmt.Errorf("talk to session %s: %w", c.name, err)
}

// interruptible makes the end of ctx end a wait for a reply. The function returned closes the connection.
func (c *Client) interruptible(ctx context.Context) (closeConn func()) {
	interrupted := make(chan struct{})
	stop := context.AfterFunc(ctx, func() {
		_ = unix.Shutdown(int(c.conn), unix.SHUT_RDWR) // the supervisor may have gone
		close(interrupted)
	})
	return func() {
		if !stop() {
			<-interrupted
		}
		c.close()
	}
}
