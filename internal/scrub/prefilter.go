package scrub

import (
	"cmp"
	"encoding/binary"
	"slices"
	"strings"
)

const (
	// depth is how many units of a form the prefilter follows.
	depth = 16
	// maxSpellingLength is that of a character of four bytes, in a shell's octal.
	maxSpellingLength = 16
	// maxStates bounds the prefilter's memory, at two kilobytes each.
	maxStates = 2048
)

// A prefilter finds the few places where the search is needed, at one lookup a byte.
// It is the search over the first units of each form, made deterministic: a
// state is a set of attempts, and each move is worked out when it is first made.
type prefilter struct {
	at     *state
	states map[string]*state
	// trial works out the moves.
	trial search
}

type state struct {
	// next holds the moves that are known, and make no attempt deep.
	next     [256]*state
	attempts []attempt
}

// isDeep reports whether a has gone beyond what the prefilter follows.
func (a attempt) isDeep() bool { return a.done >= min(depth, a.form.needed) }

// read returns how many bytes it read: all, or up to one that makes an attempt deep.
func (s *prefilter) read(data []byte) int {
	if s.at == nil {
		s.at = s.state(nil)
	}
	for i := 0; ; i++ {
		i += s.follow(data[i:])
		if i == len(data) {
			return i
		}
		if deep := s.move(data[i]); deep {
			return i + 1
		}
	}
}

// follow makes known moves, and returns how many.
func (s *prefilter) follow(data []byte) int {
	at := s.at
	for i, b := range data {
		next := at.next[b]
		if next == nil {
			s.at = at
			return i
		}
		at = next
	}
	s.at = at
	return len(data)
}

func (s *prefilter) move(b byte) (deep bool) {
	from := s.at
	s.trial.attempts, s.trial.matches = append(s.trial.attempts[:0], from.attempts...), nil
	s.trial.step(b)
	deep = len(s.trial.matches) > 0 || slices.ContainsFunc(s.trial.attempts, attempt.isDeep)
	s.at = s.state(slices.DeleteFunc(s.trial.attempts, attempt.isDeep))
	if !deep {
		from.next[b] = s.at
	}
	return deep
}

// state returns the state for some attempts, which it changes. It forgets where
// they began and how long their line breaks are, which can only let more through.
func (s *prefilter) state(attempts []attempt) *state {
	for i := range attempts {
		attempts[i].start, attempts[i].skipped = 0, min(attempts[i].skipped, 1)
	}
	place := func(a attempt) int { return 2*(a.form.base+a.done) + a.skipped }
	slices.SortFunc(attempts, func(a, b attempt) int { return cmp.Or(place(a)-place(b), cmp.Compare(a.rest, b.rest)) })
	attempts = slices.Compact(attempts)
	key := make([]byte, 0, 64)
	for _, a := range attempts {
		key = append(binary.AppendUvarint(key, uint64(place(a)*maxSpellingLength+len(a.rest))), a.rest...)
	}
	found := s.states[string(key)]
	if found == nil {
		if s.states == nil || len(s.states) == maxStates {
			s.states = map[string]*state{}
		}
		found = &state{attempts: slices.Clone(attempts)}
		s.states[string(key)] = found
	}
	return found
}

// outOfReach returns how many leading bytes of data are too far from its end to
// belong to an attempt that is not deep there, or has only just become so.
func outOfReach(data []byte) int {
	n := len(data)
	for left := depth * maxSpellingLength; n > 0 && left > 0; n-- {
		if data[n-1] > ' ' || !strings.ContainsRune(" \t\r\n", rune(data[n-1])) {
			left--
		}
	}
	return n
}
