package nsjail

import (
	"fmt"
	"os"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/commands"
	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/internal/sandbox/pid1"
)

// run runs a caller's command, and returns when the caller has heard of its end and has gone.
func (v *caller) run(o *order, streams []int) {
	var r reply
	var output *os.File
	var t *task
	var err error
	if o.Detach {
		var own []int
		own, output, err = jobStreams()
		streams = append(own, streams...)
	}
	v.mu.Lock()
	if err == nil {
		t, err = v.begin(o, streams, &r.result)
	}
	if err == nil {
		v.telling.Add(1)
	}
	v.mu.Unlock()
	closeAll(streams)
	if err != nil {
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
	if o.Detach {
		streams = slices.Concat(streams[:2], streams[1:]) // a job has one pipe for both outputs
	}
	t, err := v.box.start(o, streams)
	if err == nil {
		v.commands, v.inTurn = v.commands+1, v.inTurn+1
		v.addTitle(commands.Spell(o.Args))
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
	var sending sync.Mutex
	tell := func(notes ...error) {
		sending.Lock()
		defer sending.Unlock()
		_ = v.conn.Send(&reply{more: true, result: Result{notes: notes}}) // the other goroutine learns of a lost caller
	}
	unfollow := t.followGuard(true, v.secrets.Set, func(note error) { tell(note) })
	event, heard := t.awaitExit(func() {
		// A command that stops again and again must not fill the socket of a caller that does not read.
		if waiting, _ := unix.IoctlGetInt(int(v.conn), unix.TIOCOUTQ); waiting == 0 {
			tell()
		}
	})
	var j *job
	if event.Left && t.timedOut.Load() {
		t.awaitEnd()
	} else if event.Left {
		j = v.newJob(t, began)
		j.feeds.Add(1)
	}
	unfollow()
	v.conclude(t, event, heard, j, &r.result)
	close(answered)
	v.answer(*r)
	v.telling.Done()
	if j != nil {
		go v.outlast(j, func(result *Result) { result.ExitCode, result.Signal = r.result.ExitCode, r.result.Signal })
		defer j.feeds.Done()
	}
	for _, fd := range <-pipes {
		pipe := os.NewFile(uintptr(fd), "pipe")
		if j != nil {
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
	result.fail(earlier.err())
	if left == nil {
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
