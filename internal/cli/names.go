package cli

import (
	"slices"
	"strings"
	"unicode"

	"github.com/cordon/cordon/nsjail"
	"github.com/cordon/cordon/profiles"
)

// Names is a kind of name that a shell can complete. They are listed only when it asks.
type Names struct {
	// list drops its errors, since a shell has no place for them.
	list func() []string
	// orFile says that a file may be given instead.
	orFile bool
}

// The kinds of names.
var (
	ProfileNames = &Names{list: listProfiles, orFile: true}
	SessionNames = &Names{list: runningSessions}
	secretNames  = &Names{list: storedSecrets}
)

// answer returns the completions of current, which starts with prefix.
func (n *Names) answer(prefix, current string) string {
	var candidates []string
	for _, name := range slices.Compact(slices.Sorted(slices.Values(n.list()))) {
		if isPlainWord(name) && strings.HasPrefix(prefix+name, current) {
			candidates = append(candidates, prefix+name+"\t")
		}
	}
	if candidates == nil && n.orFile {
		return filesAnswer
	}
	return wordsAnswer(candidates, current)
}

// isPlainWord reports whether a name means itself in every shell. A profile's is any file's name, bash puts a
// candidate on the line unquoted, and a newline or a tab would change the answer's form.
func isPlainWord(name string) bool {
	isSpecial := func(r rune) bool {
		return !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("._-+", r)
	}
	return !strings.HasPrefix(name, "-") && !strings.ContainsFunc(name, isSpecial)
}

func listProfiles() (names []string) {
	request, _ := nsjail.Options{}.Request()
	summaries, _ := profiles.List(request)
	for _, summary := range summaries {
		names = append(names, summary.Name)
	}
	return names
}

func runningSessions() (names []string) {
	sessions, _ := nsjail.Sessions()
	for _, session := range sessions {
		if !session.Crashed {
			names = append(names, session.Name)
		}
	}
	return names
}

func storedSecrets() (names []string) {
	stored, _ := nsjail.Secrets()
	for _, secret := range stored {
		names = append(names, secret.Name)
	}
	return names
}
