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
	"strings"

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
	telling       telling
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
	if err := inv.main(os.Args[1:]); err != nil {
		cli.Report(inv.telling.failed(inv.options, err))
		if inv.exitCode == 0 {
			inv.exitCode = nsjail.ExitFailed
		}
	}
	os.Exit(inv.exitCode)
}

func (inv *invocation) main(args []string) error {
	if len(args) == 1 && (args[0] == "--version" || args[0] == "-version") {
		return printVersion()
	}
	if len(args) > 0 && strings.HasPrefix(args[0], "-") && !slices.Contains([]string{"-h", "-help", "--help"}, args[0]) {
		args = append([]string{"run"}, args...)
	}
	return cli.Command{
		Summary: "run a command in a sandbox", Arguments: "[flags] -- COMMAND [ARG…]\n       cordon SUBCOMMAND [--help]\n       cordon --version",
		Subcommands: inv.commands(),
	}.Execute("cordon", args)
}

func (inv *invocation) commands() []cli.Command {
	return slices.Concat(
		[]cli.Command{inv.runCommand(), inv.learnCommand(), inv.checkCommand(), inv.profileCommand(), inv.doctorCommand()},
		inv.changeCommands(),
		[]cli.Command{
			inv.quarantineCommand(),
			inv.sessionCommand(), inv.jobCommand(), inv.secretCommand(), inv.homeCommand(), companionCommand("image", "pull, import, build, list and remove images"),
			companionCommand("mcp", "serve an agent's tools over MCP"), inv.hookCommand(),
		})
}

// readOptions completes the options once the flags are parsed.
func (inv *invocation) readOptions() (err error) {
	inv.options, err = inv.sandbox.Options()
	return err
}
