package session

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/internal/fsat"
	"github.com/cordon/cordon/internal/plan"
	"github.com/cordon/cordon/internal/supervisor"
	"github.com/cordon/cordon/internal/workspace/changes"
)

// sandboxState is a session's sandbox. It is taken down, while nothing runs, whenever
// the end of a single run would do more than kill: apply what was staged, or
// finish a clean-up. The next use builds it again. The methods need the server's lock.
type sandboxState struct {
	// sandbox is nil while the sandbox is down.
	sandbox *supervisor.Sandbox
	// readRoots and writeRoots are the sandbox's for the file tools. They are found before any
	// command runs: with no mounts, one can put a link in a granted folder's place.
	readRoots, writeRoots []string
	// users counts the commands and jobs in it.
	users int
	// outdated says that the sandbox has a grant which has been revoked.
	outdated bool
	// sources are the plan's when the sandbox was built, and checked is when it was last found current.
	sources []fsat.Identity
	checked time.Time
	// latest is the plan that was last found to be the sandbox's, or nil.
	latest *plan.Plan
	// pending is what the next command's caller is to hear of.
	pending []error
	// waiters counts the callers who wait for a command's end.
	waiters sync.WaitGroup
}

const (
	// maxUsers bounds init's threads and the supervisor's descriptors.
	maxUsers = 256
	// teardownDelay spares a staged session a launch for each of many files.
	teardownDelay = 250 * time.Millisecond
	maxPending    = 20
	// initTimeout bounds a wait for an init that hangs in a file system.
	initTimeout = 30 * time.Second
)

// build launches the sandbox.
func (s *server) build(result *supervisor.Result) (err error) {
	config := supervisor.Config{
		Profile: s.profile, Host: s.host, Session: &s.persistent, Gateway: true,
		Staging: s.stage, Workspace: s.request.Workspace, OpenChanges: changes.Open,
	}
	if s.sandbox, err = config.Launch(result, func() {}); err != nil {
		return err
	}
	s.readRoots, s.writeRoots = s.sandbox.Plan.FileRoots(false), s.sandbox.Plan.FileRoots(true)
	s.outdated = false
	result.AddNotes(s.sandbox.PortNotes...)
	if s.persistent.TmpLost {
		s.persistent.TmpLost = false
		result.AddNotes(errors.New("the session's temporary files could not be kept"))
	}
	s.latest, s.sources, s.checked = s.sandbox.Plan, s.sandbox.Plan.Sources(), time.Now()
	return s.sandbox.SetInitTimeout(initTimeout)
}

// hasOverlay reports whether the sandbox runs, and its writes are staged.
func (s *server) hasOverlay() bool { return s.sandbox != nil && s.sandbox.Stage != nil }

// teardown takes the sandbox down, and does all that follows a run.
func (s *server) teardown(result *supervisor.Result) {
	if s.sandbox == nil {
		return
	}
	// Commands are left only when the session stops.
	for _, recorder := range s.recorders {
		recorder.NoteOthersChanges()
	}
	s.sandbox.Close(result)
	for _, recorder := range s.recorders {
		recorder.Close(result)
	}
	s.sandbox.Stage.Close(result, s.label(), strings.Join(s.titles, "; "))
	s.sandbox, s.titles = nil, nil
}

// addUser makes sure that the sandbox runs, and counts one more user. removeUser must follow. It may
// have been out of date for as long as lag.
func (s *server) addUser(result *supervisor.Result, lag time.Duration) error {
	if s.sandbox != nil && !s.sandbox.Alive() {
		s.sandbox.Kill()
		s.awaitEmpty()
	}
	switch {
	case s.persistent.Stopping.Load():
		return fault.New("session "+s.name+" is stopping", "try again, which starts it afresh")
	case s.users >= maxUsers:
		return fault.New(fmt.Sprintf("session %s runs %d commands and jobs, which is the most", s.name, maxUsers), "wait for some, or cordon job stop")
	case s.sandbox != nil && (s.outdated || !s.sandbox.Alive()):
		result.AddNotes(s.sandbox.GuardError())
		if !s.outdated {
			result.AddNotes(errors.New("the session's sandbox had ended, and was built again"))
		}
		if err := s.teardownWhenEmpty(result, "a grant has been taken back, and commands"); err != nil {
			return err
		}
	}
	if s.sandbox != nil {
		stale := s.users == 0 && (s.sandbox.CompanionFailed() || time.Since(s.checked) > lag && !s.isCurrent())
		if stale || s.sandbox.Guard != nil && !s.sandbox.Guard.Resume() {
			s.teardown(result)
		}
	}
	if s.sandbox == nil {
		result.AddNotes(supervisor.RecoverKilled(*s.host.State)...)
		if err := s.build(result); err != nil {
			return err
		}
	}
	result.AddNotes(s.pending...)
	s.users, s.pending = s.users+1, nil
	return nil
}

// removeUser does what can be done after a user, and adds that to result.
func (s *server) removeUser(result *supervisor.Result) {
	s.users, s.used = s.users-1, time.Now()
	if s.sandbox == nil { // the session has stopped
		return
	}
	s.sandbox.CleanUpPlanted(result)
	done := s.users == 0 && (s.hasOverlay() || s.transient || s.outdated || !s.sandbox.Alive())
	if !done && s.sandbox.Guard != nil {
		notes, settled := s.sandbox.Guard.Checkpoint()
		result.AddNotes(notes...)
		done = s.users == 0 && !settled
	}
	if done {
		s.teardown(result)
	} else {
		s.pauseGuard()
		if s.hasOverlay() {
			s.listStaged(result)
		}
	}
}

// pauseGuard keeps an idle session from taking the user's own new files for a command's.
func (s *server) pauseGuard() {
	if s.users == 0 && s.sandbox.Guard != nil {
		s.sandbox.Guard.Pause()
	}
}

// listStaged tells what is staged, while others still run.
func (s *server) listStaged(result *supervisor.Result) {
	store, err := changes.Peek(*s.host.State, s.sandbox.Host.StageName)
	if err != nil {
		return
	}
	defer store.Close()
	found, _ := store.Staged() // what runs may change the tree under the look
	result.Changes = supervisor.RelativeChanges(found, s.request.Workspace)
	if len(found) > 0 && s.stage == supervisor.Undoable {
		result.AddNotes(fault.New("the changes stay staged until the session's other commands and jobs have ended", "see cordon job list"))
	}
}

// scheduleTeardown is for a sandbox in which no command has run since the last clean-up.
// A staged one is taken down soon, unless it is used.
func (s *server) scheduleTeardown() {
	s.pauseGuard()
	if !s.hasOverlay() {
		return
	}
	time.AfterFunc(teardownDelay, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.users == 0 && time.Since(s.used) >= teardownDelay {
			var unheard supervisor.Result
			s.teardown(&unheard)
			s.keepNotes(unheard)
		}
	})
}

func (s *server) keepNotes(unheard supervisor.Result) {
	s.pending = slices.Concat(s.pending, unheard.Notes, unheard.Errors)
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

// teardownWhenEmpty takes the sandbox down for what, which is refused while anything runs.
func (s *server) teardownWhenEmpty(result *supervisor.Result, what string) error {
	s.awaitEmpty()
	if s.users == 0 {
		s.teardown(result)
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
	cause := fmt.Sprintf("%s must wait for session %s to rebuild its view, which would end what runs in it: %s",
		what, s.name, strings.Join(running, ", "))
	return fault.WithKind(fault.New(cause, fix), fault.Busy)
}
