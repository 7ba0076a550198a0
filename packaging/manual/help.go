package main

import (
	"fmt"
	"os/exec"
	"regexp"
	"slices"
	"strings"
)

// command is what the help says of a node of internal/cli's tree.
type command struct {
	// Words lead to it, from "cordon" on.
	Words       []string
	Summary     string
	Usage       []string
	Flags       []option
	Subcommands []*command
}

type option struct {
	// Name has its dashes. Value is empty for a flag that takes none.
	Name, Value, Usage string
	// Choices are the values that Usage lists.
	Choices []string
}

var (
	helpPage       = regexp.MustCompile(`(?s)^[^:\n]+: ([^\n]+)\n\nusage: (.+?)\n\n(.*)$`)
	flagLine       = regexp.MustCompile(`^  (-\S+)(?: ([A-Z]\S*|value|string|int|uint|float|duration))? +(\S.*)\n$`)
	subcommandLine = regexp.MustCompile(`^  ([a-z][a-z-]*) +\S.*\n$`)
	choiceList     = regexp.MustCompile(`\b[A-Z]+(?: is|:) ((?:[a-z-]+, )*[a-z-]+(?: or [a-z-]+$)?)(?:,? or |$)`)
)

// explore reads the help of a subcommand, and of all below it. It refuses a line that it cannot place.
func explore(program string, words []string) (*command, error) {
	help, err := exec.Command(program, append(slices.Clone(words), "--help")...).CombinedOutput()
	page := helpPage.FindStringSubmatch(string(help))
	if err != nil || page == nil {
		return nil, fmt.Errorf("cordon %s --help gives no help: %s", strings.Join(words, " "), help)
	}
	c := &command{Words: append([]string{"cordon"}, words...), Summary: page[1]}
	for line := range strings.Lines(page[2]) {
		c.Usage = append(c.Usage, strings.TrimSpace(line))
	}
	for line := range strings.Lines(page[3]) {
		if m := flagLine.FindStringSubmatch(line); m != nil {
			c.Flags = append(c.Flags, option{Name: m[1], Value: m[2], Usage: m[3]})
		} else if m := subcommandLine.FindStringSubmatch(line); m != nil {
			sub, err := explore(program, append(slices.Clone(words), m[1]))
			if err != nil {
				return nil, err
			}
			c.Subcommands = append(c.Subcommands, sub)
		} else {
			return nil, fmt.Errorf("the help of %s has the odd line %q", c.Path(), line)
		}
	}
	for i := range c.Flags {
		f, meant := &c.Flags[i], c.Flags[i]
		if j := slices.IndexFunc(c.Flags, func(other option) bool { return f.Usage == "the same as "+other.Name }); j >= 0 {
			meant = c.Flags[j]
		}
		f.Value = meant.Value
		if m := choiceList.FindStringSubmatch(meant.Usage); m != nil {
			f.Choices = strings.Split(strings.Replace(m[1], " or ", ", ", 1), ", ")
		}
	}
	return c, nil
}

// Name is the last of its words.
func (c *command) Name() string { return c.Words[len(c.Words)-1] }

// Path is all of them.
func (c *command) Path() string { return strings.Join(c.Words, " ") }

// Runs reports whether its arguments are another command's line.
func (c *command) Runs() bool { return strings.Contains(c.Usage[0], " COMMAND") }

// All returns c, and all below it.
func (c *command) All() []*command {
	all := []*command{c}
	for _, sub := range c.Subcommands {
		all = append(all, sub.All()...)
	}
	return all
}
