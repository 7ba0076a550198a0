package commands

import (
	"maps"
	"path"
	"strconv"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// unknown stands in a word for what only running the command would tell. No argument can hold it.
const unknown = "\x00"

// word is one argument, expanded as far as can be.
type word struct {
	text string
	// glob says that the shell would match it against file names.
	glob bool
	// guessed says that it came from a variable, which a branch not taken may have left otherwise.
	guessed bool
}

func (w word) known() bool     { return !strings.Contains(w.text, unknown) }
func (w word) exact() bool     { return w.known() && !w.glob && !w.guessed }
func (w word) option() bool    { return isOption(w.text) }
func (w word) program() string { return path.Base(w.text) }

func (w word) plus(next word) word {
	return word{w.text + next.text, w.glob || next.glob, w.guessed || next.guessed}
}

// joined is the words with spaces between them, as echo prints them and eval reads them.
func joined(words []word) (all word) {
	texts := make([]string, len(words))
	for i, w := range words {
		texts[i], all.guessed = w.text, all.guessed || !w.exact()
	}
	all.text = strings.Join(texts, " ")
	return all
}

// split is the reverse, as the shell does it to an unquoted variable and xargs to its input.
func split(w word) (words []word) {
	for text := range strings.FieldsSeq(w.text) {
		words = append(words, word{text, w.glob, true})
	}
	return words
}

// maxVariables keeps a subshell cheap to enter. Later ones are unknown.
const maxVariables = 64

// scope is what a shell remembers from one command to the next.
type scope struct {
	// dir is empty once it is not known.
	dir       string
	variables map[string]string
	// parameters starts with $0.
	parameters []word
	// matched names the variable of a loop over a glob, which stands for all that the glob matches.
	matched string
}

func (j *evaluator) inSubshell(run func()) {
	outer := j.scope
	j.variables = maps.Clone(outer.variables)
	run()
	j.scope = outer
}

func (j *evaluator) set(name, value string) {
	if name == j.matched {
		j.matched = ""
	}
	if j.variables == nil {
		j.variables = map[string]string{}
	}
	if _, held := j.variables[name]; held || name == "HOME" || len(j.variables) < maxVariables {
		j.variables[name] = value
	}
}

// forget is for a command that may set any variable. Hardly one sets HOME.
func (j *evaluator) forget() {
	maps.DeleteFunc(j.variables, func(name, _ string) bool { return name != "HOME" })
}

// lookup leaves the environment out: the sandbox's is not the caller's.
func (j *evaluator) lookup(name string) string {
	if value, held := j.variables[name]; held {
		return value
	}
	switch n, err := strconv.Atoi(name); {
	case name == "HOME":
		return j.Home
	case name == "PWD" && j.dir != "":
		return j.dir
	case err == nil && n >= 0 && n < len(j.parameters):
		return j.parameters[n].text
	}
	return unknown
}

// plain reports whether p is just $name or ${name}.
func plain(p *syntax.ParamExp) bool {
	return p.Param != nil && p.Flags == nil && p.Index == nil &&
		(p.Short || p.Rbrace.Offset()-p.Dollar.Offset() == uint(len("${")+len(p.Param.Value))) && len(p.Modifiers) == 0
}

func (j *evaluator) parameter(p *syntax.ParamExp) string {
	if plain(p) {
		return j.lookup(p.Param.Value)
	}
	if p.Param != nil && p.Exp != nil && !p.Excl && p.Index == nil {
		switch p.Exp.Op {
		case syntax.DefaultUnset, syntax.DefaultUnsetOrNull, syntax.ErrorUnset, syntax.ErrorUnsetOrNull:
			if value := j.lookup(p.Param.Value); value != "" {
				return value
			}
		}
	}
	return unknown
}

// fields expands one word of a command into its arguments.
func (j *evaluator) fields(w *syntax.Word) []word {
	only := w.Parts[0]
	quotes, quoted := only.(*syntax.DblQuoted)
	if quoted && len(quotes.Parts) == 1 {
		only = quotes.Parts[0]
	}
	if p, ok := only.(*syntax.ParamExp); ok && len(w.Parts) == 1 {
		if plain(p) && p.Param.Value == "@" && len(j.parameters) > 0 {
			j.withinBudget(len(joined(j.parameters).text))
			return guesses(j.parameters[1:])
		} else if !quoted {
			words := split(j.expand(w.Parts, false))
			if words == nil {
				j.mayChange("a variable that may be empty") // no word is left to mark as guessed
			}
			return words
		}
	}
	braced := syntax.Word{Parts: w.Parts}
	syntax.SplitBraces(&braced)
	var words []word
	j.alternatives(nil, braced.Parts, func(parts []syntax.WordPart) { words = append(words, j.expand(parts, false)) })
	return words
}

func guesses(words []word) (guessed []word) {
	for _, w := range words {
		guessed = append(guessed, w.plus(word{guessed: true}))
	}
	return guessed
}

// alternatives yields each reading of {a,b} in rest, after done.
func (j *evaluator) alternatives(done, rest []syntax.WordPart, yield func([]syntax.WordPart)) {
	for i, part := range rest {
		if braces, ok := part.(*syntax.BraceExp); ok && !braces.Sequence {
			done = append(done[:len(done):len(done)], rest[:i]...)
			for _, choice := range braces.Elems {
				if j.withinBudget(8 * (len(done) + len(rest))) {
					j.alternatives(done, append(choice.Parts[:len(choice.Parts):len(choice.Parts)], rest[i+1:]...), yield)
				}
			}
			return
		}
	}
	yield(append(done[:len(done):len(done)], rest...))
}

// expand gives the text of one word.
func (j *evaluator) expand(parts []syntax.WordPart, quoted bool) (w word) {
	var text strings.Builder
	for i, part := range parts {
		next := word{text: unknown}
		switch part := part.(type) {
		case *syntax.Lit:
			next = unescape(part.Value, quoted)
			if i == 0 && !quoted && strings.HasPrefix(part.Value, "~") {
				next = j.tilde(next, len(parts) == 1)
			}
		case *syntax.SglQuoted:
			next.text = part.Value
			if part.Dollar {
				next = ansiQuoted(part.Value)
			}
		case *syntax.DblQuoted:
			next = j.expand(part.Parts, true)
		case *syntax.ParamExp:
			next = word{text: j.parameter(part), guessed: true}
			next.glob = (!quoted || part.Param != nil && part.Param.Value == j.matched) && strings.Contains(next.text, "*")
		}
		if !j.withinBudget(len(next.text)) {
			break
		}
		text.WriteString(next.text)
		w.glob, w.guessed = w.glob || next.glob, w.guessed || next.guessed
	}
	w.text = text.String()
	return w
}

func (j *evaluator) tilde(w word, whole bool) word {
	user, rest, slash := strings.Cut(w.text[1:], "/")
	home := unknown
	switch {
	case !slash && !whole:
		return w
	case user == "" || user == path.Base(j.Home):
		home = j.lookup("HOME")
	}
	w.text = home
	if slash {
		w.text += "/" + rest
	}
	return w
}

func unescape(text string, quoted bool) (w word) {
	out := make([]byte, 0, len(text))
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case c == '\\' && i+1 < len(text) && (!quoted || strings.IndexByte("$`\"\\", text[i+1]) >= 0):
			i++
		case !quoted && (c == '*' || c == '?' || c == '[' && len(text) > 1):
			w.glob = true
		}
		out = append(out, text[i])
	}
	w.text = string(out)
	return w
}

// ansiQuoted reads $'…'. Go's escapes are nearly the shell's, and dash has none.
func ansiQuoted(text string) word {
	var out []byte
	for text != "" {
		r, multibyte, rest, err := strconv.UnquoteChar(text, '\'')
		switch {
		case err != nil:
			return word{text: string(out) + unknown}
		case multibyte:
			out = append(out, string(r)...)
		default:
			out = append(out, byte(r))
		}
		text = rest
	}
	return word{text: string(out), guessed: true}
}

// absolute gives the path that w names, by the letter, or "" if that is not known.
func (j *evaluator) absolute(w word) string {
	switch {
	case !w.known() || w.text == "":
		return ""
	case path.IsAbs(w.text):
		return path.Clean(w.text)
	case j.dir == "":
		return ""
	}
	return path.Join(j.dir, w.text)
}
