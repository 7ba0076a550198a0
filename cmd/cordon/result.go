package main

import (
	"cmp"
	"errors"
	"flag"
	"os"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/cli"
	"github.com/cordon/cordon/internal/fault"
	reports "github.com/cordon/cordon/internal/report"
	"github.com/cordon/cordon/nsjail"
)

// telling is how the user wants to hear of a run.
type telling struct {
	explain, json bool
	// file is nil unless --report was given.
	file *string
	// told is set once the Result has been given, or could not be.
	told bool
}

func (t *telling) flags(flags *flag.FlagSet) {
	flags.BoolVar(&t.explain, "explain", false, "say what the sandbox refused, reads too, and how to allow it")
	flags.Func("report", "write the result, with its denials, to `FILE` as JSON", cli.Keep(&t.file))
	flags.BoolVar(&t.json, "json", false, "print the result as JSON, with the command's output in it")
}

// run runs cmd, and tells of it.
func (t *telling) run(cmd *nsjail.Cmd) (nsjail.Result, error) {
	switch {
	case t.explain:
		cmd.Observe = nsjail.ObserveEverything
	case t.json || t.file != nil:
		cmd.Observe = nsjail.ObserveWrites
	default:
		return cmd.Run()
	}
	return t.tell(cmd.Options, cmd.Run)
}

// failed gives the Result of a run that err kept from starting, so that a caller
// who waits for one gets it, and does not find an earlier run's.
func (t *telling) failed(options nsjail.Options, err error) error {
	if !t.told && (t.json || t.file != nil) {
		_, err = t.tell(options, func() (nsjail.Result, error) { return nsjail.Result{ExitCode: nsjail.ExitFailed}, err })
	}
	return err
}

func (t *telling) tell(options nsjail.Options, run func() (nsjail.Result, error)) (nsjail.Result, error) {
	t.told = true
	began, result := time.Now(), nsjail.Result{ExitCode: nsjail.ExitFailed}
	var object reports.Result
	file, err := t.reserve(options)
	if err == nil {
		err = t.capture(&object, func() (err error) {
			result, err = run()
			return err
		})
	}
	object.DurationMs = time.Since(began).Milliseconds()
	if t.explain {
		explainDenials(result)
	}
	if file != nil {
		notes, writeErr := file.Write(describe(object, result, err).JSON())
		for _, note := range notes {
			cli.Report(note)
		}
		if writeErr != nil {
			result.ExitCode, err = nsjail.ExitFailed, errors.Join(err, writeErr)
		}
	}
	if t.json {
		if _, printErr := os.Stdout.Write(describe(object, result, err).JSON()); printErr != nil {
			result.ExitCode, err = nsjail.ExitFailed, errors.Join(err, printErr)
		}
	}
	return result, err
}

func (t *telling) reserve(options nsjail.Options) (*reports.File, error) {
	switch {
	case t.file == nil:
		return nil, nil
	case *t.file == "":
		return nil, fault.New("--report is empty", "give it a file, or leave it out")
	}
	request, _ := options.Request() // the run reports a workspace that is not there
	return reports.Reserve(*t.file, request.Workspace)
}

// capture calls run, and under --json keeps the command's output in object.
func (t *telling) capture(object *reports.Result, run func() error) error {
	if !t.json {
		return run()
	}
	for _, stream := range []struct {
		file **os.File
		into *string
	}{{&os.Stdout, &object.Stdout}, {&os.Stderr, &object.Stderr}} {
		captured, err := reports.NewCapture(stream.file)
		if err != nil {
			return err
		}
		defer func() {
			text, truncated := captured.End()
			*stream.into, object.Truncated = text, object.Truncated || truncated
		}()
	}
	return run()
}

// describe completes the Result object.
func describe(object reports.Result, result nsjail.Result, err error) reports.Result {
	object.ExitCode, object.TimedOut, object.Enforced, object.Usage = result.ExitCode, result.TimedOut, result.Enforced, result.Usage
	object.Denials, object.Changes = result.Denials, result.Changes
	if result.Signal != 0 {
		object.Signal = cmp.Or(unix.SignalName(result.Signal), result.Signal.String())
	}
	failures := flatten(err)
	if result.TimedOut { // that is a denial, and comes first
		object.KilledBy, failures = "timeout", failures[min(1, len(failures)):]
	}
	var causes []string
	for _, failure := range failures {
		causes, object.Fix = append(causes, fault.Printable(failure.Error())), cmp.Or(object.Fix, fault.Printable(fault.Fix(failure)))
	}
	object.Error = strings.Join(causes, "; ")
	return object
}

func flatten(err error) (all []error) {
	if joined, ok := err.(interface{ Unwrap() []error }); ok {
		for _, one := range joined.Unwrap() {
			all = append(all, flatten(one)...)
		}
	} else if err != nil {
		all = append(all, err)
	}
	return all
}

func explainDenials(result nsjail.Result) {
	for _, denial := range result.Denials {
		cli.Report(denial.Explain())
	}
	if e := result.Enforced; e.Engine != "" && e.Engine != "host" && !e.Observed {
		cli.Report(fault.New("could not watch all of the command's calls, so denials may be missing", "ask about single paths with cordon check"))
	}
}
