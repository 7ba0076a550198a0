package nsjail

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/internal/fsat"
	"github.com/cordon/cordon/internal/plan"
	"github.com/cordon/cordon/internal/workspace/changes"
)

// room is a session's sandbox. It is taken down, while nothing runs, whenever
// the end of a single run would do more than kill: apply what was staged, or
// finish a clean-up. The next use builds it again. The methods need the server's lock.
type room struct {
	// box is nil while the sandbox is down.
	box *launch
	// readRoots and writeRoots are box's for the file tools. They are found before any
	// command runs: with no mounts, one can put a link in a granted folder's place.
	readRoots, writeRoots []string
	// users counts the commands and jobs in it.
	users int
	// outdated says that box has a grant which has been revoked.
	outdated bool
	// sources are the plan's when box was built, and checked is when it was last found current.
	sources []fsat.Identity
	checked time.Time
	// latest is the plan that was last found to be box's, or nil.
	latest *plan.Plan
	// pending is what the next command's caller is to hear of.
	pending []error
	// telling counts the callers who wait for a command's end.
	telling sync.WaitGroup
}

const (
	// maxUsers bounds init's threads and the supervisor's descriptors.
	maxUsers = 256
	// lingerTime spares a staged session a launch for each of many files.
	lingerTime = 250 * time.Millisecond
	maxPending = 20
	// initPatience bounds a wait for an init that hangs in a file system.
	initPatience = 30 * time.Second
)

// build launches the sandbox.
func (s *server) build(result *Result) error {
	w := wish{profile: s.profile, host: s.host, session: &s.lasting, gateway: true}
	stage, notes, err := openStage(s.stage, s.profile, &w.host, s.request.Workspace, changes.Open)
	result.note(notes...)
	if err != nil {
		return err
	}
	w.stage = stage
	if s.box, err = w.launch(result, func() {}); err != nil {
		stage.close(result, "", "")
		return err
	}
	s.readRoots, s.writeRoots = s.box.plan.FileRoots(false), s.box.plan.FileRoots(true)
	s.outdated = false
	if s.lasting.lost {
		s.lasting.lost = false
		result.note(errors.New("the session's temporary files could not be kept"))
	}
	s.latest, s.sources, s.checked = s.box.plan, s.box.plan.Sources(), time.Now()
	return s.box.control.SetTimeout(initPatience)
}

// demolish takes the sandbox down, and does all that follows a run.
func (s *server) demolish(result *Result) {
	if s.box == nil {
		return
	}
	s.box.close(result)
	s.box.stage.close(result, s.label(), strings.Join(s.titles, "; "))
	s.box, s.titles = nil, nil
}

// standing is false once init has gone, or has been told to.
func (l *launch) standing() bool {
	gone := []unix.PollFd{{Fd: int32(l.control), Events: unix.POLLRDHUP}}
	n, _ := unix.Poll(gone, 0)
	return n <= 0 && len(l.breach) == 0 && !l.deaf
}

// enter makes the sandbox stand for one more user. leave must follow. It may
// have been out of date for as long as lag.
func (s *server) enter(result *Result, lag time.Duration) error {
	if s.box != nil && !s.box.standing() {
		s.box.kill()
		s.awaitEmpty()
	}
	switch {
	case s.lasting.stopping.Load():
		return fault.New("session "+s.name+" is stopping", "try again, which starts it afresh")
	case s.users >= maxUsers:
		return fault.New(fmt.Sprintf("session %s runs %d commands and jobs, which is the most", s.name, maxUsers), "wait for some, or cordon job stop")
	case s.box != nil && (s.outdated || !s.box.standing()):
		if len(s.box.breach) > 0 {
			result.note(s.box.breached())
		}
		if !s.outdated {
			result.note(errors.New("the session's sandbox had ended, and was built again"))
		}
		if err := s.release(result, "a grant has been taken back, and commands"); err != nil {
			return err
		}
	}
	if s.box != nil && (s.users == 0 && time.Since(s.checked) > lag && !s.current() || s.box.guard != nil && !s.box.guard.Wake()) {
		s.demolish(result)
	}
	if s.box == nil {
		result.note(recoverKilled(*s.host.State)...)
		if err := s.build(result); err != nil {
			return err
		}
	}
	result.note(s.pending...)
	s.users, s.pending = s.users+1, nil
	return nil
}

// leave does what can be done after a user, and adds that to result.
func (s *server) leave(result *Result) {
	s.users, s.used = s.users-1, time.Now()
	if s.box == nil { // the session has stopped
		return
	}
	done := s.users == 0 && (s.stage != Direct || s.transient || s.outdated || !s.box.standing())
	if !done && s.box.guard != nil {
		notes, settled := s.box.guard.Review()
		result.note(notes...)
		done = s.users == 0 && !settled
	}
	if done {
		s.demolish(result)
	} else {
		s.rest()
		if s.stage != Direct {
			s.peek(result)
		}
	}
}

// rest keeps an idle session from taking the user's own new files for a command's.
func (s *server) rest() {
	if s.users == 0 && s.box.guard != nil {
		s.box.guard.Rest()
	}
}

// peek tells what is staged, while others still run.
func (s *server) peek(result *Result) {
	store, err := changes.Peek(*s.host.State, s.request.Workspace)
	if err != nil {
		return
	}
	defer store.Close()
	found, _ := store.Staged() // what runs may change the tree under the look
	result.Changes = relative(found, s.request.Workspace)
	if len(found) > 0 && s.stage == Undoable {
		result.note(fault.New("the changes stay staged until the session's other commands and jobs have ended", "see cordon job list"))
	}
}

// linger is for a sandbox in which no command has run since it was last settled. A staged one is taken down soon, unless it is used.
func (s *server) linger() {
	s.rest()
	if s.stage == Direct {
		return
	}
	time.AfterFunc(lingerTime, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.users == 0 && time.Since(s.used) >= lingerTime {
			var unheard Result
			s.demolish(&unheard)
			s.keepNotes(unheard)
		}
	})
}

func (s *server) keepNotes(unheard Result) {
	s.pending = slices.Concat(s.pending, unheard.notes, unheard.errs)
	s.pending = s.pending[:min(len(s.pending), maxPending)]
}

// awaitEmpty gives the users a moment to go: the tail of a pipeline outlives its shell.
func (s *server) awaitEmpty() {
	for tries := 0; s.users > 0 && tries < 50; tries++ {
		s.mu.Unlock()
		time.Sleep(10 * time.Millisecond)
		s.mu.Lock()
	}
}

// release takes the sandbox down for what, which is refused while anything runs.
func (s *server) release(result *Result, what string) error {
	s.awaitEmpty()
	if s.users == 0 {
		s.demolish(result)
		return nil
	}
	running, fix := []string{}, "wait for it to end"
	for _, j := range s.jobs {
		if j.Running {
			running, fix = append(running, fmt.Sprintf("job %s (%s)", j.ID, j.Command)), "wait, or cordon job stop "+j.ID
		}
	}
	if len(running) < s.users {
		running = append(running, "a command")
	}
	return fault.New(fmt.Sprintf("%s must wait for session %s to rebuild its view, which would end what runs in it: %s", what, s.name, strings.Join(running, ", ")), fix)
}
