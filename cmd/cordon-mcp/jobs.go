package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/cordon/cordon/internal/excerpt"
	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/nsjail"
)

// untilSeconds is the wait for a text, if the model names no time.
const maxWaitSeconds, untilSeconds = 600, 30

func (k *call) startJob(in commandInput) (*mcp.CallToolResult, error) {
	if !k.profile.Commands.Background {
		return nil, advise(errors.New("the profile lets no command run in the background: commands.background is false"),
			"Call run instead.")
	}
	result, err := k.execute(in, func(cmd *nsjail.Cmd) { cmd.Detach = true })
	switch {
	case result == nil:
		return nil, err
	case result.Job == "":
		return k.report(*result, err), nil
	}
	k.notes.add(err)
	return textResult("Started job " + result.Job + "\nCall read_job for its output, and stop_job to end it.")
}

type jobInput struct {
	Job string `json:"job" jsonschema:"the ID from start_job or list_jobs"`
}

// job finds a job of this session. By its ID alone, a Job would reach any of the user's.
func (c *connection) job(id string) (nsjail.Job, error) {
	info, err := c.session.Info()
	if err != nil {
		return nsjail.Job{}, err
	}
	if i := slices.IndexFunc(info.Jobs, func(j nsjail.Job) bool { return j.ID == id }); i >= 0 {
		return info.Jobs[i], nil
	}
	return nsjail.Job{}, advise(fmt.Errorf("this connection has no job %.80q", id), "Call list_jobs.")
}

// runningJobs returns their IDs. A session that cannot be asked has none.
func (c *connection) runningJobs() (ids []string) {
	info, _ := c.session.Info()
	for _, job := range info.Jobs {
		if job.Running {
			ids = append(ids, job.ID)
		}
	}
	return ids
}

func state(j nsjail.Job) string {
	if j.Running {
		return "job " + j.ID + " is running"
	}
	return fmt.Sprintf("job %s has ended with exit code %d", j.ID, j.ExitCode)
}

type readJobInput struct {
	jobInput
	Offset      int64  `json:"offset,omitempty" jsonschema:"the offset that the last read gave, for only what is new"`
	WaitSeconds int    `json:"waitSeconds,omitempty" jsonschema:"wait this long, at most 600, for the job's end"`
	Until       string `json:"until,omitempty" jsonschema:"wait until the output holds this text, by default for 30 seconds"`
}

// textWatcher is an excerpt that calls found when it is given some text.
type textWatcher struct {
	excerpt.Writer
	text, recent string
	found        func()
	// scrub is for what a job logged before a secret was given. That comes in one piece.
	scrub  func(string) string
	latest *latestOutput
}

func (l *textWatcher) Write(data []byte) (int, error) {
	piece := l.scrub(string(data))
	if l.text != "" {
		l.recent = l.recent[max(0, len(l.recent)-len(l.text)):] + piece
		if strings.Contains(l.recent, l.text) {
			l.found()
		}
	}
	_, err := io.WriteString(io.MultiWriter(&l.Writer, l.latest), piece)
	return len(data), err
}

func (k *call) readJob(in readJobInput) (*mcp.CallToolResult, error) {
	if in.Offset < 0 || in.WaitSeconds < 0 || in.WaitSeconds > maxWaitSeconds {
		return nil, fmt.Errorf("offset cannot be negative, and waitSeconds must be from 0 to %d", maxWaitSeconds)
	}
	if in.Until != "" && in.WaitSeconds == 0 {
		in.WaitSeconds = untilSeconds
	}
	job, err := k.job(in.Job)
	if err != nil {
		return nil, err
	}
	scrub, err := k.scrubber()
	if err != nil {
		return nil, err
	}
	wait, cancel := context.WithTimeout(k.ctx, time.Duration(in.WaitSeconds)*time.Second)
	defer cancel()
	output := textWatcher{
		Writer: excerpt.Writer{Each: keptEach}, text: in.Until, found: cancel, scrub: scrub, latest: &k.latest,
	}
	if in.WaitSeconds > 0 {
		if in.Offset, err = job.Logs(wait, &output, in.Offset, true); err != nil && wait.Err() == nil {
			return nil, err
		}
	}
	// The state comes first, so that a job that is said to have ended has no more to read.
	if now, err := k.job(in.Job); err == nil {
		job = now
		if in.Offset, err = job.Logs(k.ctx, &output, in.Offset, false); err != nil {
			return nil, err
		}
	} else { // one that a command left, and that said nothing, is forgotten at its end
		return textResult("job " + job.ID + " has ended")
	}
	lines := []string{fmt.Sprintf("%s; the next offset is %d", state(job), in.Offset)}
	if !job.Running {
		result, err := job.Wait(k.ctx, nil)
		for i, d := range result.Denials {
			result.Denials[i].Target, result.Denials[i].Fix = scrub(d.Target), scrub(d.Fix)
		}
		lines = slices.Concat(lines, k.errorText(err), k.explain(result))
	}
	return textResult(strings.Join(append(lines, "--- output", output.String()), "\n"))
}

func (k *call) stopJob(in jobInput) (*mcp.CallToolResult, error) {
	job, err := k.job(in.Job)
	if err == nil {
		err = job.Stop()
	}
	if err != nil {
		return nil, err
	}
	return textResult("job " + job.ID + " has ended")
}

func (k *call) listJobs(struct{}) (*mcp.CallToolResult, error) {
	info, err := k.session.Info()
	if err != nil {
		return nil, err
	} else if len(info.Jobs) == 0 {
		return textResult("There are no jobs.")
	}
	scrub, err := k.scrubber()
	if err != nil {
		return nil, err
	}
	var lines []string
	for _, job := range info.Jobs {
		lines = append(lines, state(job)+": "+excerpt.Of(fault.Printable(scrub(job.Command)), 200))
	}
	return textResult(strings.Join(lines, "\n"))
}
