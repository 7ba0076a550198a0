package main

import (
	"errors"
	"os"

	urfave "github.com/urfave/cli/v2"

	"github.com/cordon/cordon/internal/cli"
	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/nsjail"
)

// resultOutput holds the flags that ask for a run's Result.
type resultOutput struct {
	explain, json bool
	// file is nil unless --report was given.
	file *string
	// started is set once run has taken on the output.
	started bool
}

func (o *resultOutput) flags() []urfave.Flag {
	return cli.Group("result",
		cli.Switch("explain", "say what the sandbox refused, reads too, and how to allow it", &o.explain),
		cli.Value("report", "write the result, with its denials, to `FILE` as JSON", cli.StoreOptional(&o.file)),
		cli.Switch("json", "print the result as JSON, with the command's output in it", &o.json))
}

// run runs cmd, and writes its Result as the flags ask.
func (o *resultOutput) run(cmd *nsjail.Cmd) (nsjail.Result, error) {
	o.started, cmd.Capture, cmd.SkipChanges = true, o.json, !o.json && o.file == nil
	switch {
	case o.explain:
		cmd.Observe = nsjail.ObserveEverything
	case o.json || o.file != nil:
		cmd.Observe = max(cmd.Observe, nsjail.ObserveWrites)
	}
	if o.file != nil {
		cmd.Report = *o.file
		if cmd.Report == "" {
			cmd.Err = fault.New("--report is empty", "give it a file, or leave it out")
		}
	}
	result, err := cmd.Run()
	return o.print(result, err)
}

func (o *resultOutput) print(result nsjail.Result, err error) (nsjail.Result, error) {
	if o.explain {
		explainDenials(result, err == nil)
	}
	if o.json {
		if _, printErr := os.Stdout.Write(result.JSON()); printErr != nil {
			result.ExitCode, err = nsjail.ExitFailed, errors.Join(err, printErr)
		}
	}
	return result, err
}

// reportEarlyFailure writes the Result of a run that err kept from starting, so that a caller
// who waits for one gets it, and does not find an earlier run's.
func (o *resultOutput) reportEarlyFailure(options nsjail.Options, err error) error {
	if !o.started && (o.json || o.file != nil) {
		_, err = o.run(&nsjail.Cmd{Options: options, Warn: cli.Report, Err: err})
	}
	return err
}

func explainDenials(result nsjail.Result, hasRun bool) {
	for _, denial := range result.Denials {
		cli.Report(denial.Explain())
	}
	if e := result.Enforced; hasRun && e.Engine != "" && e.Engine != "host" && !e.Observed {
		cli.Report(fault.New("could not watch all of the command's calls, so denials may be missing",
			"ask about single paths with cordon check"))
	}
}
