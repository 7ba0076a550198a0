//go:build e2e

package e2e

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// manualBlock is a code block of the manual, with the HTML comments that stand right before it.
// Blocks must be fenced. By its language, a block is tested so:
//
//	sh           Each command is run, and must succeed.
//	console      Each $ line is run, and all of its output is compared. … stands for any text, and alone on a line
//	             for any lines. If no output is shown, the command must succeed.
//	json, jsonc  It is validated as a profile.
//	any other    It fails, unless a mark says what to do.
//
// Each of the comments holds one mark:
//
//	setup: SCRIPT       Run this first. "stub NAME…" makes programs that do nothing.
//	not run: WHY        Only parse the shell, JSON or YAML, and have cordon parse its flags.
//	save as: PATH       The same, and write the block to a file. A profile or settings file is validated.
//	output of: COMMAND  The block is what the command prints. Of JSON, the keys and types that are shown are compared.
//	varies: REGEXP      What this matches in the output shown, such as a date, counts as ….
type manualBlock struct {
	// line is that of the opening fence.
	line           int
	language, text string
	marks          map[string]string
}

var (
	manualMarks = []string{"setup", "not run", "save as", "output of", "varies"}
	markedBlock = regexp.MustCompile("(?m)((?:^ *<!--(?:[^-]|-[^-]|--[^>])*-->\n+)*)^( *)```(.*)\n((?s:.*?))^ *```\n")
	manualMark  = regexp.MustCompile(`(?s)<!--\s*(.*?):\s*(.*?)\s*-->`)
)

// manualBlocks returns a page's blocks. It refuses what would escape the test: an unknown mark, and an indented block.
func manualBlocks(page string) (blocks []manualBlock, err error) {
	for _, at := range markedBlock.FindAllStringSubmatchIndex(page, -1) {
		group := func(n int) string { return page[at[2*n]:at[2*n+1]] }
		block := manualBlock{
			line: 1 + strings.Count(page[:at[4]], "\n"), language: group(3), marks: map[string]string{},
			text: strings.ReplaceAll("\n"+group(4), "\n"+group(2), "\n")[1:],
		}
		for _, mark := range manualMark.FindAllStringSubmatch(group(1), -1) {
			if !slices.Contains(manualMarks, mark[1]) || mark[2] == "" || block.marks[mark[1]] != "" {
				return nil, fmt.Errorf("line %d: %s is empty, repeated or not one of %q", block.line, mark[0], manualMarks)
			}
			block.marks[mark[1]] = mark[2]
		}
		blocks = append(blocks, block)
	}
	prose := markedBlock.ReplaceAllString(page, "")
	if stray := regexp.MustCompile("\n\n {4,}\\S.*|```.*|~~~.*|<!--.*").FindString(prose); stray != "" {
		return nil, fmt.Errorf("%q is neither a fenced block nor a mark right before one", strings.TrimSpace(stray))
	}
	return blocks, nil
}

// typedLine is a command of a console block, and the output that the block shows for it.
type typedLine struct{ command, shown string }

func (b manualBlock) typedLines() (typed []typedLine, err error) {
	for line := range strings.Lines(b.text) {
		command, isCommand := strings.CutPrefix(line, "$ ")
		last := len(typed) - 1
		switch {
		case isCommand:
			typed = append(typed, typedLine{command: command})
		case last < 0:
			return nil, fmt.Errorf("line %d: a console block starts with $ and a command", b.line)
		case strings.HasSuffix(typed[last].command, "\\\n"):
			typed[last].command += line
		default:
			typed[last].shown += line
		}
	}
	return typed, nil
}

// outputMatches reports whether a command's output is what the manual shows. There "…" stands for any part of
// a line or, alone on its line, for any lines. So does whatever the expression varies matches.
func outputMatches(shown, varies, output string) bool {
	if varies != "" {
		shown = regexp.MustCompile(varies).ReplaceAllString(shown, "…")
	}
	var pattern strings.Builder
	for line := range strings.Lines(shown) {
		if line == "…\n" {
			pattern.WriteString(`(?:.*\n)*`)
		} else {
			pattern.WriteString(strings.ReplaceAll(regexp.QuoteMeta(line), "…", ".*"))
		}
	}
	return regexp.MustCompile(`\A` + pattern.String() + `\z`).MatchString(strings.TrimSuffix(output, "\n") + "\n")
}

func TestManualBlocksAreAllFound(t *testing.T) {
	blocks, err := manualBlocks("# A\n\n<!-- setup:\na -- b\n-->\n<!-- varies: x -->\n```sh\none\n```\n\n* b\n  ```\n  two\n  ```\n")
	if got := fmt.Sprint(blocks, err); got != "[{7 sh one\n map[setup:a -- b varies:x]} {12  two\n map[]}] <nil>" {
		t.Errorf("got %q", got)
	}
	for _, page := range []string{
		"<!-- not run: -->\n```sh\n```\n", "<!-- skip: x -->\n```sh\n```\n", "<!-- setup: x -->\ntext\n```sh\n```\n",
		"text\n\n    indented\n", "```sh\nunclosed\n",
	} {
		if _, err := manualBlocks(page); err == nil {
			t.Errorf("accepted %q", page)
		}
	}
}

func TestManualOutputIsComparedWhole(t *testing.T) {
	for shown, matches := range map[string]bool{
		"a 1.\nb\n": true, "a 7.\nb\n": true, "a…\nb\n": true, "…\nb\n": true, "…\n": true,
		"a 1.\n": false, "b\n": false, "a…\n": false, "a.1.\nb\n": false, "a 2.\nb\n": false,
	} {
		if outputMatches(shown, "7", "a 1.\nb\n") != matches {
			t.Errorf("%q: want %t", shown, matches)
		}
	}
}
