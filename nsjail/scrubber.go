package nsjail

import (
	"slices"

	"github.com/cordon/cordon/internal/scrub"
	"github.com/cordon/cordon/internal/store/secrets"
)

// Scrubber returns a function that takes secrets out of a text, as they are taken out of a command's
// output: those that the session's commands have had so far, and the stored ones with these names.
// It is for what comes by another way, such as Open and Review.Diff. From now on the session
// takes those out of all output, though it gives them to no command that does not ask.
func (s *Session) Scrubber(names ...string) (func(string) string, error) {
	l, err := s.connect()
	if err != nil {
		return nil, err
	}
	l.close()
	warn(s.Warn, l.notes...)
	known, store, scope := l.secrets, secretStore(), secrets.Scope{Home: l.home, Workspace: l.workspace}
	for _, name := range names {
		if slices.ContainsFunc(known, func(secret scrub.Secret) bool { return secret.Name == name }) {
			continue
		}
		var loaded []scrub.Secret
		stored, err := store.Has(name, scope)
		if stored {
			loaded, err = store.Load([]string{name}, scope)
		}
		known = append(known, loaded...)
		if err != nil {
			return nil, err
		}
	}
	if fresh := known[len(l.secrets):]; len(fresh) > 0 {
		if _, _, err := s.send(&call{errand: callScrub, order: order{Secrets: fresh}}); err != nil {
			return nil, err
		}
	}
	return scrub.New(known).String, nil
}
