// Command cordon runs a command in a sandbox: flags in, exit code out.
//
// The runtime's cgroup probing and its naming of memory cost every launch
// twice, and serve only long computations.
//
//go:debug containermaxprocs=0
//go:debug updatemaxprocs=0
//go:debug decoratemappings=0
package main

import (
	"crypto/fips140"
	"os"
	"slices"

	urfave "github.com/urfave/cli/v2"

	_ "github.com/cordon/cordon/cmd/cordon/ahead"
	"github.com/cordon/cordon/internal/cli"
	"github.com/cordon/cordon/internal/goruntime"
	"github.com/cordon/cordon/nsjail"
)

// invocation is one use of the program.
type invocation struct {
	sandbox cli.Sandbox
	options nsjail.Options
	// line and session are nil unless their flags were given.
	line, session *string
	detach        bool
	json          bool
	staging       cli.Staging
	turn          string
	output        resultOutput
	descriptors   descriptors
	exitCode      int
}

func main() {
	goruntime.ResetCollector()
	// GODEBUG=fips140=only is meant for the command, and would forbid the SHA-1 of git's objects.
	fips140.WithoutEnforcement(runAndExit)
}

func runAndExit() {
	var inv invocation
	words := os.Args[1:]
	if err := inv.program(words).Run(words); err != nil {
		cli.Report(inv.output.reportEarlyFailure(inv.options, err))
		switch {
		case len(words) > 0 && words[0] == "hook":
			inv.exitCode = exitBlocks // a misspelt flag or subcommand must block too
		case inv.exitCode == 0:
			inv.exitCode = nsjail.ExitFailed
		}
	}
	os.Exit(inv.exitCode)
}

func (inv *invocation) program(words []string) cli.Program {
	run := inv.runCommand()
	var showVersion bool
	root := &urfave.Command{
		Name:  "cordon",
		Usage: "run a command in a sandbox",
		Description: `cordon -- make test                     # it can change only this folder
cordon --allow-host @npm -- npm ci      # and reach one registry
cordon --stage -- ./refactor.sh         # then cordon diff, and cordon apply
cordon run --help                       # all the flags`,
		UsageText: "cordon [flags] -- COMMAND [ARG…]\ncordon SUBCOMMAND [--help]\ncordon --version",
		Flags:     cli.Flags(cli.Switch("version", "print the version", &showVersion)),
		Action: func(ctx *urfave.Context) error {
			if showVersion {
				return printVersion()
			}
			return cli.UnknownSubcommand(ctx)
		},
		Subcommands: []*urfave.Command{run},
	}
	program := cli.Program{Root: root, Default: run.Name, Launchers: []*urfave.Command{run}, Suggest: suggestArgument}
	if program.Selects(run, words) { // a launch need not wait for the others to be described
		return program
	}
	learn, check := inv.learnCommand(), inv.checkCommand()
	root.Subcommands = slices.Concat(
		inCategory("run commands", run, learn, check, inv.sessionCommand(), inv.jobCommand(), copyCommand()),
		inCategory("see and undo changes", append(inv.changeCommands(), inv.quarantineCommand())...),
		inCategory("set up", inv.doctorCommand(), inv.allowCommand(), inv.profileCommand(), inv.secretCommand(),
			inv.homeCommand(), inv.cacheCommand(),
			companionCommand("image", "pull, import, build, list and remove images")),
		inCategory("work with agents", inv.agentCommand(),
			companionCommand("mcp", "serve an agent's tools over MCP"), inv.hookCommand(words)))
	program.Launchers = append(program.Launchers, learn)
	program.Literal = map[*urfave.Command]func([]string) bool{check: isCheckTarget}
	return program
}

// suggestArgument returns the names that a shell offers after a subcommand's arguments so far.
func suggestArgument(command string, args []string) *cli.Names {
	switch first := len(args) == 0; {
	case command == "session stop", first && (command == "session allow" || command == "session end-turn"):
		return cli.SessionNames
	case first && (command == "profile show" || command == "profile validate"):
		return cli.ProfileNames
	}
	return nil
}

// inCategory lists the commands under a heading in the help.
func inCategory(heading string, commands ...*urfave.Command) []*urfave.Command {
	for _, c := range commands {
		c.Category = heading
	}
	return commands
}

// readOptions completes the options once the flags are parsed.
func (inv *invocation) readOptions() (err error) {
	inv.options, err = inv.sandbox.Options()
	return err
}
