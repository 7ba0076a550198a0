package session

import (
	"fmt"
	"os"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/internal/fsat"
	"github.com/cordon/cordon/internal/plan"
	"github.com/cordon/cordon/internal/supervisor"
	"github.com/cordon/cordon/internal/wire"
)

// serve serves one caller.
func (s *server) serve(conn wire.Conn) {
	sc := &serverConn{server: s, conn: conn}
	defer sc.close()
	if !s.lock.authenticate(conn, new(hello)) || !sc.sendHelloReply() {
		return
	}
	for {
		var c call
		fds, err := conn.Receive(&c)
		if err != nil || !sc.handle(&c, fds) {
			return
		}
	}
}

// serverConn is one connection, as the supervisor sees it.
type serverConn struct {
	*server
	conn wire.Conn
	// counted and acquired say that it is among the callers, and among the sandbox's users.
	counted, acquired bool
	copy              *copying
	// checkedAhead is the plan that checkAhead has found current.
	checkedAhead *plan.Plan
}

func (sc *serverConn) sendHelloReply() bool {
	sc.mu.Lock()
	w := helloReply{
		version: protocolVersion, pid: os.Getpid(), config: sc.config, workspace: sc.request.Workspace, home: sc.profile.Home,
		policy: sc.policy, widened: sc.widened, grants: sc.grants, approved: sc.approved, secrets: sc.secrets.List(),
		started: sc.began.UnixNano(), used: sc.used.UnixNano(), commands: sc.commands, ports: sc.persistent.Ports(),
	}
	for _, j := range sc.jobs {
		listed := j.Job
		if j.Running {
			listed.Ports = w.ports
		}
		w.jobs = append(w.jobs, listed)
	}
	sc.counted = !sc.persistent.Stopping.Load()
	if sc.counted {
		sc.callers++
	}
	sc.mu.Unlock()
	return sc.counted && sc.conn.Send(&w) == nil
}

func (sc *serverConn) close() {
	sc.conn.Close()
	sc.mu.Lock()
	defer sc.mu.Unlock()
	if sc.counted {
		sc.callers--
	}
	var unheard supervisor.Result
	if sc.acquired {
		sc.removeUser(&unheard)
	}
	sc.endCopy(&unheard)
	sc.keepNotes(unheard)
}

// handle answers a call, and reports whether another may follow.
func (sc *serverConn) handle(c *call, fds []int) bool {
	if c.method == methodExpect {
		fsat.CloseAll(fds)
		sc.checkAhead()
		return true
	}
	if err := sc.followProfile(c.method); err != nil {
		fsat.CloseAll(fds)
		var r reply
		r.result.Fail(err)
		return sc.sendReply(r) && c.method != methodRun // a copy goes on after a failed look at its target
	}
	if c.method == methodRun {
		sc.run(&c.run, fds)
		return false
	}
	fsat.CloseAll(fds)
	var r reply
	fds = nil
	switch c.method {
	case methodStop:
		if sc.askStop(sc.conn) {
			select {} // the connection is the main goroutine's now
		}
		return false
	case methodStopOnClose:
		_, _ = sc.conn.Receive(new(call)) // nothing comes but the end
		sc.askStop(-1)
		return false
	case methodJobLogs, methodJobWait, methodJobStop:
		sc.serveJobCall(c)
		return false
	case methodAllow, methodRevoke:
		sc.granting.Lock()
		defer sc.granting.Unlock()
	}
	sc.mu.Lock()
	var err error
	sc.used = time.Now()
	switch c.method {
	case methodTerminal:
		if err = sc.acquire(&c.run, &r.result); err == nil {
			fds, err = sc.sandbox.Terminal()
		}
	case methodPorts:
		if err = sc.acquire(&c.run, &r.result); err == nil {
			r.result.Ports = sc.sandbox.Ports()
		}
	case methodCopy:
		fds, err = sc.serveCopy(c, &r.result)
	case methodEndCopy:
		sc.endCopy(&r.result)
	case methodOpen:
		fds, err = sc.openFile(c.name, &r.result)
	case methodWrite:
		err = sc.writeFile(c.name, c.data, &r.result)
	case methodAllow, methodRevoke:
		err = sc.updateGrants(c.flags, c.method == methodAllow, &r.result)
	case methodJudgeWrite:
		r.data, err = sc.writeToApprove(c.name, &r.result)
	case methodScrub:
		sc.secrets.Add(c.run.Secrets)
	case methodEndTurn:
		err = sc.endTurn("", &r.result)
	case methodReleaseStage:
		if sc.hasOverlay() {
			err = sc.teardownWhenEmpty(&r.result, "apply, discard and undo")
		}
	}
	r.result.Fail(err)
	r.result.Scrub(sc.secrets.Set())
	sc.mu.Unlock()
	defer fsat.CloseAll(fds)
	return sc.sendReply(r, fds...)
}

// followProfile comes before a call that the policy governs. A command's client has compared the policies itself.
func (sc *serverConn) followProfile(m method) error {
	switch {
	case m == methodOpen, m == methodWrite, m == methodJudgeWrite, m == methodCopy && sc.copy == nil:
		if _, err := sc.reloadBase(); err != nil {
			return err
		}
	case m != methodRun && m != methodTerminal && m != methodPorts:
		return nil
	}
	return sc.followSaved()
}

// acquire makes sure that a sandbox runs for this command, and holds it until removeUser. It needs the server's lock.
func (sc *serverConn) acquire(o *supervisor.RunRequest, result *supervisor.Result) error {
	if sc.acquired {
		return nil
	}
	if err := sc.joinTurn(o.Turn, result); err != nil {
		return err
	}
	if err := sc.addLocators(o.Locators, result); err != nil {
		return err
	}
	err := sc.addUser(result, sc.allowedLag(o))
	sc.acquired = err == nil
	return err
}

// sendReply sends a last reply. A list of changes can be too long for a message.
func (sc *serverConn) sendReply(r reply, fds ...int) bool {
	err := sc.conn.Send(&r, fds...)
	if n := len(r.result.Changes); err != nil && n > 0 {
		r.result.Changes, r.result.ChangesTruncated = nil, true
		cause := fmt.Sprintf("the result leaves out its %d changes, which are too many", n)
		r.result.Notes = append(slices.Clip(r.result.Notes), fault.New(cause, "see cordon diff --stat, or cordon history"))
		err = sc.conn.Send(&r, fds...)
	}
	if err != nil {
		_ = unix.Shutdown(int(sc.conn), unix.SHUT_RDWR) // so that neither side waits for the other
	}
	return err == nil
}
