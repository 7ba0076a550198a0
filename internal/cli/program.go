// Package cli is what cordon and its companions share of the command line: how they run a tree of
// urfave/cli commands, the flags that choose a sandbox, and how they print. It runs on the host.
package cli

import (
	"bytes"
	"cmp"
	"fmt"
	"math"
	"os"
	"slices"
	"strings"

	urfave "github.com/urfave/cli/v2"

	"github.com/cordon/cordon/internal/fault"
)

// Program is a tree of commands, and the rules for dividing its words that urfave/cli lacks.
//
// In the tree, ArgsUsage has a line for each form of a command, and Description holds its examples. A command with
// SkipFlagParsing is another Program's root: its Action gets every word.
type Program struct {
	Root *urfave.Command
	// Default is the subcommand of a line that starts with a flag.
	Default string
	// Launchers are the commands whose arguments are another program's command line. Their flags end at the first
	// argument. Elsewhere a flag may follow one.
	Launchers []*urfave.Command
	// Literal says, for a command, whether the word after these arguments is one too, even if it starts with a dash.
	Literal map[*urfave.Command]func(args []string) bool
	// Suggest, if set, returns the names that a shell offers after these arguments, or nil.
	// command is the words that select the subcommand, as in "session stop".
	Suggest func(command string, args []string) *Names
}

// Run runs the command that words select. They do not include the program's name.
func (p Program) Run(words []string) error {
	p.Root.HelpName = p.Root.Name
	prepare(p.Root)
	if len(words) > 0 && words[0] == completeWord {
		return p.complete(words[1:])
	}
	if len(words) > 0 && words[0] == manWord {
		return p.printManPage(words[1:])
	}
	target := p.find(words)
	switch {
	case target.command.SkipFlagParsing && target.help:
		return p.dispatch(target.path, target.rest, []string{"--help"})
	case target.command.SkipFlagParsing:
		return p.dispatch(target.path, target.rest)
	case target.help && (target.command.Subcommands == nil || len(target.rest) == 0):
		return p.dispatch(target.path, []string{"--help"})
	case target.command.Subcommands != nil:
		return p.dispatch(target.path, target.rest)
	}
	line := p.split(target.command, target.rest)
	if line.needsValue != nil {
		return p.dispatch(target.path, line.flags) // it would take "--" for its value
	}
	return p.dispatch(target.path, line.flags, []string{"--"}, line.args)
}

// dispatch has urfave/cli parse the words and call the action.
func (p Program) dispatch(words ...[]string) error {
	// The library drops the errors of writing, so help goes through a buffer. Left alone, it would also exit
	// by itself on any error that has an ExitCode method.
	var help bytes.Buffer
	ctx := urfave.NewContext(&urfave.App{Writer: &help, ExitErrHandler: func(*urfave.Context, error) {}}, nil, nil)
	ctx.Command = p.Root
	if err := p.Root.Run(ctx, append([]string{p.Root.Name}, slices.Concat(words...)...)...); err != nil {
		return err
	}
	_, err := help.WriteTo(os.Stdout)
	return err
}

// prepare gives c, and the commands below it, what they all have in common.
func prepare(c *urfave.Command) {
	// With the library's own help, "cordon run help" would not run the program help. OnUsageError sees --help.
	c.HideHelp, c.CustomHelpTemplate = true, helpTemplate
	if c.OnUsageError == nil {
		c.OnUsageError = UsageError
	}
	if c.Subcommands != nil && c.Action == nil {
		c.Action = UnknownSubcommand
		c.ArgsUsage = "SUBCOMMAND"
	}
	c.UsageText = cmp.Or(c.UsageText, usageText(c))
	for _, sub := range c.Subcommands {
		sub.HelpName = c.HelpName + " " + sub.Name
		prepare(sub)
	}
}

// Many is the bound of a command that takes any number of arguments.
const Many = math.MaxInt

// Args returns the action of a command that takes from least to most arguments.
func Args(least, most int, action func(args []string) error) urfave.ActionFunc {
	return func(ctx *urfave.Context) error {
		if ctx.NArg() < least || ctx.NArg() > most {
			return WrongArguments(ctx)
		}
		return action(ctx.Args().Slice())
	}
}

// WrongArguments is the error for too few arguments, or too many.
func WrongArguments(ctx *urfave.Context) error {
	return fault.New("wrong number of arguments", "usage: "+strings.ReplaceAll(ctx.Command.UsageText, "\n", "; or "))
}

// UnknownSubcommand is the action of a command with subcommands, which runs only if none of them was named.
func UnknownSubcommand(ctx *urfave.Context) error {
	name, path := ctx.Args().First(), ctx.Command.HelpName
	switch {
	case name == "":
		return fault.New("no subcommand given", "see "+path+" --help")
	case path != "cordon":
		return fault.New(fmt.Sprintf("%s has no subcommand %q", path, name), "see "+path+" --help")
	}
	return fault.New(fmt.Sprintf("unknown subcommand %q", name),
		"to run it in a sandbox: cordon -- "+fault.ShellWord(name)+" …; or see cordon --help")
}
