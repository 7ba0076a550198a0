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

// keepers are the only children that a session's init should have. A command
// can kill its keeper, and what that kept then comes to init, which ends it.
// So no process ever runs outside some command's tree.
type keepers struct {
	mu sync.Mutex
	// gone holds, for each keeper, a channel that closes once all of its tree has ended.
	gone   map[int]chan struct{}
	forked chan struct{}
	// unswept are those channels of killed keepers.
	unswept         []chan struct{}
	dirty, sweeping bool
}

// sweepPause lets killed processes die before the next look.
const sweepPause = 2 * time.Millisecond

func (k *keepers) begin() {
	k.gone, k.forked = map[int]chan struct{}{}, make(chan struct{}, 1)
	go k.reap()
}

func (k *keepers) reap() {
	for {
		var status syscall.WaitStatus
		pid, err := syscall.Wait4(-1, &status, unix.WUNTRACED|unix.WALL, nil)
		switch {
		case errors.Is(err, unix.ECHILD):
			<-k.forked
		case err != nil:
		case status.Stopped():
			_ = unix.Kill(pid, unix.SIGCONT)
		default:
			k.ended(pid, status)
		}
	}
}

func (k *keepers) ended(pid int, status syscall.WaitStatus) {
	k.mu.Lock()
	defer k.mu.Unlock()
	gone, isKeeper := k.gone[pid]
	delete(k.gone, pid)
	if isKeeper && status == 0 {
		close(gone)
		return
	}
	if isKeeper {
		k.unswept = append(k.unswept, gone)
	}
	// A stray that ends may have forked another, so it counts too.
	k.dirty = true
	if !k.sweeping {
		k.sweeping = true
		go k.sweep()
	}
}

// sweep kills what no keeper keeps, until a whole pause has passed with no sign of any.
func (k *keepers) sweep() {
	k.mu.Lock()
	defer k.mu.Unlock()
	for k.dirty {
		k.dirty = signalDescendants(unix.Getpid(), unix.SIGKILL, slices.Collect(maps.Keys(k.gone)))
		k.mu.Unlock()
		time.Sleep(sweepPause)
		k.mu.Lock()
	}
	for _, gone := range k.unswept {
		close(gone)
	}
	k.unswept, k.sweeping = nil, false
}

// signal signals a keeper's tree. For SIGKILL it kills the keeper, and leaves the rest to sweep.
func (k *keepers) signal(keeper int, signal syscall.Signal) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if _, alive := k.gone[keeper]; alive && signal == unix.SIGKILL {
		_ = unix.Kill(keeper, signal)
	} else if alive {
		signalDescendants(keeper, signal, nil)
	}
}

// runKept starts one of a session's commands, and looks after it from another goroutine.
func (s *sandbox) runKept(command *protocol.Command, fds []int, line wire.Conn) {
	k, gone := &s.keepers, make(chan struct{})
	k.mu.Lock()
	child, err := s.start(command, fds)
	if err == nil {
		k.gone[child.Pid] = gone
	}
	k.mu.Unlock()
	if err != nil {
		_ = line.Send(failed(err)) // the supervisor may have given up on it
		line.Close()
		return
	}
	select {
	case k.forked <- struct{}{}:
	default:
	}
	go s.attend(child, command, line, gone)
}

// attend passes a keeper's notes on, until all of its tree has ended.
func (s *sandbox) attend(child *spawn.Child, command *protocol.Command, line wire.Conn, gone <-chan struct{}) {
	all := func(signal syscall.Signal) { s.keepers.signal(child.Pid, signal) }
	var obeying sync.WaitGroup
	// It stands if the keeper is killed.
	last := &protocol.Event{Kind: protocol.Exited, Status: syscall.WaitStatus(unix.SIGKILL)}
	for note, ok := child.Next(); ok; note, ok = child.Next() {
		switch {
		case note.Kind == spawn.Passed:
			passListener(line, note)
		case note.Kind == spawn.Started:
			_ = line.Send(&protocol.Event{Kind: protocol.Started}) // obey deals with a lost supervisor
			obeying.Go(func() { obey(line, int(note.Pid), command.Terminals != 0, s.throughShim(int(note.Pid), all)) })
		case note.Kind == spawn.Stopped:
			_ = line.Send(&protocol.Event{Kind: protocol.Stopped})
		case note.Kind == spawn.Failed:
			last = failed(startError(child, note))
		case last.Kind == protocol.Failed:
		case note.Left && !command.MayLeave:
			last = exited(note.Status, &note.Usage)
			all(unix.SIGKILL)
		default:
			event := exited(note.Status, &note.Usage)
			event.Left, last = note.Left, nil
			_ = line.Send(event)
		}
	}
	child.Close()
	<-gone
	if last != nil {
		_ = line.Send(last)
	}
	_ = unix.Shutdown(int(line), unix.SHUT_RDWR) // which ends obey
	obeying.Wait()
	line.Close()
}
