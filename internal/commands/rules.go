package commands

import (
	"path"
	"slices"
	"strings"

	"github.com/cordon/cordon/profiles"
)

func firstMatch(rules []profiles.CommandRule, words []word, matches func(rule []string, words []word) bool) *profiles.CommandRule {
	name := words[0].program()
	for i := range rules {
		if program, _, _ := strings.Cut(rules[i].Prefix, " "); path.Base(program) == name &&
			matches(strings.Fields(rules[i].Prefix), words) {
			return &rules[i]
		}
	}
	return nil
}

// startsWith is how an allow rule matches: to the letter, so that neither ./git nor git -c … passes for git status.
func startsWith(rule []string, words []word) bool {
	return len(words) >= len(rule) && slices.EqualFunc(rule, words[:len(rule)], func(want string, w word) bool {
		return w.exact() && w.text == want
	})
}

// matchesLoosely is how an ask or deny rule matches. The program may be in any folder, the
// rule's options may stand anywhere, and other options may stand between its words.
func matchesLoosely(rule []string, words []word) bool {
	var operands []string
	for _, want := range rule[1:] {
		if !isOption(want) {
			operands = append(operands, want)
		} else if !hasRuleOption(words[1:], want) {
			return false
		}
	}
	afterOption := false
	for _, w := range words[1:] {
		switch {
		case len(operands) == 0:
			return true
		case w.text == operands[0]:
			operands = operands[1:]
		case !w.option() && !afterOption && !strings.HasPrefix(w.text, "+"): // cargo +nightly publish
			return false
		}
		// Which options take a value is not known.
		afterOption = w.option() && !strings.Contains(w.text, "=")
	}
	return len(operands) == 0
}

// hasRuleOption takes -rf to be there in -fr and in -r -f too.
func hasRuleOption(args []word, want string) bool {
	if slices.ContainsFunc(args, func(w word) bool { return w.text == want || strings.HasPrefix(w.text, want+"=") }) {
		return true
	}
	return want[1] != '-' && !strings.ContainsFunc(want[1:], func(letter rune) bool {
		return !hasOption(args, string(letter))
	})
}

func isOption(text string) bool { return len(text) > 1 && text[0] == '-' }

// hasOption reports whether args hold one of the short options in letters, or
// one of the long ones, which getopt lets a user abbreviate.
func hasOption(args []word, letters string, long ...string) bool {
	for _, w := range args {
		name, _, _ := strings.Cut(w.text, "=")
		switch {
		case w.text == "--":
			return false
		case !isOption(name):
		case name[1] != '-' && strings.ContainsAny(name, letters):
			return true
		case name[1] == '-' && slices.ContainsFunc(long, func(l string) bool { return strings.HasPrefix(l, name) }):
			return true
		}
	}
	return false
}

// operands returns the arguments that are not options. The values of options are among them.
func operands(args []word) (found []word) {
	for i, w := range args {
		if w.text == "--" {
			return append(found, args[i+1:]...)
		}
		if !w.option() {
			found = append(found, w)
		}
	}
	return found
}

func hasWord(args []word, texts ...string) bool {
	return slices.ContainsFunc(args, func(w word) bool { return slices.Contains(texts, w.text) })
}
