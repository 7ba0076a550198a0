package main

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

// command is one node of the command line. The parser is the standard
// library's: the usual frameworks add two milliseconds to every launch.
type command struct {
	name, summary string
	// arguments is how the help shows them; least and most bound their number.
	arguments   string
	least, most int
	// flags, if set, defines the command's flags.
	flags func(*flag.FlagSet)
	// A command has an action or subcommands.
	action      func(args []string) error
	subcommands []command
	// later are the subcommands that are planned and not built.
	later []string
}

// execute runs c, which the user reached by the words in path.
func (c command) execute(path string, args []string) error {
	flags := flag.NewFlagSet(path, flag.ContinueOnError)
	flags.SetOutput(io.Discard)
	flags.Usage = func() {}
	if c.flags != nil {
		c.flags(flags)
	}
	// Parsing ends at "--" or at the first word that is no flag, so a command's own flags stay its own.
	switch err := flags.Parse(args); {
	case errors.Is(err, flag.ErrHelp):
		return c.help(path, flags)
	case err != nil:
		return flagError(err, path, flags)
	case c.subcommands != nil:
		return c.descend(path, flags)
	case flags.NArg() < c.least || flags.NArg() > c.most:
		return fault.New("wrong number of arguments", "usage: "+c.usage(path))
	}
	return c.action(flags.Args())
}

func (c command) descend(path string, flags *flag.FlagSet) error {
	name, rest := flags.Arg(0), flags.Args()[min(1, flags.NArg()):]
	switch i := slices.IndexFunc(c.subcommands, func(sub command) bool { return sub.name == name }); {
	case i >= 0:
		return c.subcommands[i].execute(path+" "+name, rest)
	case name == "help":
		return c.execute(path, append(rest, "--help"))
	case name == "":
		return fault.New("no subcommand given", "see "+path+" --help")
	case slices.Contains(c.later, name):
		return notYet(path + " " + name)
	case path != "cordon":
		return fault.New(fmt.Sprintf("%s has no subcommand %q", path, name), "see "+path+" --help")
	}
	return fault.New(fmt.Sprintf("unknown subcommand %q", name), "to run it in a sandbox: cordon -- "+fault.ShellWord(name)+" …; or see cordon --help")
}

func notYet(what string) error {
	return fault.New("this version of cordon does not have "+what+" yet", "leave it out; cordon --help shows what there is")
}

func flagError(err error, path string, flags *flag.FlagSet) error {
	if name, missing := strings.CutPrefix(err.Error(), "flag needs an argument: -"); missing {
		err = fmt.Errorf("flag needs an argument: %s", dashed(name))
	} else if name, unknown := strings.CutPrefix(err.Error(), "flag provided but not defined: -"); unknown {
		if flags.Lookup("write") != nil && slices.Contains(laterFlags, name) {
			return notYet(dashed(name))
		}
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

func (c command) usage(path string) string {
	if c.flags != nil {
		path += " [flags]"
	}
	return strings.TrimSpace(path + " " + c.arguments)
}

func (c command) help(path string, flags *flag.FlagSet) error {
	var text strings.Builder
	fmt.Fprintf(&text, "%s: %s\n\nusage: %s\n\n", path, c.summary, c.usage(path))
	for _, sub := range c.subcommands {
		fmt.Fprintf(&text, "  %-10s %s\n", sub.name, sub.summary)
	}
	flags.VisitAll(func(f *flag.Flag) {
		value, usage := flag.UnquoteUsage(f)
		fmt.Fprintf(&text, "  %-27s %s\n", strings.TrimSpace(dashed(f.Name)+" "+value), usage)
	})
	_, err := os.Stdout.WriteString(text.String())
	return err
}
