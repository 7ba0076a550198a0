package cli

import (
	"slices"
	"strings"

	urfave "github.com/urfave/cli/v2"
)

// target is the command that a line names.
type target struct {
	command *urfave.Command
	// path are the subcommands that lead to it, and rest the words after them.
	path, rest []string
	// help is set if the word help was among the subcommands.
	help bool
}

// find follows the subcommands at the start of words as far as they go.
func (p Program) find(words []string) target {
	if p.Default != "" && len(words) > 0 && strings.HasPrefix(words[0], "-") && !p.isForRoot(words) {
		words = append([]string{p.Default}, words...)
	}
	t := target{command: p.Root, rest: words}
	for ; t.command.Subcommands != nil && len(t.rest) > 0; t.rest = t.rest[1:] {
		word := t.rest[0]
		sub := t.command.Command(word)
		switch {
		case sub != nil:
			t.command, t.path = sub, append(t.path, word)
		case word == "help":
			t.help = true
		case word != "--":
			return t
		}
	}
	return t
}

// Selects reports whether words are for the subcommand c.
func (p Program) Selects(c *urfave.Command, words []string) bool { return p.find(words).command == c }

// isForRoot reports whether words ask for the program's help, or are one flag of its own, such as --version.
func (p Program) isForRoot(words []string) bool {
	return slices.Contains([]string{"-h", "-help", "--help"}, words[0]) ||
		len(words) == 1 && findFlag(p.Root, words[0]) != nil
}

// splitLine is a command's words, divided. Each part keeps its order.
type splitLine struct {
	// flags includes their values.
	flags, args []string
	// needsValue is the last flag, if the words end before its value.
	needsValue *Flag
	// flagsEnded is set if one more word would be an argument, whatever it is.
	flagsEnded bool
}

// split sets the flags apart from the arguments, as urfave/cli reads flags only up to the first argument.
// It changes no word. An unknown flag counts as a switch, and the library refuses it.
func (p Program) split(c *urfave.Command, words []string) (line splitLine) {
	launcher, literal := slices.Contains(p.Launchers, c), p.Literal[c]
	afterDashes := false
	for _, word := range words {
		switch {
		case line.needsValue != nil:
			line.flags, line.needsValue = append(line.flags, word), nil
		case line.flagsEnded || word == "-" || !strings.HasPrefix(word, "-"):
			line.args = append(line.args, word)
		case word == "--":
			afterDashes = true
		default:
			line.flags = append(line.flags, word)
			if f := findFlag(c, word); f != nil && f.takesValue() {
				line.needsValue = f
			}
		}
		line.flagsEnded = afterDashes || launcher && len(line.args) > 0 || literal != nil && literal(line.args)
	}
	return line
}

// findFlag returns the flag of c that word spells, with one dash or two and no value, or nil.
func findFlag(c *urfave.Command, word string) *Flag {
	name := strings.TrimPrefix(strings.TrimPrefix(word, "-"), "-")
	for f := range flagsOf(c) {
		if slices.Contains(f.names, name) {
			return f
		}
	}
	return nil
}
