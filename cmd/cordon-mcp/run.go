package main

import (
	"cmp"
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
	"github.com/cordon/cordon/profiles"
)

const (
	// maxCommand is below the kernel's 128 KiB for one argument.
	maxCommand     = 100 << 10
	defaultSeconds = 120
	maxSeconds     = 3600
	// keptEach is how much a model gets of the start of a stream, and again of its end.
	keptEach = 16 << 10
)

type commandInput struct {
	Command   string   `json:"command" jsonschema:"the shell line"`
	Directory string   `json:"directory,omitempty" jsonschema:"where it starts; the workspace if left out"`
	Secrets   []string `json:"secrets,omitempty" jsonschema:"names of secrets that it gets as variables; see request_secret"`
}

type runInput struct {
	commandInput
	TimeoutSeconds int `json:"timeoutSeconds,omitempty" jsonschema:"when it is killed: 120 if left out, at most 3600"`
}

func (k *call) run(in runInput) (*mcp.CallToolResult, error) {
	if in.TimeoutSeconds < 0 || in.TimeoutSeconds > maxSeconds {
		return nil, advise(fmt.Errorf("timeoutSeconds must be from 1 to %d", maxSeconds),
			"Call start_job for what takes longer.")
	}
	timeout := time.Duration(cmp.Or(in.TimeoutSeconds, defaultSeconds)) * time.Second
	stdout, stderr := excerpt.Writer{Each: keptEach}, excerpt.Writer{Each: keptEach}
	result, err := k.execute(in.commandInput, func(cmd *nsjail.Cmd) {
		cmd.Stdout, cmd.Stderr = io.MultiWriter(&stdout, &k.latest), io.MultiWriter(&stderr, &k.latest)
		cmd.ExitTimeout = timeout
	})
	if result == nil {
		return nil, err
	}
	result.Stdout, result.Stderr, result.Truncated = stdout.String(), stderr.String(), stdout.Cut() || stderr.Cut()
	var advice []string
	switch {
	case result.TimedOut && k.profile.Timeout > 0 && k.profile.Timeout <= timeout:
		err, advice = nil, append(advice, fmt.Sprintf("It was killed after %s, which is all that the profile allows, "+
			"also to a job. Only the person can allow longer, by starting cordon mcp with --timeout.", k.profile.Timeout))
	case result.TimedOut:
		err, advice = nil, append(advice,
			fmt.Sprintf("It was killed after %s. Call run with a larger timeoutSeconds, or call start_job.", timeout))
	case result.Job != "":
		advice = append(advice, "It left processes running, as job "+result.Job+": see read_job and stop_job.")
	}
	if result.Truncated {
		advice = append(advice,
			"For the part left out, send the output to a file in /tmp and look at it with grep, head or tail.")
	}
	return k.report(*result, err, advice...), nil
}

// execute runs a command, once the person has allowed all that needs it. The Result is nil if it was never tried.
// Nothing is held while the person thinks: a try that needs them is refused, and made again.
func (k *call) execute(in commandInput, prepare func(*nsjail.Cmd)) (*nsjail.Result, error) {
	switch {
	case strings.TrimSpace(in.Command) == "":
		return nil, errors.New("command is empty")
	case len(in.Command) > maxCommand:
		return nil, advise(errors.New("command is longer than 100 KiB"),
			"Put it in a script with write_file, and run that.")
	case strings.Contains(in.Command+in.Directory, "\x00"):
		return nil, errors.New("command and directory cannot hold a NUL byte")
	}
	if err := checkPath(cmp.Or(in.Directory, ".")); err != nil {
		return nil, err
	}
	secrets, forOnce, err := k.secretFlags(in)
	if err != nil {
		return nil, err
	}
	var approved nsjail.Question
	answer, turnEnded := nsjail.AnswerNo, false
	for {
		shell := "bash"
		if k.lacksBash.Load() {
			shell = "/bin/sh"
		}
		cmd := k.session.Command(k.ctx, shell, "-c", "--", in.Command)
		cmd.Dir, cmd.Observe, cmd.Flags = k.absolute(in.Directory), nsjail.ObserveWrites, append(cmd.Flags, secrets...)
		var open *nsjail.Question
		cmd.Approve = func(_ context.Context, q nsjail.Question) nsjail.Answer {
			if answer != nsjail.AnswerNo && q.Action == approved.Action {
				return answer
			}
			open = &q
			return nsjail.AnswerNo
		}
		prepare(cmd)
		if cmd.Detach && len(forOnce) > 0 {
			return nil, advise(fmt.Errorf("the person allowed %s once, and a job outlasts that", formatFlags(forOnce)),
				"Call run, or call start_job again and have the person allow it for the session.")
		}
		result, err := k.try(cmd, forOnce)
		switch {
		case open != nil:
			q := question{action: open.Action, why: open.Reason}
			if in.Directory != "" {
				q.action += " in " + fault.Printable(cmd.Dir)
			}
			if answer, err = k.ask(q); err != nil {
				return result, withFallbackAdvice(err, "run it themselves, or allow it in the profile")
			}
			approved = *open
		case shell == "bash" && shellIsMissing(err):
			// Only a try can tell what an image has.
			if !k.lacksBash.Swap(true) {
				k.notes.add(errors.New("this sandbox has no bash, so commands run with /bin/sh"))
			}
		case result != nil && turnIsFull(*result) && !turnEnded:
			if err := k.askForTurn(); err != nil {
				return result, err
			}
			turnEnded = true
		default:
			return result, err
		}
	}
}

func shellIsMissing(err error) bool {
	return errors.Is(err, nsjail.ErrNotFound) || errors.Is(err, nsjail.ErrNotExecutable)
}

// try runs a command with the grants for once. They do not outlive it, and so neither may its processes.
func (k *call) try(cmd *nsjail.Cmd, own []profiles.Flag) (result *nsjail.Result, err error) {
	err = k.withSlot(k.ctx, func(pendingGrant) bool { return !cmd.Detach }, func(lent bool) (bool, error) {
		if err := k.shareSecrets(); err != nil {
			return false, err
		}
		var warnings []error
		cmd.Warn = func(warning error) { warnings = append(warnings, warning) }
		r, err := cmd.Run()
		result = &r
		if shellIsMissing(err) {
			return false, err
		}
		for _, warning := range warnings {
			// One that repeats a denial would send the model to the person, and the denial to request_access.
			if fix := fault.Fix(warning); fix == "" || !slices.ContainsFunc(r.Denials, func(d nsjail.Denial) bool {
				return d.Fix != "" && strings.Contains(fix, d.Fix)
			}) {
				k.notes.add(warning)
			}
		}
		if lent && r.Job != "" {
			k.notes.add(errors.New("the processes that it left were stopped, as its access was for one call"))
			err, r.Job = errors.Join(err, nsjail.Job{ID: r.Job}.Stop()), ""
		}
		return !slices.ContainsFunc(r.Denials, func(d nsjail.Denial) bool { return d.Kind == "command" }), err
	}, own...)
	return result, err
}
