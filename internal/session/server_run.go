package session

import (
	"fmt"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/commands"
	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/internal/fsat"
	"github.com/cordon/cordon/internal/sandbox/protocol"
	"github.com/cordon/cordon/internal/supervisor"
)

// run runs a caller's command, and returns when the caller has heard of its end and has gone.
func (sc *serverConn) run(o *supervisor.RunRequest, streams []int) {
	var r reply
	var output *os.File
	var t *supervisor.Task
	var err error
	if o.Detach {
		var own []int
		own, output, err = jobStreams()
		streams = append(own, streams...)
	}
	sc.mu.Lock()
	if err == nil {
		t, err = sc.startCommand(o, streams, &r.result)
	}
	if err == nil {
		sc.waiters.Add(1)
	}
	sc.mu.Unlock()
	fsat.CloseAll(streams)
	if err != nil {
		_ = output.Close() // it may be nil
		r.result.Fail(err)
		sc.sendReply(r)
		return
	}
	if o.Detach {
		sc.detach(t, output, &r)
		return
	}
	sc.waitCommand(t, &r)
}

// startCommand starts a command, with the lock held.
func (sc *serverConn) startCommand(o *supervisor.RunRequest, streams []int, result *supervisor.Result) (*supervisor.Task, error) {
	if o.Detach && !sc.profile.Commands.Background {
		return nil, fault.New("the profile lets no command run in the background", "run it without --detach, or set commands.background to true")
	}
	if err := sc.acquire(o, result); err != nil {
		return nil, err
	}
	if limit := sc.profile.Commands.PerTurn; limit > 0 && sc.inTurn >= limit {
		return nil, supervisor.Refuse(o.Args, fmt.Sprintf("this turn has run %d commands, which is all that commands.perTurn allows", limit),
			"the person ends the turn with: cordon session end-turn "+sc.name)
	}
	sc.approved = append(sc.approved, o.Approved...)
	sc.secrets.Add(o.Secrets) // a later command may print what this one has stored
	if o.Detach {
		streams = slices.Concat(streams[:2], streams[1:]) // a job has one pipe for both outputs
	}
	title := commands.Quote(o.Args)
	o.Recorder = sc.newRecorder(o.ListChanges, title)
	t, err := sc.sandbox.Start(o, streams)
	if err != nil {
		sc.forgetRecorder(o.Recorder)
		return nil, err
	}
	sc.commands, sc.inTurn = sc.commands+1, sc.inTurn+1
	sc.addTitle(title)
	return t, nil
}

// waitCommand joins a command to its caller. If the caller dies first, or cancels it, all that it has started ends.
func (sc *serverConn) waitCommand(t *supervisor.Task, r *reply) {
	began := time.Now()
	var cancelled atomic.Bool
	answered, pipes := make(chan struct{}), make(chan []int, 1)
	go func() {
		defer close(pipes)
		for {
			var c call
			fds, err := sc.conn.Receive(&c)
			select {
			case <-answered:
				if err != nil || c.method == methodAdoptPipes {
					pipes <- fds
					return
				}
			default:
				if err != nil {
					t.Signal(protocol.SignalAll, unix.SIGKILL)
					return
				}
				if asksToEnd(c.signal) {
					cancelled.Store(true)
				}
				t.Signal(c.verb, c.signal)
			}
		}
	}()
	var sending sync.Mutex
	tell := func(notes ...error) {
		sending.Lock()
		defer sending.Unlock()
		_ = sc.conn.Send(&reply{more: true, result: supervisor.Result{Notes: notes}}) // the other goroutine learns of a lost caller
	}
	warn := func(note error) { tell(note) }
	unfollow := t.FollowServers(warn, t.FollowGuard(true, sc.secrets.Set, warn))
	event, heard := t.AwaitExit(func() {
		// A command that stops again and again must not fill the socket of a caller that does not read.
		if waiting, _ := unix.IoctlGetInt(int(sc.conn), unix.TIOCOUTQ); waiting == 0 {
			tell()
		}
	})
	var j *job
	switch {
	case !event.Left:
	case t.HasTimedOut():
		t.AwaitEnd()
	case cancelled.Load() || event.Status.Signal() == unix.SIGINT: // Ctrl-C comes by the terminal, and not by a call
		// Whoever cancels a command waits for its pipes to close, and wants no job.
		t.Terminate()
		t.AwaitEnd()
	default:
		j = sc.newJob(t, began)
		j.copiers.Add(1)
	}
	unfollow()
	sc.finishCommand(t, event, heard, j, &r.result)
	close(answered)
	sc.sendReply(*r)
	sc.waiters.Done()
	if j != nil {
		go sc.waitJob(j, func(result *supervisor.Result) {
			result.ExitCode, result.Signal = r.result.ExitCode, r.result.Signal
			t.AwaitEnd()
			if t.HasTimedOut() { // the command's own status would hide what ended the job
				*result = t.Outcome(event, heard)
			}
		})
		defer j.copiers.Done()
	}
	for _, fd := range <-pipes {
		pipe := os.NewFile(uintptr(fd), "pipe")
		if j != nil {
			sc.copyToLog(j, pipe)
		} else {
			_ = pipe.Close()
		}
	}
}

func asksToEnd(signal syscall.Signal) bool {
	return slices.Contains([]syscall.Signal{unix.SIGTERM, unix.SIGINT, unix.SIGHUP, unix.SIGQUIT, unix.SIGKILL}, signal)
}

// finishCommand completes the Result of a command that has exited.
// If it has left a job, that takes its place as a user of the sandbox.
func (sc *serverConn) finishCommand(t *supervisor.Task, event protocol.Event, heard bool, left *job, result *supervisor.Result) {
	earlier := *result
	*result = t.Outcome(event, heard)
	result.Notes = append(earlier.Notes, result.Notes...)
	result.Fail(earlier.Err())
	if left == nil {
		t.Close()
	}
	sc.mu.Lock()
	defer sc.mu.Unlock()
	sc.acquired = false
	if left == nil {
		sc.removeRecordedUser(t.Recorder, result)
	} else {
		sc.users, result.Job = sc.users+1, left.ID
		t.Recorder.NoteOthersChanges()
		sc.removeUser(result)
		t.Recorder.Checkpoint(result)
	}
	t.AddObserved(result)
	result.Scrub(sc.secrets.Set())
}
