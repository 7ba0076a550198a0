package broker

import (
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cordon/cordon/internal/notify"
	"github.com/cordon/cordon/internal/observe"
	"github.com/cordon/cordon/internal/workspace/writes"
	"github.com/cordon/cordon/seccomp"
)

// Command is what the broker is to do for one command.
type Command struct {
	Gates     []writes.Gate
	Recorders writes.Recorders
	// Observer is told what is refused. It is nil if nobody asks.
	Observer *observe.Observer
	// Bind has init bind a socket to a path, which starts at dir if it is relative.
	Bind func(socket, dir int, path string, umask uint32) error
	// BeforeRename, if set, is called before the command renames a folder by itself, with an O_PATH
	// descriptor of its parent and its path in the sandbox. Several calls may be under way at once.
	BeforeRename func(dir int, name, path string)
	// Abort ends the run, if the broker can serve it no longer.
	Abort func(error)
}

// Server answers the calls of one command, and of all that it starts.
//
// One worker waits for a call, and makes it: the kernel would wake every waiting thread for each call, and handing
// one over costs as much as making it. Another worker starts only when those at work are held up.
type Server struct {
	*Broker
	Command
	listener *notify.Listener
	// base is set if the broker makes socket calls, and the filter that traps them has refusals too.
	base *seccomp.Simulator
	// stopping closes at Stop. busy counts the calls that are being made.
	stopping chan struct{}
	busy     sync.WaitGroup
	// changing counts those of them that have found their file, and so may be in a Gate or a Recorder.
	changing atomic.Int32
	single   singleFiles

	// counts guards the rest.
	counts sync.Mutex
	// workers includes the idle ones. waiting counts the calls that wait for a FIFO or a socket.
	workers, idle, waiting int
	// received counts the calls, and checked is what that was when the timer last looked.
	received, checked uint64
	timer             *time.Timer
	armed, stopped    bool
}

const (
	// maxWorkers bounds the threads that a dead mount can tie up. Beyond it, all calls wait.
	maxWorkers = 256
	// stallAfter is how long a call may hold up the others, at the least. It is twice that at the most.
	stallAfter = 2 * time.Millisecond
	// abandonAfter is how long Stop waits for a call that has not found its file yet.
	abandonAfter = time.Second
)

// NewServer prepares to serve a command.
func (b *Broker) NewServer(command Command) *Server {
	return &Server{Broker: b, Command: command, stopping: make(chan struct{})}
}

// Start takes over the filter's listener. endsWithCallers is as in package notify. Stop must follow.
func (s *Server) Start(listener int, endsWithCallers bool) (err error) {
	if s.listener, err = notify.Adopt(listener, endsWithCallers); err != nil {
		return fmt.Errorf("take over the command's calls: %w", err)
	}
	s.counts.Lock()
	defer s.counts.Unlock()
	s.addWorker()
	return nil
}

// Started reports whether the command has the filter. Under another listener the kernel gives it none.
func (s *Server) Started() bool { return s.listener != nil }

// Stop returns when no change is being made any more, and none will be.
func (s *Server) Stop() {
	s.counts.Lock()
	wasStopped := s.stopped
	s.stopped = true
	if !wasStopped && s.workers+s.waiting > 0 {
		s.listener.Stop()
	}
	s.counts.Unlock()
	if !wasStopped {
		close(s.stopping)
		s.awaitCalls()
	}
}

// awaitCalls gives up on those that look a path up on a dead mount. No signal but a fatal one would end that.
func (s *Server) awaitCalls() {
	s.counts.Lock()
	isIdle := s.workers == s.idle && s.waiting == 0
	s.counts.Unlock()
	if isIdle || !s.plan.Writes.Brokered() {
		s.busy.Wait()
		return
	}
	done := make(chan struct{})
	s.retain()
	go func() {
		s.busy.Wait()
		s.Close()
		close(done)
	}()
	for {
		select {
		case <-done:
			return
		case <-time.After(abandonAfter):
			if s.changing.Load() == 0 {
				return
			}
		}
	}
}

func (s *Server) hasStopped() bool {
	select {
	case <-s.stopping:
		return true
	default:
		return false
	}
}

// addWorker needs the lock.
func (s *Server) addWorker() {
	s.workers++
	s.idle++
	go s.work()
}

func (s *Server) work() {
	thread := &notify.Call{ByLink: s.plan.Writes.InPlace}
	defer thread.Close()
	p, err := dropPrivilege()
	if err != nil {
		s.leave(err)
		return
	}
	defer p.restore()
	c := &call{Server: s, privilege: p, thread: thread, caller: thread}
	for {
		received, err := s.listener.Receive(thread)
		if !received || !s.begin() {
			s.leave(err)
			return
		}
		c.answer()
		if !s.end() {
			return
		}
	}
}

// begin counts a call, unless the server has stopped.
func (s *Server) begin() bool {
	s.counts.Lock()
	defer s.counts.Unlock()
	if s.stopped {
		return false
	}
	s.busy.Add(1)
	s.idle--
	s.received++
	s.arm()
	return true
}

// end reports whether the worker is still needed.
func (s *Server) end() bool {
	defer s.busy.Done()
	s.counts.Lock()
	defer s.counts.Unlock()
	if s.idle > 0 {
		s.workers--
		return false
	}
	s.idle++
	return true
}

// leave ends an idle worker.
func (s *Server) leave(err error) {
	if err != nil {
		s.listener.Abandon()
		s.Observer.NoteMissed()
		if s.plan.Writes.Brokered() {
			s.Abort(fmt.Errorf("the write broker failed: %w", err))
		}
	}
	s.counts.Lock()
	defer s.counts.Unlock()
	s.workers--
	s.idle--
	s.closeIfUnused()
}

// closeIfUnused needs the lock.
func (s *Server) closeIfUnused() {
	if s.workers+s.waiting == 0 {
		s.listener.Close()
	}
}

// arm needs the lock.
func (s *Server) arm() {
	switch {
	case s.armed:
	case s.timer == nil:
		s.timer = time.AfterFunc(stallAfter, s.checkStall)
	default:
		s.timer.Reset(stallAfter)
	}
	s.armed = true
}

// checkStall adds a worker if all have been at the same calls since it last looked.
func (s *Server) checkStall() {
	s.counts.Lock()
	defer s.counts.Unlock()
	progress := s.received != s.checked
	s.armed, s.checked = false, s.received
	switch {
	case s.stopped, s.workers == 0:
	case progress:
		s.arm()
	case s.idle == 0 && s.workers < maxWorkers:
		s.addWorker()
	}
}

// beginWait counts a call that goes on in the background, if there is room. endWait must then follow.
func (s *Server) beginWait(limit int) bool {
	s.counts.Lock()
	defer s.counts.Unlock()
	if s.waiting >= limit {
		return false
	}
	s.waiting++
	s.busy.Add(1)
	return true
}

func (s *Server) endWait() {
	defer s.busy.Done()
	s.counts.Lock()
	defer s.counts.Unlock()
	s.waiting--
	s.closeIfUnused()
}
