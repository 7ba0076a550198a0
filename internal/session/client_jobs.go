package session

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/internal/supervisor"
	"github.com/cordon/cordon/profiles"
)

// Job is a command that was detached, or what a command has left running. The fields are those of nsjail.Job.
type Job struct {
	ID       string
	Command  string
	Started  time.Time
	Running  bool
	ExitCode int
	Ports    []profiles.Port
}

func noSuchJob(id string) error {
	err := fault.New(fmt.Sprintf("there is no job %.80q", id), "see cordon job list; a job is forgotten when its session stops")
	return fault.WithKind(err, fault.NoJob)
}

// ask makes a call about the job, and shows each reply but the last to piece.
func (j Job) ask(ctx context.Context, c call, piece func(reply) error) (reply, error) {
	name := j.ID[:max(strings.LastIndexByte(j.ID, '.'), 0)]
	if checkName(name) != nil {
		return reply{}, noSuchJob(j.ID)
	}
	client, err := dialer{name: name}.connect()
	if errors.Is(err, errAbsent) {
		return reply{}, noSuchJob(j.ID)
	} else if err != nil {
		return reply{}, err
	}
	defer client.interruptible(ctx)()
	c.name = j.ID
	r, _, err := client.ask(&c)
	for err == nil && r.more {
		if err = piece(r); err == nil {
			r, _, err = client.receive()
		}
	}
	if err != nil {
		return r, cmp.Or(ctx.Err(), err)
	}
	return r, nil
}

// Logs writes the job's output from byte offset on, and returns the offset to go on from.
func (j Job) Logs(ctx context.Context, w io.Writer, offset int64, follow bool) (next int64, err error) {
	r, err := j.ask(ctx, call{method: methodJobLogs, offset: offset, follow: follow}, func(r reply) error {
		if gone := r.offset - int64(len(r.data)) - offset; gone > 0 {
			r.data = append(fmt.Appendf(nil, "[cordon: %d bytes left out]\n", gone), r.data...)
		}
		offset = r.offset
		_, err := w.Write(r.data)
		return err
	})
	return offset, errors.Join(err, r.result.Err())
}

// Wait returns the job's Result when it has ended. hear, if set, gets its notes.
func (j Job) Wait(ctx context.Context, hear func(error)) supervisor.Result {
	r, err := j.ask(ctx, call{method: methodJobWait}, func(r reply) error {
		fault.Tell(hear, r.result.Notes...)
		return nil
	})
	fault.Tell(hear, r.result.Notes...)
	r.result.Fail(err)
	return r.result
}

// Stop sends SIGTERM to all of the job's processes, and SIGKILL two seconds later. It returns when they have ended.
func (j Job) Stop() error {
	r, err := j.ask(context.Background(), call{method: methodJobStop}, func(reply) error { return nil })
	return errors.Join(err, r.result.Err())
}
