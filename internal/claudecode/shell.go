package claudecode

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// Line is a shell line that Claude Code gives to its prefix.
type Line struct {
	Text string
	// Command is the model's own text, if this is the line of a shell tool or of a skill.
	Command string
	// FolderFile is where such a line ends by writing its current folder. The next command starts there.
	FolderFile string
	// redirect is the offset of that redirection in Text.
	redirect int
}

// ParseLine recognises "… && eval COMMAND < /dev/null && pwd -P >| FILE". Of any other line it keeps only the text.
func ParseLine(text string) Line {
	line := Line{Text: text}
	statements := parse(text)
	if len(statements) == 0 {
		return line
	}
	before, last := splitAnd(statements[len(statements)-1])
	if words, _ := wordsOf(last); before == nil || !slices.Equal(words, []string{"pwd", "-P"}) || len(last.Redirs) != 1 {
		return line
	}
	if file, ok := literal(last.Redirs[0].Word); ok && filepath.IsAbs(file) {
		line.FolderFile, line.redirect = file, int(last.Redirs[0].Pos().Offset())
	}
	_, eval := splitAnd(before)
	if words, ok := wordsOf(eval); ok && words[0] == "eval" {
		line.Command = strings.Join(words[1:], " ")
	}
	return line
}

// WritingFolderTo returns the line with another redirection in place of the one to FolderFile.
func (l Line) WritingFolderTo(redirection string) string { return l.Text[:l.redirect] + redirection }

// Words returns the program and the arguments of a line that is one simple command and no more. It may end in
// "|| exit 2", as hooks do.
func Words(text string) []string {
	statements := parse(text)
	if len(statements) != 1 {
		return nil
	}
	statement := statements[0]
	if either, ok := statement.Cmd.(*syntax.BinaryCmd); ok && either.Op == syntax.OrStmt {
		if words, _ := wordsOf(either.Y); slices.Equal(words, []string{"exit", "2"}) {
			statement = either.X
		}
	}
	words, ok := wordsOf(statement)
	if !ok || len(statement.Redirs) > 0 || statement.Background || statement.Negated {
		return nil
	}
	return words
}

// Paths returns the absolute paths among the arguments of a line's commands, and among their programs.
func Paths(text string) (paths []string) {
	eachCall(text, func(args []*syntax.Word) {
		for _, arg := range args {
			if word, ok := literal(arg); ok && filepath.IsAbs(word) {
				paths = append(paths, filepath.Clean(word))
			}
		}
	})
	return paths
}

// unknown stands for a word that only running the line would tell.
const unknown = "\x00"

// cordonCall returns the words of the first command in a script that runs cordon with a certain word, or nil.
func cordonCall(script, with string) (found []string) {
	eachCall(script, func(args []*syntax.Word) {
		words := make([]string, len(args))
		for i, arg := range args {
			word, ok := literal(arg)
			if !ok {
				word = unknown
			}
			words[i] = word
		}
		at := slices.IndexFunc(words, IsCordon)
		if found == nil && at >= 0 && slices.Contains(words[at:], with) {
			found = words[at:]
		}
	})
	return found
}

// IsCordon goes by a program's name, or by its being this very program.
func IsCordon(program string) bool {
	self, err := os.Executable()
	return filepath.Base(program) == "cordon" || err == nil && program == self
}

func parse(text string) []*syntax.Stmt {
	// As long as an argument can be. That also bounds the parser's recursion.
	const maxScript = 128 << 10
	if len(text) > maxScript {
		return nil
	}
	file, err := syntax.NewParser().Parse(strings.NewReader(text), "")
	if err != nil {
		return nil
	}
	return file.Stmts
}

func eachCall(text string, visit func(args []*syntax.Word)) {
	for _, statement := range parse(text) {
		syntax.Walk(statement, func(node syntax.Node) bool {
			if call, ok := node.(*syntax.CallExpr); ok {
				visit(call.Args)
			}
			return true
		})
	}
}

// splitAnd divides "A && B" at the last &&. If there is none, before is nil.
func splitAnd(statement *syntax.Stmt) (before, last *syntax.Stmt) {
	if both, ok := statement.Cmd.(*syntax.BinaryCmd); ok && both.Op == syntax.AndStmt {
		return both.X, both.Y
	}
	return nil, statement
}

// wordsOf returns at least one word, if the statement is a simple command whose words are all known.
func wordsOf(statement *syntax.Stmt) (words []string, ok bool) {
	call, ok := statement.Cmd.(*syntax.CallExpr)
	if !ok || len(call.Assigns) > 0 {
		return nil, false
	}
	for _, arg := range call.Args {
		word, ok := literal(arg)
		if !ok {
			return nil, false
		}
		words = append(words, word)
	}
	return words, len(words) > 0
}

// literal expands quotes, ~ and the variables that are set. Package expand would do it, but is initialised at every launch.
func literal(word *syntax.Word) (string, bool) {
	value, ok := join(word.Parts, "")
	if first, isPlain := word.Parts[0].(*syntax.Lit); isPlain && strings.HasPrefix(first.Value, "~/") {
		value = os.Getenv("HOME") + strings.TrimPrefix(value, "~")
	}
	return value, ok
}

// join is given the characters that a backslash escapes, or "" for all.
func join(parts []syntax.WordPart, escapable string) (string, bool) {
	var out strings.Builder
	for _, part := range parts {
		value, ok := "", false
		switch part := part.(type) {
		case *syntax.Lit:
			value, ok = unescape(part.Value, escapable), true
		case *syntax.SglQuoted:
			value, ok = part.Value, !part.Dollar
		case *syntax.DblQuoted:
			value, ok = join(part.Parts, "$`\"\\")
		case *syntax.ParamExp:
			// Anything but $NAME and ${NAME} is longer.
			if part.Param != nil && (part.Short || part.End().Offset()-part.Pos().Offset() == uint(len("${}"+part.Param.Value))) {
				value, ok = os.LookupEnv(part.Param.Value)
			}
		}
		if !ok {
			return "", false
		}
		out.WriteString(value)
	}
	return out.String(), true
}

func unescape(text, escapable string) string {
	var out []byte
	for i := 0; i < len(text); i++ {
		if text[i] == '\\' && i+1 < len(text) && (escapable == "" || strings.IndexByte(escapable, text[i+1]) >= 0) {
			i++
		}
		out = append(out, text[i])
	}
	return string(out)
}
