package nsjail

import (
	"fmt"
	"io"
	"os"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/internal/pid1"
	"github.com/cordon/cordon/internal/session"
)

// maxEndedJobs is how many jobs a session remembers after their end.
const maxEndedJobs = 32

// job is a Job, as its supervisor has it.
type job struct {
	Job
	task     *task
	detached bool
	log      session.Log
	// feeds counts the pipes that lead to the log.
	feeds sync.WaitGroup
	// ended closes once result is set.
	ended  chan struct{}
	result Result
}

// run runs a caller's command, and returns when the caller has heard of its end and has gone.
func (v *caller) run(o *order, streams []int) {
	var r reply
	var output *os.File
	var t *task
	var err error
	if o.Detach {
		streams, output, err = jobStreams()
	}
	v.mu.Lock()
	if err == nil {
		t, err = v.begin(o, streams, &r.result)
	}
	if err == nil {
		v.telling.Add(1)
	}
	v.mu.Unlock()
	if closeAll(streams); err != nil {
		_ = output.Close() // it may be nil
		r.result.fail(err)
		v.answer(r)
		return
	}
	if o.Detach {
		v.detach(t, output, &r)
		return
	}
	v.attend(t, &r)
}

// jobStreams returns /dev/null, and one pipe for both outputs.
func jobStreams() (fds []int, output *os.File, err error) {
	var s streams
	if _, err = s.null(); err == nil {
		_, output, err = s.pipe(1)
	}
	return s.lent, output, err
}

// begin starts a command, with the lock held.
func (v *caller) begin(o *order, streams []int, result *Result) (*task, error) {
	if o.Detach && !v.profile.Commands.Background {
		return nil, fault.New("the profile lets no command run in the background", "run it without --detach, or set commands.background to true")
	}
	if err := v.takeSeat(o, result); err != nil {
		return nil, err
	}
	if limit := v.profile.Commands.PerTurn; limit > 0 && v.inTurn >= limit {
		return nil, refuse(o.Args, fmt.Sprintf("this turn has run %d commands, which is all that commands.perTurn allows", limit),
			"the person ends the turn with: cordon session end-turn "+v.name)
	}
	v.approved = append(v.approved, o.Approved...)
	v.secrets.Add(o.Secrets) // a later command may print what this one has stored
	if len(streams) == 2 {
		streams = append(streams, streams[1])
	}
	t, err := v.box.start(o, streams)
	if err == nil {
		v.commands, v.inTurn = v.commands+1, v.inTurn+1
		v.addTitle(commandLine(o.Args))
	}
	return t, err
}

// attend joins a command to its caller. If the caller dies first, so does all that the command has started.
func (v *caller) attend(t *task, r *reply) {
	began := time.Now()
	answered, pipes := make(chan struct{}), make(chan []int, 1)
	go func() {
		defer close(pipes)
		for {
			var c call
			fds, err := v.conn.Receive(&c)
			select {
			case <-answered:
				if err != nil || c.errand == callAdopt {
					pipes <- fds
					return
				}
			default:
				if err != nil {
					t.signal(pid1.SignalAll, unix.SIGKILL)
					return
				}
				t.signal(c.verb, c.signal)
			}
		}
	}()
	event, heard := t.awaitExit(func() {
		// A command that stops again and again must not fill the socket of a caller that does not read.
		if waiting, _ := unix.IoctlGetInt(int(v.conn), unix.TIOCOUTQ); waiting == 0 {
			_ = v.conn.Send(&reply{more: true}) // the other goroutine learns of a lost caller
		}
	})
	var j *job
	if event.Left && t.timedOut.Load() {
		t.awaitEnd()
	} else if event.Left {
		j = v.newJob(t, began)
		j.feeds.Add(1)
	}
	v.conclude(t, event, heard, j, &r.result)
	close(answered)
	v.answer(*r)
	v.telling.Done()
	if j != nil {
		go v.outlast(j, func(result *Result) { result.ExitCode, result.Signal = r.result.ExitCode, r.result.Signal })
		defer j.feeds.Done()
	}
	for _, fd := range <-pipes {
		if pipe := os.NewFile(uintptr(fd), "pipe"); j != nil {
			v.feed(j, pipe)
		} else {
			_ = pipe.Close()
		}
	}
}

// awaitExit returns the command's last event, or false if init died.
func (t *task) awaitExit(stopped func()) (pid1.Event, bool) {
	for {
		switch event, heard := t.next(); {
		case heard && event.Kind == pid1.Stopped:
			stopped()
		case !heard || event.Kind != pid1.Started:
			return event, heard
		}
	}
}

