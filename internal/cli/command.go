// Package cli is what cordon and its companions share of the command line: the
// tree of subcommands, the flags that choose a sandbox, and how they print. It runs on the host.
package cli

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/fault"
)

// Command is one node of the command line. The parser is the standard
// library's: the usual frameworks add two milliseconds to every launch.
type Command struct {
	Name, Summary string
	// Arguments is how the help shows them; Least and Most bound their number.
	Arguments   string
	Least, Most int
	// Flags, if set, defines the command's flags.
	Flags func(*flag.FlagSet)
	// A command has an Action or Subcommands.
	Action      func(args []string) error
	Subcommands []Command
	// FlagsAnywhere lets flags follow the arguments too.
	FlagsAnywhere bool
	// Verbatim gives the Action every word, flags too.
	Verbatim bool
}

// Execute runs c, which the user reached by the words in path.
func (c Command) Execute(path string, args []string) error {
	if c.Verbatim {
		return c.Action(args)
	}
	flags := flag.NewFlagSet(path, flag.ContinueOnError)
	flags.SetOutput(io.Discard)
	flags.Usage = func() {}
	if c.Flags != nil {
		c.Flags(flags)
	}
	switch args, err := c.parse(flags, args); {
	case errors.Is(err, flag.ErrHelp):
		return c.help(path, flags)
	case err != nil:
		return flagError(err, path, flags)
	case c.Subcommands != nil:
		return c.descend(path, flags)
	case len(args) < c.Least || len(args) > c.Most:
		return fault.New("wrong number of arguments", "usage: "+strings.Join(strings.Fields(strings.ReplaceAll(c.usage(path), "\n", "; or")), " "))
	default:
		return c.Action(args)
	}
}

// parse returns the arguments. As a rule flags end at "--" or at the first word that is none, so a command's own stay its own.
func (c Command) parse(flags *flag.FlagSet, words []string) (args []string, err error) {
	for {
		err = flags.Parse(words)
		rest := flags.Args()
		if used := len(words) - len(rest); err != nil || !c.FlagsAnywhere || len(rest) == 0 || used > 0 && words[used-1] == "--" {
			return append(args, rest...), err
		}
		args, words = append(args, rest[0]), rest[1:]
	}
}

func (c Command) descend(path string, flags *flag.FlagSet) error {
	name, rest := flags.Arg(0), flags.Args()[min(1, flags.NArg()):]
	switch i := slices.IndexFunc(c.Subcommands, func(sub Command) bool { return sub.Name == name }); {
	case i >= 0:
		return c.Subcommands[i].Execute(path+" "+name, rest)
	case name == "help":
		return c.Execute(path, append(rest, "--help"))
	case name == "":
		return fault.New("no subcommand given", "see "+path+" --help")
	case path != "cordon":
		return fault.New(fmt.Sprintf("%s has no subcommand %q", path, name), "see "+path+" --help")
	}
	return fault.New(fmt.Sprintf("unknown subcommand %q", name), "to run it in a sandbox: cordon -- "+fault.ShellWord(name)+" …; or see cordon --help")
}

func flagError(err error, path string, flags *flag.FlagSet) error {
	if name, missing := strings.CutPrefix(err.Error(), "flag needs an argument: -"); missing {
		err = fmt.Errorf("flag needs an argument: %s", dashed(name))
	} else if name, unknown := strings.CutPrefix(err.Error(), "flag provided but not defined: -"); unknown {
		err = fmt.Errorf("unknown flag %s", dashed(name))
		var names []string
		flags.VisitAll(func(f *flag.Flag) { names = append(names, f.Name) })
		if nearest := fault.Nearest(name, names); 3*fault.Distance(name, nearest) <= len(name)+len(nearest) {
			return fault.WithFix(err, "did you mean "+dashed(nearest)+"? Put -- before the command")
		}
	}
	return fault.WithFix(err, "see "+path+" --help")
}

func dashed(name string) string {
	if len(name) == 1 {
		return "-" + name
	}
	return "--" + name
}

func (c Command) usage(path string) string {
	if c.Flags != nil {
		path += " [flags]"
	}
	return strings.TrimSpace(path + " " + c.Arguments)
}

func (c Command) help(path string, flags *flag.FlagSet) error {
	var text strings.Builder
	fmt.Fprintf(&text, "%s: %s\n\nusage: %s\n\n", path, c.Summary, c.usage(path))
	for _, sub := range c.Subcommands {
		fmt.Fprintf(&text, "  %-10s %s\n", sub.Name, sub.Summary)
	}
	flags.VisitAll(func(f *flag.Flag) {
		value, usage := flag.UnquoteUsage(f)
		fmt.Fprintf(&text, "  %-27s %s\n", strings.TrimSpace(dashed(f.Name)+" "+value), usage)
	})
	_, err := os.Stdout.WriteString(text.String())
	return err
}
