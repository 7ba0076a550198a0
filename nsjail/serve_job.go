package nsjail

import (
	"io"
	"math"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/cordon/cordon/internal/commands"
	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/internal/sandbox/pid1"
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
	// unfollow ends the messages about files that go to quarantine. notes, under the server's lock, are those so far.
	unfollow func()
	notes    []error
	// ended closes once result is set.
	ended  chan struct{}
	result Result
}

// jobStreams returns /dev/null, and one pipe for both outputs.
func jobStreams() (fds []int, output *os.File, err error) {
	var s streams
	if _, err = s.null(); err == nil {
		_, output, err = s.pipe(1)
	}
	return s.lent, output, err
}

func (s *server) newJob(t *task, began time.Time) *job {
	s.mu.Lock()
	defer s.mu.Unlock()
	j := &job{
		Job:  Job{ID: randomName(s.name + "."), Command: shorten(s.secrets.Set().String(commands.Spell(t.Args))), Started: began, Running: true},
		task: t, detached: t.Detach, ended: make(chan struct{}),
	}
	j.unfollow = t.followGuard(false, s.secrets.Set, func(note error) {
		s.mu.Lock()
		defer s.mu.Unlock()
		j.tell(note)
	})
	s.jobs = append(s.jobs, j)
	return j
}

// tell puts notes, which must be scrubbed, in the job's log, and keeps them for whoever waits. It needs the server's lock.
func (j *job) tell(notes ...error) {
	for _, note := range notes {
		// The clean-up repeats what only logs have had.
		text := fault.Lines(note)
		if !slices.ContainsFunc(j.notes, func(told error) bool { return fault.Lines(told) == text }) {
			j.notes = append(j.notes, note)
			_, _ = io.WriteString(&j.log, text) // a Log takes everything
		}
	}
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
	j.unfollow()
	s.mu.Lock()
	defer s.mu.Unlock()
	// Nobody need ever wait for the job, so the next command hears of its clean-up too.
	var cleanUp Result
	s.leave(&cleanUp)
	cleanUp.scrub(s.secrets.Set())
	j.tell(cleanUp.notes...)
	s.keepNotes(cleanUp)
	j.result.Changes = cleanUp.Changes
	j.result.fail(cleanUp.err())
	if j.detached {
		t.account(&j.result)
	}
	j.result.scrub(s.secrets.Set())
	j.result.Duration, j.ExitCode, j.Running, j.task = time.Since(j.Started), j.result.ExitCode, false, nil
	close(j.ended)
	ended := 0
	for i, old := range slices.Backward(s.jobs) {
		if old.Running {
			continue
		} else {
			ended++
			if ended > maxEndedJobs {
				s.jobs = slices.Delete(s.jobs, i, i+1)
			}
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
	v.used = time.Now()
	if i < 0 {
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
	for ended, told := false, 0; ; {
		var more <-chan struct{}
		if c.errand == callJobWait {
			_, _, more = j.log.Since(math.MaxInt64) // each note is written there too
			v.mu.Lock()
			notes := j.notes[told:]
			v.mu.Unlock()
			told += len(notes)
			if len(notes) > 0 && v.conn.Send(&reply{more: true, result: Result{notes: notes}}) != nil {
				return
			}
		}
		if c.errand == callJobLogs {
			piece := reply{more: true}
			piece.data, piece.offset, more = j.log.Since(c.offset)
			c.offset = piece.offset
			if v.conn.Send(&piece) != nil {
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
