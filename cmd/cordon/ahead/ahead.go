// Package ahead does two things for a launch's speed before main: it forks init, if the command line looks like a
// plain run, and it enlarges the stack. It runs on the host, and the latter in init too.
//
// Go initialises a package as soon as its imports are ready, so this comes a millisecond before main. An import
// of much more than package os would lose that.
package ahead

import (
	"os"
	"strings"

	"github.com/cordon/cordon/internal/forkinit"
)

func init() {
	if len(os.Args) > 1 && looksLikePlainRun(os.Args[1:]) {
		forkinit.StartAhead()
	}
	growStack(false)
}

// otherwise are the beginnings of the words with which a run may need no such init.
var otherwise = []string{"session", "detach", "engine", "yolo", "danger-full-access", "version", "help"}

// looksLikePlainRun is a guess. A wrong one costs a millisecond or a wasted fork, and changes nothing else.
func looksLikePlainRun(words []string) bool {
	if words[0] != "run" && !strings.HasPrefix(words[0], "-") {
		return false
	}
	isFlags := true
	for _, word := range words {
		name := strings.TrimLeft(word, "-")
		// The descriptors that are to be passed on are known by not being close-on-exec yet.
		if strings.HasPrefix(name, "fd") || strings.Contains(word, "/fd/") {
			return false
		}
		isFlags = isFlags && word != "--"
		for _, start := range otherwise {
			if isFlags && strings.HasPrefix(name, start) {
				return false
			}
		}
	}
	return true
}
