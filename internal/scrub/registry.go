package scrub

import (
	"io"
	"slices"
	"sync/atomic"
)

// Registry is the secrets that a session has been given so far. A server that
// started earlier logs the key that a later command sends it, so streams must
// learn of new ones. The zero Registry is empty, and it is safe for concurrent use.
type Registry struct{ set atomic.Pointer[Set] }

// Add adds the secrets that are new.
func (g *Registry) Add(secrets []Secret) {
	for {
		if set := g.set.Load(); g.set.CompareAndSwap(set, set.with(secrets)) {
			return
		}
	}
}

// Set returns those added so far.
func (g *Registry) Set() *Set { return g.set.Load() }

// List returns them too.
func (g *Registry) List() []Secret {
	if set := g.Set(); set != nil {
		return set.secrets
	}
	return nil
}

// Writer is Set.Writer for all the secrets that are added before each write.
func (g *Registry) Writer(target io.Writer) io.WriteCloser {
	return &writer{target: target, registry: g}
}

// grow changes to a Set that has grown from the stream's, and keeps the attempts under way.
func (s *stream) grow(set *Set) {
	if set != s.search.set {
		s.search.set, s.search.finished, s.prefilter = set, nil, prefilter{trial: search{set: set}}
		s.prefilter.at = s.prefilter.state(slices.DeleteFunc(slices.Clone(s.search.attempts), attempt.isDeep))
	}
}
