package main

import (
	"errors"
	"flag"
	"os"

	"github.com/cordon/cordon/internal/cli"
	"github.com/cordon/cordon/internal/fault"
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
	t.told, cmd.Capture = true, t.json
	switch {
	case t.explain:
		cmd.Observe = nsjail.ObserveEverything
	case t.json || t.file != nil:
		cmd.Observe = max(cmd.Observe, nsjail.ObserveWrites)
	}
	if t.file != nil {
		cmd.Report = *t.file
		if cmd.Report == "" {
			cmd.Err = fault.New("--report is empty", "give it a file, or leave it out")
		}
	}
	result, err := cmd.Run()
	return t.tell(result, err)
}

func (t *telling) tell(result nsjail.Result, err error) (nsjail.Result, error) {
	if t.explain {
		explainDenials(result)
	}
	if t.json {
		if _, printErr := os.Stdout.Write(result.JSON()); printErr != nil {
			result.ExitCode, err = nsjail.ExitFailed, errors.Join(err, printErr)
		}
	}
	return result, err
}

// failed gives the Result of a run that err kept from starting, so that a caller
// who waits for one gets it, and does not find an earlier run's.
func (t *telling) failed(options nsjail.Options, err error) error {
	if !t.told && (t.json || t.file != nil) {
		_, err = t.run(&nsjail.Cmd{Options: options, Warn: cli.Report, Err: err})
	}
	return err
}

func explainDenials(result nsjail.Result) {
	for _, denial := range result.Denials {
		cli.Report(denial.Explain())
	}
	if e := result.Enforced; e.Engine != "" && e.Engine != "host" && !e.Observed {
		cli.Report(fault.New("could not watch all of the command's calls, so denials may be missing", "ask about single paths with cordon check"))
	}
}
