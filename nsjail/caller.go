package nsjail

import (
	"fmt"
	"os"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/internal/wire"
)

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
	v.counted = !v.lasting.stopping.Load()
	if v.counted {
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
	v.used = time.Now()
	switch c.errand {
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
	case callJudgeWrite:
		r.data, err = v.judgeWrite(c.name, &r.result)
	case callScrub:
		v.secrets.Add(c.order.Secrets)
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
