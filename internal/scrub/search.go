package scrub

import "slices"

// maxBreakLength bounds a line break inside a secret, with the indent after it.
const maxBreakLength = 64

// An attempt is a form that has matched so far.
type attempt struct {
	form  *form
	start int64
	// done units are matched. If rest is set, it remains of the next one's spelling.
	done int
	rest string
	// skipped is the length so far of the line break that the attempt is in.
	skipped int
}

// A match is a stretch of the stream that is a secret.
type match struct {
	start, end int64
	marker     string
}

// A search follows every attempt at once, as a regular expression's automaton
// does. So it reads each byte once, however the stream is cut into writes.
type search struct {
	set *Set
	// offset is the number of bytes read.
	offset int64
	// attempts are in the order of their starts. spare is the memory of the last ones.
	attempts, spare []attempt
	// finished holds, for each unit, the offset at which an attempt last finished it.
	finished []int64
	// matches are in order, and none is inside another.
	matches []match
}

// read follows the bytes that the prefilter points at, and skips the others.
func (s *search) read(data []byte, filter *prefilter) {
	for len(data) > 0 {
		part := data[:filter.read(data)]
		data = data[len(part):]
		for ; len(part) > 0 && slices.ContainsFunc(s.attempts, attempt.isDeep); part = part[1:] {
			s.step(part[0])
		}
		if n := outOfReach(part); n > 0 {
			s.attempts, s.offset, part = s.attempts[:0], s.offset+int64(n), part[n:]
		}
		for _, b := range part {
			if len(s.attempts) == 0 && len(s.set.beginning[b]) == 0 {
				s.offset++
			} else {
				s.step(b)
			}
		}
	}
}

func (s *search) step(b byte) {
	before := s.attempts
	s.attempts, s.spare = s.spare[:0], before
	s.offset++
	for i := range before {
		a := &before[i]
		s.advance(a, b)
		breaks := b == '\n' || b == '\r' || a.skipped > 0 && (b == ' ' || b == '\t')
		if breaks && a.skipped < maxBreakLength && a.done < a.form.needed {
			a.skipped++
			s.attempts = append(s.attempts, *a)
		}
	}
	for _, f := range s.set.beginning[b] {
		s.advance(&attempt{form: f, start: s.offset - 1}, b)
	}
}

// advance keeps each way in which b continues a.
func (s *search) advance(a *attempt, b byte) {
	if a.rest != "" {
		if a.rest[0] == b {
			s.keep(a, a.rest[1:])
		}
		return
	}
	for _, spelling := range a.form.units[a.done] {
		if spelling[0] == b {
			s.keep(a, spelling[1:])
		}
	}
}

func (s *search) keep(a *attempt, rest string) {
	f, done := a.form, a.done
	if rest == "" {
		if s.finished == nil {
			s.finished = make([]int64, s.set.units)
		}
		// An attempt that got here first began no later, and will end where this one would.
		if s.finished[f.base+done] == s.offset {
			return
		}
		s.finished[f.base+done] = s.offset
		done++
		if done >= f.needed {
			s.found(match{a.start, s.offset, f.marker})
		}
	}
	if done < len(f.units) {
		s.attempts = append(s.attempts, attempt{form: f, start: a.start, done: done, rest: rest})
	}
}

func (s *search) found(m match) {
	n := len(s.matches)
	if n > 0 && s.matches[n-1].end == m.end {
		return
	}
	for n > 0 && s.matches[n-1].start >= m.start {
		n--
	}
	s.matches = append(s.matches[:n], m)
}

// undecided returns the offset from which the stream may yet prove a secret.
// If the output has paused, the first few characters of one do not count.
func (s *search) undecided(paused bool) int64 {
	for _, a := range s.attempts {
		if needs := a.done < a.form.needed; paused && needs && a.done > a.form.shown() ||
			!paused && (needs || a.rest != "") {
			return a.start
		}
	}
	return s.offset
}
