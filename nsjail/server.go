package nsjail

import (
	"errors"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/internal/plan"
	"github.com/cordon/cordon/internal/scrub"
	"github.com/cordon/cordon/internal/session"
	"github.com/cordon/cordon/internal/state"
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
		supervise(os.Args[1])
		syscall.Exit(0)
	}
}

// server is a session's supervisor.
type server struct {
	name string
	charter
	seat    *session.Seat
	host    plan.Host
	request profiles.Request
	lasting lasting
	policy  []string
	began   time.Time
	// stopAsked gets whoever wants to hear of the end, or -1.
	stopAsked chan wire.Conn

	// granting is held, before mu, for the whole of a change to the grants.
	granting sync.Mutex
	// mu guards the rest, and init's socket. Nothing waits for a caller or a command with it held.
	mu sync.Mutex
	// profile is the session's with its grants.
	profile *profiles.Profile
	widened []string
	grants  []profiles.Flag
	room
	turns
	jobs     []*job
	secrets  scrub.Growing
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
	if _, err := starter.Receive(&s.charter); err != nil {
		return
	}
	var ready reply
	ready.result.fail(s.setUp(&ready.result))
	if ready.result.err() != nil {
		closeAll([]int{lockFD, listenerFD}) // before the starter hears, as it may try again at once
		_ = starter.Send(&ready)
		return
	}
	_ = starter.Send(&ready) // the session serves others all the same
	starter.Close()

	terminated := make(chan os.Signal, 1)
	signal.Notify(terminated, unix.SIGTERM, unix.SIGINT, unix.SIGHUP)
	s.idle = time.AfterFunc(s.profile.Limits.Idle, s.checkIdle)
	go s.accept()
	asker := wire.Conn(-1)
	select {
	case <-terminated:
	case asker = <-s.stopAsked:
	}
	var last reply
	s.stop(&last.result)
	(&caller{conn: asker}).answer(last) // there may be nobody
}

func (s *server) setUp(result *Result) (err error) {
	if s.host, s.request, err = s.locateFrom(s.dir); err != nil {
		return err
	}
	store, err := state.Open(s.host.StatePath)
	if err != nil {
		return err
	}
	s.host.State, s.host.StatePath = &store, store.Path
	place, err := session.Find(store, s.name)
	if err != nil {
		return err
	}
	s.seat = &session.Seat{Place: place, Lock: lockFD, Listener: listenerFD}
	result.note(recoverKilled(store)...)
	if s.profile, err = profiles.Load(s.request); err != nil {
		return err
	}
	s.policy = s.profile.Policy()
	s.widened = s.policy
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.build(result); err != nil {
		return err
	}
	result.note(s.box.plan.Warnings...)
	s.linger()
	return nil
}

func (s *server) accept() {
	for !s.lasting.stopping.Load() {
		if conn, err := s.seat.Accept(); err == nil {
			go s.serve(conn)
		} else if !errors.Is(err, unix.EINTR) {
			time.Sleep(10 * time.Millisecond) // out of descriptors, until some caller leaves
		}
	}
}

func (s *server) askStop(asker wire.Conn) (first bool) {
	if first = s.lasting.stopping.CompareAndSwap(false, true); first {
		s.stopAsked <- asker
	}
	return first
}

// checkIdle stops a session that has had no caller and no detached job for long enough.
func (s *server) checkIdle() {
	s.mu.Lock()
	defer s.mu.Unlock()
	rest := s.profile.Limits.Idle - time.Since(s.used)
	if s.callers > 0 || slices.ContainsFunc(s.jobs, func(j *job) bool { return j.Running && j.detached }) {
		rest = max(rest, min(s.profile.Limits.Idle, time.Second))
	}
	if rest > 0 {
		s.idle.Reset(rest)
	} else if s.askStop(-1) && !s.transient && (s.namesPolicy() || s.stage != Direct) {
		// Its next command may name neither, and must not get the default for that.
		if s.dormant = s.request.Workspace; s.profile.Home != "" && s.Workspace == "" {
			s.dormant = "/"
		}
	}
}

// stop ends everything. Those who run a command hear of it before the supervisor exits.
func (s *server) stop(result *Result) {
	s.lasting.stopping.Store(true)
	s.seat.Refuse()
	s.mu.Lock()
	if s.box != nil {
		s.box.kill()
	}
	s.mu.Unlock()
	told := make(chan struct{})
	go func() {
		s.telling.Wait()
		close(told)
	}()
	select {
	case <-told:
	case <-time.After(killGrace): // a caller that has stopped reading
	}
	s.mu.Lock() // for good
	s.demolish(result)
	result.note(s.pending...)
	result.scrub(s.secrets.Set())
	if record, err := wire.Encode(&s.charter); s.dormant == "" || err != nil || s.seat.Record(record) != nil {
		s.seat.Vacate()
	}
}

