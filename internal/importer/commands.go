package importer

import (
	"fmt"
	"slices"
	"strings"
)

// isPlain reports whether a profile's rule takes word and compares it as the other programs
// do. To fence, a word that ends in = stands for any value.
func isPlain(word string) bool {
	const longest = 200
	return len(word) <= longest && !strings.ContainsAny(word, "|&;<>()`$*?\"'\\\x00") && !strings.HasSuffix(word, "=")
}

// plainWords returns the start of a command that a rule can hold, and the rest.
func plainWords(command string) (plain, rest []string) {
	const most = 20 // with isPlain's bound, within the length of a rule
	words := strings.Fields(command)
	end := 0
	for end < min(len(words), most) && isPlain(words[end]) {
		end++
	}
	// A rule starts with a program, not a variable.
	if end > 0 && strings.Contains(words[0], "=") {
		end = 0
	}
	return words[:end], words[end:]
}

// restrictCommand adds a rule to the list ask or deny. It covers all that pattern does, in which * is any text.
func (d *draft) restrictCommand(list *[]string, pattern source) {
	words, rest := plainWords(pattern.value)
	if len(words) == 0 {
		d.cannotImport(pattern.from, "a rule for commands starts with the whole name of a program")
		return
	}
	// A rule covers whatever follows its words, and finds its options anywhere.
	rest = slices.DeleteFunc(rest, func(word string) bool { return word == "*" })
	exact := !slices.ContainsFunc(rest, func(word string) bool { return !isPlain(word) || !strings.HasPrefix(word, "-") })
	if exact {
		words, _ = plainWords(strings.Join(slices.Concat(words, rest), " "))
	}
	rule := strings.Join(words, " ")
	if !exact {
		d.note(pattern.from, fmt.Sprintf("a rule has only plain words, so the wider %q stands in for it", rule))
	}
	if !d.overLimit(1) {
		addOnce(list, rule)
	}
}
