package nsjail

import (
	"context"
	"io"
	"time"

	"github.com/cordon/cordon/internal/session"
	"github.com/cordon/cordon/profiles"
)

// Job is a command that was detached, or what a command has left running in its
// session. It lasts until all of its processes have ended. The methods need only the ID.
type Job struct {
	// ID is the session's name, a dot, and a random word.
	ID      string    `json:"id"`
	Command string    `json:"command"`
	Started time.Time `json:"started"`
	Running bool      `json:"running"`
	// ExitCode is the command's, once the job has ended.
	ExitCode int `json:"exitCode"`
	// Ports are those that its session publishes, while it runs.
	Ports []profiles.Port `json:"ports,omitempty"`
}

// Logs writes the job's output, both streams as one, from byte offset on, and
// returns the offset to go on from. With follow it returns when the job has
// ended. Only the last MiB is kept; a line stands for what was asked for and is gone.
func (j Job) Logs(ctx context.Context, w io.Writer, offset int64, follow bool) (next int64, err error) {
	return session.Job(j).Logs(ctx, w, offset, follow)
}

// Wait returns the job's Result when it has ended. hear, if set, is as Warn in Cmd.
func (j Job) Wait(ctx context.Context, hear func(error)) (Result, error) {
	return publicResult(session.Job(j).Wait(ctx, hear))
}

// Stop sends SIGTERM to all of the job's processes, and SIGKILL two seconds later. It returns when they have ended.
func (j Job) Stop() error { return session.Job(j).Stop() }
