package session

import (
	"errors"
	"os"
	"os/signal"
	"slices"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/fsat"
	"github.com/cordon/cordon/internal/goruntime"
	"github.com/cordon/cordon/internal/options"
	"github.com/cordon/cordon/internal/plan"
	"github.com/cordon/cordon/internal/scrub"
	"github.com/cordon/cordon/internal/store/state"
	"github.com/cordon/cordon/internal/supervisor"
	"github.com/cordon/cordon/internal/wire"
	"github.com/cordon/cordon/profiles"
)

// supervisorName is the argv[0] that makes the program a session's supervisor. The session's name follows it.
const supervisorName = "cordon-session"

// What a supervisor inherits.
const (
	starterFD = 3 + iota
	lockFD
	listenerFD
)

func init() {
	if len(os.Args) == 2 && os.Args[0] == supervisorName {
		goruntime.ResetCollector()
		supervise(os.Args[1])
		syscall.Exit(0)
	}
}

// server is a session's supervisor.
type server struct {
	name string
	config
	lock       *serverLock
	host       plan.Host
	request    profiles.Request
	persistent supervisor.Persistent
	policy     []string
	began      time.Time
	// stopAsked gets whoever wants to hear of the end, or -1.
	stopAsked chan wire.Conn

	// granting is held, before mu, for the whole of a change to the grants.
	granting sync.Mutex
	// saved is what cordon allow had saved when the session last followed that. granting guards it.
	saved []profiles.Flag
	// mu guards the rest, and init's socket. Nothing waits for a caller or a command with it held.
	mu sync.Mutex
	// profile is the session's with its grants.
	profile *profiles.Profile
	widened []string
	grants  []profiles.Flag
	sandboxState
	turns
	jobs     []*job
	copies   []*copying
	secrets  scrub.Registry
	approved []string
	commands int
	// callers counts the connections. used is when one last did more than look.
	callers int
	used    time.Time
	idle    *time.Timer
}

// supervise is the main function of a supervisor.
func supervise(name string) {
	_ = unix.CloseRange(starterFD, ^uint(0), unix.CLOSE_RANGE_CLOEXEC) // the starter has shown that this works
	s := &server{name: name, began: time.Now(), used: time.Now(), stopAsked: make(chan wire.Conn, 1)}
	starter := wire.Conn(starterFD)
	if _, err := starter.Receive(&s.config); err != nil {
		return
	}
	if _, err := starter.Receive(&s.passed); err != nil {
		return
	}
	var ready reply
	ready.result.Fail(s.setUp(&ready.result))
	if ready.result.Err() != nil {
		ready.result.AddNotes(s.persistent.Close())
		fsat.CloseAll([]int{lockFD, listenerFD}) // before the starter hears, as it may try again at once
		_ = starter.Send(&ready)
		return
	}
	_ = starter.Send(&ready) // the session serves others all the same
	starter.Close()

	terminated := make(chan os.Signal, 1)
	signal.Notify(terminated, unix.SIGTERM, unix.SIGINT, unix.SIGHUP)
	s.idle = time.AfterFunc(s.profile.Limits.Idle, s.stopIfIdle)
	go s.accept()
	asker := wire.Conn(-1)
	select {
	case <-terminated: // as at a shutdown
		s.mu.Lock()
		if !s.private {
			s.pause()
		}
		s.mu.Unlock()
	case asker = <-s.stopAsked:
	}
	var last reply
	s.stop(&last.result)
	(&serverConn{conn: asker}).sendReply(last) // there may be nobody
}

func (s *server) setUp(result *supervisor.Result) (err error) {
	if s.host, s.request, err = s.LocateFrom(s.dir); err != nil {
		return err
	}
	store, err := state.Open(s.host.StatePath)
	if err != nil {
		return err
	}
	s.host.State, s.host.StatePath, s.host.Passed = &store, store.Path, s.passed
	socket, err := openEndpoint(store, s.name)
	if err != nil {
		return err
	}
	s.lock = &serverLock{endpoint: socket, fd: lockFD, listener: listenerFD}
	result.AddNotes(supervisor.RecoverKilled(store)...)
	if s.saved, err = profiles.Saved(s.request); err != nil {
		return err
	}
	if s.profile, err = options.LoadProfile(s.request); err != nil {
		return err
	}
	if s.policy, err = basePolicy(s.profile, s.request); err != nil {
		return err
	}
	s.widened = s.profile.Policy()
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.build(result); err != nil {
		return err
	}
	result.AddNotes(s.sandbox.Plan.Warnings...)
	s.scheduleTeardown()
	return nil
}

func (s *server) accept() {
	for !s.persistent.Stopping.Load() {
		if conn, err := s.lock.accept(); err == nil {
			go s.serve(conn)
		} else if !errors.Is(err, unix.EINTR) {
			time.Sleep(10 * time.Millisecond) // out of descriptors, until some caller leaves
		}
	}
}

func (s *server) askStop(asker wire.Conn) (first bool) {
	first = s.persistent.Stopping.CompareAndSwap(false, true)
	if first {
		s.stopAsked <- asker
	}
	return first
}

// stopIfIdle stops a session that has had no caller and no detached job for long enough.
func (s *server) stopIfIdle() {
	s.mu.Lock()
	defer s.mu.Unlock()
	rest := s.profile.Limits.Idle - time.Since(s.used)
	if s.callers > 0 || slices.ContainsFunc(s.jobs, func(j *job) bool { return j.Running && j.detached }) {
		rest = max(rest, min(s.profile.Limits.Idle, time.Second))
	}
	if rest > 0 {
		s.idle.Reset(rest)
	} else {
		s.pause()
	}
}

// pause stops the session, but not for good. It needs the lock.
// Its next command may name no policy and no staging, and must not get the default for that.
func (s *server) pause() {
	if !s.askStop(-1) || s.transient || !s.NamesPolicy() && s.stage == supervisor.Direct {
		return
	}
	s.dormant = s.request.Workspace
	if s.profile.Home != "" && s.Workspace == "" {
		s.dormant = "/"
	}
}

// stop ends everything. Those who run a command hear of it before the supervisor exits.
func (s *server) stop(result *supervisor.Result) {
	s.persistent.Stopping.Store(true)
	s.lock.stopListening()
	s.mu.Lock()
	for _, c := range s.copies {
		c.discard()
	}
	if s.sandbox != nil {
		s.sandbox.Kill()
	}
	s.mu.Unlock()
	told := make(chan struct{})
	go func() {
		s.waiters.Wait()
		close(told)
	}()
	select {
	case <-told:
	case <-time.After(supervisor.KillGrace): // a caller that has stopped reading
	}
	s.mu.Lock() // for good
	s.teardown(result)
	result.AddNotes(s.persistent.Close())
	result.AddNotes(s.pending...)
	result.Scrub(s.secrets.Set())
	if record, err := wire.Encode(&s.config); s.dormant == "" || err != nil || s.lock.writeRecord(record) != nil {
		s.lock.removeAndUnlock()
	}
}
