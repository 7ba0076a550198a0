package pid1

import (
	"errors"
	"maps"
	"slices"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/sandbox/protocol"
	"github.com/cordon/cordon/internal/sandbox/spawn"
	"github.com/cordon/cordon/internal/wire"
)

// subreapers, one above each command, are the only children that a session's init should have. A command
// can kill its subreaper, whose descendants then come to init, which kills them.
// So no process ever runs outside some command's tree.
type subreapers struct {
	mu sync.Mutex
	// gone holds, for each subreaper, a channel that closes once all of its tree has ended.
	gone   map[int]chan struct{}
	forked chan struct{}
	// unswept are those channels of killed subreapers.
	unswept         []chan struct{}
	dirty, sweeping bool
}

// sweepPause lets killed processes die before the next look.
const sweepPause = 2 * time.Millisecond

func (r *subreapers) start() {
	r.gone, r.forked = map[int]chan struct{}{}, make(chan struct{}, 1)
	go r.reap()
}

func (r *subreapers) reap() {
	for {
		var status syscall.WaitStatus
		pid, err := syscall.Wait4(-1, &status, unix.WUNTRACED|unix.WALL, nil)
		switch {
		case errors.Is(err, unix.ECHILD):
			<-r.forked
		case err != nil:
		case status.Stopped():
			_ = unix.Kill(pid, unix.SIGCONT)
		default:
			r.ended(pid, status)
		}
	}
}

func (r *subreapers) ended(pid int, status syscall.WaitStatus) {
	r.mu.Lock()
	defer r.mu.Unlock()
	gone, isSubreaper := r.gone[pid]
	delete(r.gone, pid)
	if isSubreaper && status == 0 {
		close(gone)
		return
	}
	if isSubreaper {
		r.unswept = append(r.unswept, gone)
	}
	// An orphan that ends may have forked another, so it counts too.
	r.dirty = true
	if !r.sweeping {
		r.sweeping = true
		go r.sweep()
	}
}

// sweep kills what is below no subreaper, until a whole pause has passed with no sign of any.
func (r *subreapers) sweep() {
	r.mu.Lock()
	defer r.mu.Unlock()
	for r.dirty {
		r.dirty = signalDescendants(unix.Getpid(), unix.SIGKILL, slices.Collect(maps.Keys(r.gone)))
		r.mu.Unlock()
		time.Sleep(sweepPause)
		r.mu.Lock()
	}
	for _, gone := range r.unswept {
		close(gone)
	}
	r.unswept, r.sweeping = nil, false
}

// signal signals a subreaper's tree. For SIGKILL it kills the subreaper, and leaves the rest to sweep.
func (r *subreapers) signal(subreaper int, signal syscall.Signal) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if _, alive := r.gone[subreaper]; alive && signal == unix.SIGKILL {
		_ = unix.Kill(subreaper, signal)
	} else if alive {
		signalDescendants(subreaper, signal, nil)
	}
}

// runInSession starts one of a session's commands, and serves it from another goroutine.
func (s *sandbox) runInSession(command *protocol.Command, fds []int, conn wire.Conn) {
	r, gone := &s.subreapers, make(chan struct{})
	r.mu.Lock()
	child, err := s.start(command, fds)
	if err == nil {
		r.gone[child.Pid] = gone
	}
	r.mu.Unlock()
	if err != nil {
		_ = conn.Send(failed(err)) // the supervisor may have given up on it
		conn.Close()
		return
	}
	select {
	case r.forked <- struct{}{}:
	default:
	}
	go s.relayNotes(child, command, conn, gone)
}

// relayNotes passes a subreaper's notes on, until all of its tree has ended.
func (s *sandbox) relayNotes(child *spawn.Child, command *protocol.Command, conn wire.Conn, gone <-chan struct{}) {
	all := func(signal syscall.Signal) { s.subreapers.signal(child.Pid, signal) }
	var serving sync.WaitGroup
	commandPID := 0
	// This is what is reported if the subreaper is killed.
	last := &protocol.Event{Kind: protocol.Exited, Status: syscall.WaitStatus(unix.SIGKILL)}
	for note, ok := child.Next(); ok; note, ok = child.Next() {
		switch {
		case note.Kind == spawn.Passed:
			passListener(conn, note)
		case note.Kind == spawn.Started:
			commandPID = int(note.Pid)
			_ = conn.Send(&protocol.Event{Kind: protocol.Started}) // serveRequests deals with a lost supervisor
			serving.Go(func() { serveRequests(conn, int(note.Pid), command.Terminals != 0, s.throughShim(int(note.Pid), all)) })
		case note.Kind == spawn.Stopped:
			_ = conn.Send(&protocol.Event{Kind: protocol.Stopped})
		case note.Kind == spawn.Failed:
			last = failed(startError(child, note))
		case last.Kind == protocol.Failed:
		case note.Left && !command.MayLeave:
			last = exited(note.Status, &note.Usage)
			last.Daemons = findDaemons(child.Pid, commandPID)
			all(unix.SIGKILL)
		default:
			event := exited(note.Status, &note.Usage)
			event.Left, last = note.Left, nil
			_ = conn.Send(event)
		}
	}
	<-gone
	child.Close()
	if last != nil {
		_ = conn.Send(last)
	}
	_ = unix.Shutdown(int(conn), unix.SHUT_RDWR) // which ends serveRequests
	serving.Wait()
	conn.Close()
}
