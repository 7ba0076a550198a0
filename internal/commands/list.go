package commands

import (
	"maps"
	"slices"
	"strings"
)

// Call is one program that a command line would run, or one file that it would open as a standard input.
type Call struct {
	// Words are the program and its arguments, less any shell line, whose calls are listed by themselves.
	// A * stands for what only running the line would tell. An input is "<" and its file.
	Words []string
	// Dir is where it runs, or "" if that is not known.
	Dir string
	// Assigned are the variables that the line has set by then.
	Assigned map[string]string
}

// maxCalls bounds a listing.
const maxCalls = 200

// listing collects the calls that an evaluator meets. A nil one collects nothing.
type listing struct{ calls []Call }

// List returns the first calls of a command that starts in dir with these variables, in the order of its text.
func List(args []string, dir, home string, env []string) []Call {
	given := map[string]string{}
	for _, variable := range env {
		name, value, _ := strings.Cut(variable, "=")
		isUsed := func(arg string) bool { return strings.Contains(arg, "$"+name) || strings.Contains(arg, "${"+name) }
		if name != "PWD" && len(given) < maxVariables/2 && slices.ContainsFunc(args, isUsed) {
			given[name] = value
		}
	}
	list := new(listing)
	Policy{Dir: dir, Home: home}.evaluate(args, maps.Clone(given), list)
	for _, call := range list.calls {
		for i, text := range call.Words {
			call.Words[i] = strings.ReplaceAll(text, unknown, "*")
		}
		maps.DeleteFunc(call.Assigned, func(name, value string) bool { return value != "" && given[name] == value })
	}
	return list.calls
}

func (l *listing) addCall(words []word, in scope) {
	if l == nil || len(l.calls) == maxCalls {
		return
	}
	call := Call{Dir: in.dir, Assigned: maps.Clone(in.variables)}
	for _, w := range words {
		call.Words = append(call.Words, w.text)
	}
	l.calls = append(l.calls, call)
}

// addScript takes a shell line out of the calls so far, which are those of its shell and that one's wrappers.
func (l *listing) addScript(text string) {
	if l == nil {
		return
	}
	for i := range l.calls {
		words := l.calls[i].Words
		if at := slices.Index(words[1:], text); at >= 0 {
			l.calls[i].Words = slices.Delete(words, at+1, at+2)
		}
	}
}
