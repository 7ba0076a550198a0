package main

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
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
	// maxListed and maxChangedPath bound the changes of a result.
	maxListed, maxChangedPath = 200, 300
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
	if k.profile.Timeout > 0 { // a flag would replace it
		timeout = min(timeout, k.profile.Timeout)
	}
	stdout, stderr := excerpt.Writer{Each: keptEach}, excerpt.Writer{Each: keptEach}
	result, err := k.execute(in.commandInput, func(cmd *nsjail.Cmd) {
		cmd.Stdout, cmd.Stderr = &stdout, &stderr
		cmd.Flags = append(cmd.Flags, profiles.Flag{Name: "timeout", Value: timeout.String()})
	})
	if result == nil {
		return nil, err
	}
	result.Stdout, result.Stderr, result.Truncated = stdout.String(), stderr.String(), stdout.Cut() || stderr.Cut()
	var advice []string
	switch {
	case result.TimedOut && timeout == k.profile.Timeout:
		err, advice = nil, append(advice,
			fmt.Sprintf("It was killed after %s, which is all that the profile allows.", timeout))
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
	case len(in.Directory) > maxPath:
		return nil, errLongPath
	case strings.Contains(in.Command+in.Directory, "\x00"):
		return nil, errors.New("command and directory cannot hold a NUL byte")
	}
	secrets, forOnce, err := k.secretFlags(in)
	if err != nil {
		return nil, err
	}
	var approved nsjail.Question
	answer, turnEnded := nsjail.AnswerNo, false
	for {
		cmd := k.session.Command(k.ctx, "/bin/sh", "-c", "--", in.Command)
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

// try runs a command with the grants for once. They do not outlive it, and so neither may its processes.
func (k *call) try(cmd *nsjail.Cmd, own []profiles.Flag) (result *nsjail.Result, err error) {
	err = k.withSlot(k.ctx, func(onceGrant) bool { return !cmd.Detach }, func(lent bool) (bool, error) {
		if err := k.shareSecrets(); err != nil {
			return false, err
		}
		var warnings []error
		cmd.Warn = func(warning error) { warnings = append(warnings, warning) }
		r, err := cmd.Run()
		for _, warning := range warnings {
			// One that repeats a denial would send the model to the person, and the denial to request_access.
			if fix := fault.Fix(warning); fix == "" || !slices.ContainsFunc(r.Denials, func(d nsjail.Denial) bool {
				return d.Fix != "" && strings.Contains(fix, d.Fix)
			}) {
				k.notes.add(warning)
			}
		}
		result = &r
		if lent && r.Job != "" {
			k.notes.add(errors.New("the processes that it left were stopped, as its access was for one call"))
			err, r.Job = errors.Join(err, nsjail.Job{ID: r.Job}.Stop()), ""
		}
		return !slices.ContainsFunc(r.Denials, func(d nsjail.Denial) bool { return d.Kind == "command" }), err
	}, own...)
	return result, err
}

// report gives a Result as text and as cordon's JSON object. Some clients show the model only one of the two, so both
// hold the advice.
func (k *call) report(result nsjail.Result, err error, advice ...string) *mcp.CallToolResult {
	if more := len(result.Changes) - maxListed; more > 0 {
		count := strconv.Itoa(more)
		if result.ChangesTruncated {
			count = "Over " + count
		}
		result.Changes, result.ChangesTruncated = result.Changes[:maxListed], true
		advice = append(advice, count+" more changes are not listed.")
	}
	advice = slices.Concat(k.errorText(err), advice, k.explain(result), k.errorText(k.notes.take()))
	// A command chooses the number and the length of these.
	result.Denials = result.Denials[:min(len(result.Denials), maxExplained)]
	for i, d := range result.Denials {
		result.Denials[i].Target, result.Denials[i].Fix = excerpt.Of(d.Target, maxLine), excerpt.Of(d.Fix, maxLine)
	}
	for i, change := range result.Changes {
		result.Changes[i].Path = excerpt.Of(change.Path, maxChangedPath)
	}
	text := fmt.Sprintf("exit code %d", result.ExitCode)
	if result.KilledBy != "" {
		text += " (killed by the " + result.KilledBy + " limit)"
	}
	for _, stream := range [][2]string{
		{"stdout", result.Stdout}, {"stderr", result.Stderr}, {"cordon", strings.Join(advice, "\n")},
	} {
		if stream[1] != "" {
			text += "\n--- " + stream[0] + "\n" + strings.TrimSuffix(stream[1], "\n")
		}
	}
	object := bytes.TrimSpace(result.JSON())
	if len(advice) > 0 {
		list, _ := json.Marshal(advice) // strings always can be
		object = fmt.Appendf(bytes.TrimSuffix(object, []byte("}")), `,"advice":%s}`, list)
	}
	return &mcp.CallToolResult{Content: []mcp.Content{
		&mcp.TextContent{Text: text},
	}, StructuredContent: json.RawMessage(object), IsError: result.ExitCode != 0}
}
