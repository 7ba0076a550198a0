// Command cordon runs a command in a sandbox: flags in, exit code out.
package main

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/nsjail"
)

// invocation is one use of the program.
type invocation struct {
	options nsjail.Options
	// rest is what follows "--". The flag parser never sees it, since it would
	// take a command named "help" or "diff" for its own.
	rest     []string
	exitCode int
}

func main() {
	var inv invocation
	if err := inv.main(os.Args[1:]); err != nil {
		report(err)
		if inv.exitCode == 0 {
			inv.exitCode = nsjail.ExitFailed
		}
	}
	os.Exit(inv.exitCode)
}

// laterCommands are named in the design and not built yet.
var laterCommands = []string{"diff", "apply", "discard", "undo", "history", "learn", "session", "job", "home", "image", "secret", "mcp", "hook"}

func (inv *invocation) main(args []string) error {
	app := &cli.App{
		Name: "cordon", HelpName: "cordon", Usage: "run a command in a sandbox",
		UsageText: "cordon [flags] -- COMMAND [ARG…]\ncordon SUBCOMMAND …",
		Commands:  []*cli.Command{inv.runCommand(), inv.checkCommand(), inv.profileCommand(), inv.doctorCommand()},
		Action:    unknownSubcommand, OnUsageError: usageError, HideVersion: true,
		ExitErrHandler: func(*cli.Context, error) {},
	}
	if len(args) > 0 && strings.HasPrefix(args[0], "-") && !slices.Contains([]string{"-h", "-help", "--help"}, args[0]) {
		args = append([]string{"run"}, args...)
	}
	if len(args) > 0 && args[0] == "run" {
		end := 1 + endOfFlags(args[1:], app.Commands[0].Flags)
		if args, inv.rest = args[:end], args[end:]; len(inv.rest) > 0 && inv.rest[0] == "--" {
			inv.rest = inv.rest[1:]
		}
	}
	return app.Run(append([]string{"cordon"}, args...))
}

// endOfFlags returns the index of "--" or of the command, whichever comes first.
func endOfFlags(args []string, flags []cli.Flag) int {
	for i := 0; i < len(args); i++ {
		if args[i] == "--" || args[i] == "-" || !strings.HasPrefix(args[i], "-") {
			return i
		}
		for _, flag := range flags {
			if _, isSwitch := flag.(*cli.BoolFlag); !isSwitch && slices.Contains(flag.Names(), strings.TrimLeft(args[i], "-")) {
				i++
				break
			}
		}
	}
	return len(args)
}

func unknownSubcommand(c *cli.Context) error {
	name := c.Args().First()
	switch {
	case name == "":
		return fault.New("no subcommand given", "see "+c.Command.HelpName+" --help")
	case c.Command.Name != "cordon" && name != "import":
		return fault.New(fmt.Sprintf("%s has no subcommand %q", c.Command.HelpName, name), "see "+c.Command.HelpName+" --help")
	case slices.Contains(laterCommands, name) || name == "import":
		return notYet(c.Command.HelpName + " " + name)
	}
	return fault.New(fmt.Sprintf("unknown subcommand %q", name), "to run it in a sandbox: cordon -- "+fault.ShellWord(name)+" …; or see cordon --help")
}

func notYet(what string) error {
	return fault.New("this version of cordon does not have "+what+" yet", "leave it out; cordon --help shows what there is")
}

func usageError(c *cli.Context, err error, _ bool) error {
	if name, unknown := strings.CutPrefix(err.Error(), "flag provided but not defined: -"); unknown {
		if slices.Contains(laterFlags, name) {
			return notYet("--" + name)
		}
		err = fmt.Errorf("unknown flag --%s", name)
		if nearest := cli.SuggestFlag(c.Command.Flags, name, true); nearest != "" {
			return fault.WithFix(err, "did you mean "+nearest+"? Put -- before the command")
		}
	}
	return fault.WithFix(err, "see "+c.Command.HelpName+" --help")
}

// report prints an error and its fix. Both may hold names that the command chose.
func report(err error) {
	if joined, ok := err.(interface{ Unwrap() []error }); ok {
		for _, one := range joined.Unwrap() {
			report(one)
		}
		return
	}
	text := "cordon: " + fault.Printable(err.Error()) + "\n"
	if fix := fault.Fix(err); fix != "" {
		text += "cordon: fix: " + fault.Printable(fix) + "\n"
	}
	_, _ = os.Stderr.WriteString(text) // there is nowhere else to say it
}

func printLines(lines ...string) error {
	var text strings.Builder
	for _, line := range lines {
		text.WriteString(fault.Printable(line) + "\n")
	}
	_, err := os.Stdout.WriteString(text.String())
	return err
}

func wantArguments(c *cli.Context, least, most int) error {
	if c.NArg() < least || c.NArg() > most {
		return fault.WithFix(errors.New("wrong number of arguments"), strings.TrimSpace("usage: "+c.Command.HelpName+" [flags] "+c.Command.ArgsUsage))
	}
	return nil
}
