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
	"os"
	"slices"
	"strings"

	"github.com/cordon/cordon/nsjail"
)

// invocation is one use of the program.
type invocation struct {
	options nsjail.Options
	// profile, workspace and line are nil unless their flags were given.
	profile, workspace, line *string
	yolo, json               bool
	stage, undoable          bool
	turn                     string
	telling                  telling
	exitCode                 int
}

func main() {
	var inv invocation
	if err := inv.main(os.Args[1:]); err != nil {
		report(inv.telling.failed(inv.options, err))
		if inv.exitCode == 0 {
			inv.exitCode = nsjail.ExitFailed
		}
	}
	os.Exit(inv.exitCode)
}

func (inv *invocation) main(args []string) error {
	if len(args) > 0 && strings.HasPrefix(args[0], "-") && !slices.Contains([]string{"-h", "-help", "--help"}, args[0]) {
		args = append([]string{"run"}, args...)
	}
	return command{
		summary: "run a command in a sandbox", arguments: "[flags] -- COMMAND [ARG…]\n       cordon SUBCOMMAND [--help]",
		subcommands: inv.commands(),
		later:       []string{"session", "job", "home", "image", "secret", "mcp", "hook"},
	}.execute("cordon", args)
}

func (inv *invocation) commands() []command {
	return append([]command{inv.runCommand(), inv.learnCommand(), inv.checkCommand(), inv.profileCommand(), inv.doctorCommand()}, inv.changeCommands()...)
}
