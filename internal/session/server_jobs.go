package session

import (
	"io"
	"math"
	"os"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/commands"
	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/internal/sandbox/protocol"
	"github.com/cordon/cordon/internal/supervisor"
)

// maxEndedJobs is how many jobs a session remembers after their end.
const maxEndedJobs = 32

// job is a Job, as its supervisor has it.
type job struct {
	Job
	task     *supervisor.Task
	detached bool
	log      jobLog
	// copiers counts the pipes that lead to the log.
	copiers sync.WaitGroup
	// unfollow ends the messages that come while it runs. notes, under the server's lock, are those so far.
	unfollow func()
	notes    []error
	// ended closes once result is set.
	ended  chan struct{}
	result supervisor.Result
}

// jobStreams returns a job's input, which is /dev/null, and the pipe for both its outputs. output reads that.
func jobStreams() (fds []int, output *os.File, err error) {
	null, err := unix.Open(os.DevNull, unix.O_RDWR|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, nil, err
	}
	var ends [2]int
	if err := unix.Pipe2(ends[:], unix.O_CLOEXEC); err != nil {
		return []int{null}, nil, err
	}
	// Only our end does not block: programs do not expect EAGAIN.
	_ = unix.SetNonblock(ends[0], true) // a pipe always takes this
	return []int{null, ends[1]}, os.NewFile(uintptr(ends[0]), "pipe"), nil
}

func (s *server) newJob(t *supervisor.Task, began time.Time) *job {
	s.mu.Lock()
	defer s.mu.Unlock()
	command := supervisor.ShortCommand(s.secrets.Set().String(commands.Quote(t.Args)))
	j := &job{
		Job:  Job{ID: randomName(s.name + "."), Command: command, Started: began, Running: true},
		task: t, detached: t.Detach, ended: make(chan struct{}),
	}
	warn := func(note error) {
		s.mu.Lock()
		defer s.mu.Unlock()
		j.logNotes(note)
	}
	j.unfollow = t.FollowServers(warn, t.FollowGuard(false, s.secrets.Set, warn))
	s.jobs = append(s.jobs, j)
	return j
}

// logNotes puts notes, which must be scrubbed, in the job's log, and keeps them for whoever waits. It needs the server's lock.
func (j *job) logNotes(notes ...error) {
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
func (sc *serverConn) detach(t *supervisor.Task, output *os.File, r *reply) {
	began := time.Now()
	event, heard := t.Next()
	if !heard || event.Kind != protocol.Started {
		_ = output.Close()
		sc.finishCommand(t, event, heard, nil, &r.result)
	} else {
		j := sc.newJob(t, began)
		sc.copyToLog(j, output)
		sc.acquired, r.result.Job, r.result.Ports = false, j.ID, t.Ports()
		go sc.waitJob(j, func(result *supervisor.Result) {
			event, heard := t.AwaitExit(func() {})
			t.AwaitEnd()
			*result = t.Outcome(event, heard)
		})
	}
	sc.sendReply(*r) // the job goes on without its caller
	sc.waiters.Done()
}

// waitJob sees a job to its end. exit fills in how its command ended.
func (s *server) waitJob(j *job, exit func(*supervisor.Result)) {
	t := j.task
	exit(&j.result)
	t.AwaitEnd()
	t.Close()
	// The pipes may have been passed to another job, which need not end.
	fed := make(chan struct{})
	go func() {
		j.copiers.Wait()
		close(fed)
	}()
	select {
	case <-fed:
	case <-time.After(teardownDelay):
	}
	j.unfollow()
	s.mu.Lock()
	defer s.mu.Unlock()
	// Nobody need ever wait for the job, so the next command hears of its clean-up too.
	var cleanUp supervisor.Result
	s.removeRecordedUser(t.Recorder, &cleanUp)
	if !j.detached {
		t.AddUnsaved(&cleanUp)
	}
	cleanUp.Scrub(s.secrets.Set())
	j.logNotes(cleanUp.Notes...)
	s.keepNotes(cleanUp)
	j.result.Changes, j.result.ChangesTruncated = cleanUp.Changes, cleanUp.ChangesTruncated
	j.result.Fail(cleanUp.Err())
	if j.detached {
		t.AddObserved(&j.result)
	}
	j.result.Scrub(s.secrets.Set())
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

// copyToLog copies a pipe to a job's log, less the secrets that the session knows at each moment.
func (s *server) copyToLog(j *job, pipe *os.File) {
	j.copiers.Go(func() {
		log := s.secrets.Writer(&j.log)
		_, _ = io.Copy(log, pipe) // a Log takes everything
		_, _ = log.Close(), pipe.Close()
	})
}

// serveJobCall answers a call about a job.
func (sc *serverConn) serveJobCall(c *call) {
	var r reply
	sc.mu.Lock()
	i := slices.IndexFunc(sc.jobs, func(j *job) bool { return j.ID == c.name })
	sc.used = time.Now()
	if i < 0 {
		sc.mu.Unlock()
		r.result.Fail(noSuchJob(c.name))
		sc.sendReply(r)
		return
	}
	j := sc.jobs[i]
	t := j.task
	sc.mu.Unlock()
	if c.method == methodJobStop && t != nil {
		t.Terminate()
	}
	gone := make(chan struct{})
	go func() {
		_, _ = sc.conn.Receive(new(call)) // nothing comes but the end
		close(gone)
	}()
	defer func() { <-gone }()
	for ended, told := false, 0; ; {
		var more <-chan struct{}
		if c.method == methodJobWait {
			_, _, more = j.log.Since(math.MaxInt64) // each note is written there too
			sc.mu.Lock()
			notes := j.notes[told:]
			sc.mu.Unlock()
			told += len(notes)
			if len(notes) > 0 && sc.conn.Send(&reply{more: true, result: supervisor.Result{Notes: notes}}) != nil {
				return
			}
		}
		if c.method == methodJobLogs {
			piece := reply{more: true}
			piece.data, piece.offset, more = j.log.Since(c.offset)
			c.offset = piece.offset
			if sc.conn.Send(&piece) != nil {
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
	if c.method == methodJobWait {
		r.result = j.result
	}
	sc.sendReply(r)
}
