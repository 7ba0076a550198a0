package cli

import (
	"os"
	"slices"
	"strconv"
	"strings"

	urfave "github.com/urfave/cli/v2"
)

// completeWord, as the first word, asks what may follow on a line. The scripts in packaging/completion call
//
//	cordon __complete [WORD…] CURRENT
//
// The first line of the answer is one of
//
//	words      each further line is a candidate, a tab and its description
//	files      CURRENT is a file's name
//	command N  the last N words, CURRENT included, are another program's command line
//
// urfave/cli's own completion adds a flag to the line and runs it. After "--" that flag is an argument, so a press
// of Tab would run the command.
const completeWord = "__complete"

func (p Program) complete(words []string) error {
	if len(words) == 0 {
		words = []string{""}
	}
	typed, current := words[:len(words)-1], words[len(words)-1]
	target := p.find(typed)
	if target.command.SkipFlagParsing {
		return p.dispatch(target.path, []string{completeWord}, target.rest, []string{current})
	}
	_, err := os.Stdout.WriteString(p.completions(target, current, len(typed) == 0))
	return err
}

// completions returns the answer for the word current. first says that nothing comes before it.
func (p Program) completions(t target, current string, first bool) string {
	c, line := t.command, p.split(t.command, t.rest)
	name, _, joined := strings.Cut(current, "=")
	isFlag := strings.HasPrefix(current, "-") && !line.flagsEnded
	if first && p.Default != "" && isFlag {
		c = c.Command(p.Default)
	}
	var candidates []string
	switch {
	case line.needsValue != nil:
		return valueAnswer(line.needsValue, "", current)
	case isFlag && joined:
		return valueAnswer(findFlag(c, name), name+"=", current)
	case isFlag:
		candidates = append(flagCandidates(c), "--help\tshow the help")
		if c != t.command {
			candidates = append(candidates, flagCandidates(t.command)...)
		}
	case c.Subcommands != nil && len(t.rest) == 0:
		for _, sub := range c.Subcommands {
			candidates = append(candidates, sub.Name+"\t"+sub.Usage)
		}
	case slices.Contains(p.Launchers, c):
		return "command " + strconv.Itoa(len(line.args)+1) + "\n"
	case p.Suggest != nil:
		if names := p.Suggest(strings.Join(t.path, " "), line.args); names != nil {
			return names.answer("", current)
		}
	}
	if candidates == nil {
		return filesAnswer
	}
	return wordsAnswer(candidates, current)
}

const filesAnswer = "files\n"

func wordsAnswer(candidates []string, current string) string {
	answer := "words\n"
	for _, candidate := range candidates {
		if strings.HasPrefix(candidate, current) {
			answer += candidate + "\n"
		}
	}
	return answer
}

func flagCandidates(c *urfave.Command) (candidates []string) {
	for f := range flagsOf(c) {
		for _, spelling := range f.Spellings() {
			candidates = append(candidates, spelling+"\t"+f.Usage())
		}
	}
	return candidates
}

// valueAnswer completes the value of f, which may be nil. In current, prefix comes before the value.
func valueAnswer(f *Flag, prefix, current string) string {
	switch {
	case f != nil && f.suggest != nil:
		return f.suggest.answer(prefix, current)
	case f == nil || len(f.choices) == 0:
		return filesAnswer
	}
	var candidates []string
	for _, choice := range f.choices {
		candidates = append(candidates, prefix+choice+"\t")
	}
	return wordsAnswer(candidates, current)
}