// awaitEnd waits for the last of the command's processes.
func (t *task) awaitEnd() {
	for heard := true; heard; {
		_, heard = t.next()
	}
}

// conclude completes the Result of a command that has exited. If it has left a job, that takes its seat.
func (v *caller) conclude(t *task, event pid1.Event, heard bool, left *job, result *Result) {
	earlier := *result
	*result = t.conclude(event, heard)
	result.notes = append(earlier.notes, result.notes...)
	if result.fail(earlier.err()); left == nil {
		t.close()
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	if left != nil {
		v.users, result.Job = v.users+1, left.ID
	}
	v.seated = false
	v.leave(result)
	t.account(result)
	result.scrub(v.secrets.Set())
}

func (s *server) newJob(t *task, began time.Time) *job {
	s.mu.Lock()
	defer s.mu.Unlock()
	j := &job{
		Job:  Job{ID: randomName(s.name + "."), Command: shorten(s.secrets.Set().String(commandLine(t.Args))), Started: began, Running: true},
		task: t, detached: t.Detach, ended: make(chan struct{}),
	}
	s.jobs = append(s.jobs, j)
	return j
}

// detach makes a job of a command, once it has been found.
func (v *caller) detach(t *task, output *os.File, r *reply) {
	began := time.Now()
	event, heard := t.next()
	if !heard || event.Kind != pid1.Started {
		_ = output.Close()
		v.conclude(t, event, heard, nil, &r.result)
	} else {
		j := v.newJob(t, began)
		v.feed(j, output)
		v.seated, r.result.Job = false, j.ID
		go v.outlast(j, func(result *Result) {
			event, heard := t.awaitExit(func() {})
			t.awaitEnd()
			*result = t.conclude(event, heard)
		})
	}
	v.answer(*r) // the job goes on without its caller
	v.telling.Done()
}

// outlast sees a job to its end. exit fills in how its command ended.
func (s *server) outlast(j *job, exit func(*Result)) {
	t := j.task
	exit(&j.result)
	t.awaitEnd()
	t.close()
	// The pipes may have been passed to another job, which need not end.
	fed := make(chan struct{})
	go func() {
		j.feeds.Wait()
		close(fed)
	}()
	select {
	case <-fed:
	case <-time.After(lingerTime):
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	// Nobody need ever wait for the job, so the next command hears of its clean-up too.
	var cleanUp Result
	s.leave(&cleanUp)
	s.keepNotes(cleanUp)
	j.result.Changes = cleanUp.Changes
	j.result.note(cleanUp.notes...)
	if j.result.fail(cleanUp.err()); j.detached {
		t.account(&j.result)
	}
	j.result.scrub(s.secrets.Set())
	j.result.Duration, j.ExitCode, j.Running, j.task = time.Since(j.Started), j.result.ExitCode, false, nil
	close(j.ended)
	ended := 0
	for i, old := range slices.Backward(s.jobs) {
		if old.Running {
			continue
		} else if ended++; ended > maxEndedJobs {
			s.jobs = slices.Delete(s.jobs, i, i+1)
		}
	}
}

// feed copies a pipe to a job's log, less the secrets that the session knows at each moment.
func (s *server) feed(j *job, pipe *os.File) {
	j.feeds.Go(func() {
		log := s.secrets.Writer(&j.log)
		_, _ = io.Copy(log, pipe) // a Log takes everything
		_, _ = log.Close(), pipe.Close()
	})
}

// attendJob answers a call about a job.
func (v *caller) attendJob(c *call) {
	var r reply
	v.mu.Lock()
	i := slices.IndexFunc(v.jobs, func(j *job) bool { return j.ID == c.name })
	if v.used = time.Now(); i < 0 {
		v.mu.Unlock()
		r.result.fail(noSuchJob(c.name))
		v.answer(r)
		return
	}
	j := v.jobs[i]
	t := j.task
	v.mu.Unlock()
	if c.errand == callJobStop && t != nil {
		t.end()
	}
	gone := make(chan struct{})
	go func() {
		_, _ = v.conn.Receive(new(call)) // nothing comes but the end
		close(gone)
	}()
	defer func() { <-gone }()
	for ended := false; ; {
		var more <-chan struct{}
		if c.errand == callJobLogs {
			piece := reply{more: true}
			piece.data, piece.offset, more = j.log.Since(c.offset)
			if c.offset = piece.offset; v.conn.Send(&piece) != nil {
				return
			}
			ended = ended || !c.follow
		}
		if ended {
			break
		}
		select {
		case <-more:
		case <-j.ended:
			ended = true
		case <-gone:
			return
		}
	}
	if c.errand == callJobWait {
		r.result = j.result
	}
	v.answer(r)
}
