package hint

import (
	"path"
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/plan"
	"github.com/cordon/cordon/internal/sandbox/protocol"
)

// The kernel reads that much of a #! line, and follows that many interpreters.
const (
	maxInterpreterLine = 256
	maxInterpreters    = 4
)

// HiddenProgram returns what keeps a program that is run in dir, or its #! interpreter, out of sight. It may be nil.
func (c *Command) HiddenProgram(dir, name string) *plan.Refusal {
	for depth := 0; depth <= maxInterpreters && name != ""; depth++ {
		start, refusal := c.findProgram(dir, name, depth > 0)
		if refusal != nil {
			return refusal
		}
		name = interpreterIn(start)
	}
	return nil
}

// findProgram searches PATH as the command did. It returns the start of the file that it finds,
// or else the refusal of one that the host has.
func (c *Command) findProgram(dir, name string, isInterpreter bool) (start string, hidden *plan.Refusal) {
	for _, candidate := range protocol.Candidates(name, c.env) {
		file := c.absolute(dir, candidate)
		if file == "" {
			continue
		}
		if start, readable := c.live.Peek(file, maxInterpreterLine); readable {
			return start, nil
		}
		if hidden == nil && isInterpreter {
			hidden = c.live.InterpreterOutOfSight(file)
		} else if hidden == nil {
			hidden = c.live.OutOfSight(file, plan.Read)
		}
	}
	return "", hidden
}

// interpreterIn returns the program that a #! line asks for, by itself or through env, or "".
func interpreterIn(start string) string {
	line, _, _ := strings.Cut(start, "\n")
	line, isScript := strings.CutPrefix(line, "#!")
	words := strings.Fields(line)
	if !isScript || len(words) == 0 {
		return ""
	}
	if path.Base(words[0]) == "env" {
		words = slices.DeleteFunc(words[1:], func(word string) bool { return word[0] == '-' || strings.Contains(word, "=") })
	}
	if len(words) == 0 {
		return ""
	}
	return words[0]
}
