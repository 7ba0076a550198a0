// Package ahead starts, before main, what a command would otherwise wait for: init, if the command line looks like a
// plain run, or the threads that catch signals, if it looks like a session's. It also enlarges the stack, in init too.
//
// Go initialises a package as soon as its imports are ready, so this comes a millisecond before main. An import
// of much more than package os would lose that: even strings waits for unicode, and so for much else.
package ahead

import (
	"os"
	"slices"

	"github.com/cordon/cordon/internal/forkinit"
	"github.com/cordon/cordon/internal/signals"
)

func init() {
	switch words := os.Args[min(1, len(os.Args)):]; {
	case looksLikePlainRun(words):
		forkinit.StartAhead()
	case looksLikeSessionRun(words):
		signals.PrepareAhead()
	}
	growStack(false)
}

// otherwise are the beginnings of the words with which a run may need no such init.
var otherwise = []string{"session", "detach", "engine", "yolo", "danger-full-access", "version", "help"}

func looksLikeRun(words []string) bool {
	return len(words) > 0 && (words[0] == "run" || hasPrefix(words[0], "-"))
}

// looksLikeSessionRun is a guess too. After a wrong one, signals have their default action.
func looksLikeSessionRun(words []string) bool {
	isSession := func(word string) bool { return hasPrefix(word, "--session") }
	return looksLikeRun(words) && slices.ContainsFunc(words, isSession) && !slices.Contains(words, "--detach")
}

// looksLikePlainRun is a guess. A wrong one costs a millisecond or a wasted fork, and changes nothing else.
func looksLikePlainRun(words []string) bool {
	if !looksLikeRun(words) {
		return false
	}
	isFlags := true
	for _, word := range words {
		name := flagName(word)
		// The descriptors that are to be passed on are known by not being close-on-exec yet.
		if hasPrefix(name, "fd") || contains(word, "/fd/") {
			return false
		}
		isFlags = isFlags && word != "--"
		for _, start := range otherwise {
			if isFlags && hasPrefix(name, start) {
				return false
			}
		}
	}
	return true
}