// serve serves one caller.
func (s *server) serve(conn wire.Conn) {
	v := &caller{server: s, conn: conn}
	defer v.close()
	if !s.seat.Admit(conn, new(greeting)) || !v.welcome() {
		return
	}
	for {
		var c call
		fds, err := conn.Receive(&c)
		if err != nil || !v.handle(&c, fds) {
			return
		}
	}
}

// caller is one connection, as the supervisor sees it.
type caller struct {
	*server
	conn wire.Conn
	// counted and seated say that it is among the callers, and among the sandbox's users.
	counted, seated bool
}

func (v *caller) welcome() bool {
	v.mu.Lock()
	w := welcome{
		version: protocol, pid: os.Getpid(), charter: v.charter, workspace: v.request.Workspace, home: v.profile.Home,
		policy: v.policy, widened: v.widened, grants: v.grants, approved: v.approved, secrets: v.secrets.List(),
		started: v.began.UnixNano(), used: v.used.UnixNano(), commands: v.commands,
	}
	for _, j := range v.jobs {
		w.jobs = append(w.jobs, j.Job)
	}
	if v.counted = !v.lasting.stopping.Load(); v.counted {
		v.callers++
	}
	v.mu.Unlock()
	return v.counted && v.conn.Send(&w) == nil
}

func (v *caller) close() {
	v.conn.Close()
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.counted {
		v.callers--
	}
	if v.seated {
		var unheard Result
		v.leave(&unheard)
		v.keepNotes(unheard)
	}
}

// handle answers a call, and reports whether another may follow.
func (v *caller) handle(c *call, fds []int) bool {
	if c.errand == callRun {
		v.run(&c.order, fds)
		return false
	}
	closeAll(fds)
	var r reply
	fds = nil
	switch c.errand {
	case callStop:
		if v.askStop(v.conn) {
			select {} // the connection is the main goroutine's now
		}
		return false
	case callTether:
		_, _ = v.conn.Receive(new(call)) // nothing comes but the end
		v.askStop(-1)
		return false
	case callJobLogs, callJobWait, callJobStop:
		v.attendJob(c)
		return false
	case callAllow, callRevoke:
		v.granting.Lock()
		defer v.granting.Unlock()
	}
	v.mu.Lock()
	var err error
	switch v.used = time.Now(); c.errand {
	case callTerminal:
		if err = v.takeSeat(&c.order, &r.result); err == nil {
			fds, err = v.box.terminal()
		}
	case callOpen:
		fds, err = v.openFile(c.name, &r.result)
	case callWrite:
		err = v.writeFile(c.name, c.data, &r.result)
	case callAllow, callRevoke:
		err = v.regrant(c.flags, c.errand == callAllow, &r.result)
	case callEndTurn:
		err = v.endTurn(&r.result)
	case callRelease:
		err = v.release(&r.result, "apply, discard and undo")
	}
	r.result.fail(err)
	r.result.scrub(v.secrets.Set())
	v.mu.Unlock()
	defer closeAll(fds)
	return v.answer(r, fds...)
}

// takeSeat keeps a sandbox that suits this caller's command standing for it.
func (v *caller) takeSeat(o *order, result *Result) error {
	if v.seated {
		return nil
	}
	if err := v.joinTurn(o.Turn, result); err != nil {
		return err
	}
	if err := v.learnLocators(o.Locators, result); err != nil {
		return err
	}
	err := v.enter(result, 0)
	v.seated = err == nil
	return err
}

// answer sends a last reply. A list of changes can be too long for a message.
func (v *caller) answer(r reply, fds ...int) bool {
	err := v.conn.Send(&r, fds...)
	if n := len(r.result.Changes); err != nil && n > 0 {
		r.result.Changes = nil
		r.result.notes = append(slices.Clip(r.result.notes), fault.New(fmt.Sprintf("the result leaves out its %d changes, which are too many", n), "see cordon diff --stat, or cordon history"))
		err = v.conn.Send(&r, fds...)
	}
	if err != nil {
		_ = unix.Shutdown(int(v.conn), unix.SHUT_RDWR) // so that neither side waits for the other
	}
	return err == nil
}
