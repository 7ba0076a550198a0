package scrub

import (
	"bytes"
	"encoding/base64"
	"encoding/hex"
	"slices"
	"strconv"
	"strings"
	"sync"
)

// anchorLength is how many units of a form decide that a MaskStream holds data back.
const anchorLength = 4

// Swap is a value, and the text of the same length that takes its place.
type Swap struct{ Value, StandIn string }

// Mask takes secrets out of data whose length must not change and whose reader is hostile, such as an HTTP response.
// A plain spelling of a value becomes the same spelling of its stand-in. An escaped or wrapped one is filled with "A",
// which is valid in base64, hex, JSON and URLs. A Mask is safe for concurrent use.
type Mask struct {
	set *Set
	// anchors has the first units of each form. public says how many of them the stand-in gives away.
	anchors *Set
	public  map[*form]int
	// plain has the plain spellings of each value and its stand-in, by marker.
	plain map[string][]Swap
	// inside marks the bytes that can be part of a form.
	inside [256]bool
	reach  int
	// idle keeps streams for the moves that their prefilters have worked out.
	idle sync.Pool
}

// NewMask returns the Mask for swaps.
func NewMask(swaps []Swap) *Mask {
	m := &Mask{set: &Set{}, anchors: &Set{}, public: map[*form]int{}, plain: map[string][]Swap{}}
	m.admit(base64Digits + "%\\=-_.: \t\r\n")
	for i, swap := range swaps {
		name := strconv.Itoa(i)
		known := formsOf(Secret{name, swap.Value[:commonLength(swap.Value, swap.StandIn)]})
		for _, f := range formsOf(Secret{name, swap.Value}) {
			m.add(f, known)
			if m.plain[f.marker] == nil {
				m.plain[f.marker] = plainSpellings(swap)
			}
		}
		m.admit(swap.Value)
	}
	return m
}

func (m *Mask) admit(chars string) {
	for _, b := range []byte(chars) {
		m.inside[b] = true
	}
}

// add adds f and its anchor. known has the forms of the beginning that the value shares with its stand-in.
func (m *Mask) add(f *form, known []*form) {
	public := 0
	for _, k := range known {
		n := 0
		for n < min(k.needed, f.needed) && slices.Equal(k.units[n], f.units[n]) {
			n++
		}
		public = max(public, n)
	}
	length := max(1, public, min(anchorLength, f.needed/4))
	anchor := &form{units: f.units[:length], needed: length}
	m.set.add(f)
	m.anchors.add(anchor)
	m.public[anchor] = public
	m.reach = max(m.reach, len(f.units)*maxSpellingLength+maxBreakLength)
}

func plainSpellings(swap Swap) (swaps []Swap) {
	if len(swap.Value) != len(swap.StandIn) {
		return nil
	}
	add := func(spell func(string) string) { swaps = append(swaps, Swap{spell(swap.Value), spell(swap.StandIn)}) }
	add(func(text string) string { return text })
	add(strings.ToLower)
	add(func(text string) string { return hex.EncodeToString([]byte(text)) })
	add(func(text string) string { return strings.ToUpper(hex.EncodeToString([]byte(text))) })
	for before := range 3 {
		for _, encoding := range []*base64.Encoding{base64.StdEncoding, base64.URLEncoding} {
			add(func(text string) string {
				return encoding.EncodeToString(append(make([]byte, before), text...))[(8*before+5)/6:]
			})
		}
	}
	return slices.DeleteFunc(swaps, func(s Swap) bool { return len(s.Value) != len(s.StandIn) })
}

func commonLength[T string | []byte](a string, b T) (n int) {
	for n < min(len(a), len(b)) && a[n] == b[n] {
		n++
	}
	return n
}

// Reach is how far from a byte the data can decide whether that byte is part of a secret.
func (m *Mask) Reach() int { return m.reach }

// String returns text without its secrets.
func (m *Mask) String(text string) string {
	s := m.Stream()
	defer s.Close()
	s.add([]byte(text))
	return string(s.Flush())
}

// MaskStream masks one stream. It has no timer, so a pause shows nothing.
//
// Were data held for just as long as it matches a secret, a reader who can have a guess echoed would learn the secret
// one character at a time, from what is held. So only a form's first few units, its anchor, are compared for this.
// What follows an anchor is held whatever it is, until the secret is complete, a blank line or a byte that no form has
// comes, or the longest form would have ended.
type MaskStream struct {
	mask             *Mask
	secrets, anchors stream
	// last is the stretch that was masked last.
	last  match
	found bool
}

// Stream returns a new stream, which the caller closes.
func (m *Mask) Stream() *MaskStream {
	if s, ok := m.idle.Get().(*MaskStream); ok {
		return s
	}
	return &MaskStream{mask: m, secrets: m.set.stream(), anchors: m.anchors.stream()}
}

// Close drops what is held. Neither s nor what it returned may be used afterwards.
func (s *MaskStream) Close() {
	s.secrets.restart()
	s.anchors.restart()
	s.found = false
	s.mask.idle.Put(s)
}

// restart forgets all that was read. Offsets go on counting.
func (s *stream) restart() {
	s.search.attempts, s.search.matches, s.prefilter.at, s.held = s.search.attempts[:0], nil, nil, s.held[:0]
}

// Next takes data and returns what can be passed on, which is valid until the next call.
func (s *MaskStream) Next(data []byte) []byte {
	s.add(data)
	// A blank line may have begun in the last part.
	before := min(len("\n\r"), s.Held()-len(data))
	if skip := s.mask.lastDelimiter(s.secrets.held[s.Held()-len(data)-before:]) - before; skip > 0 {
		s.anchors.restart()
		s.anchors.search.offset += int64(skip)
		data = data[skip:]
	}
	s.anchors.search.read(data, &s.anchors.prefilter)
	return s.secrets.take(s.undecided())
}

// Flush returns all that is held, at the end of a message. Should the rest of a secret follow, that rest is masked.
func (s *MaskStream) Flush() []byte {
	s.anchors.restart()
	s.anchors.search.offset = s.secrets.search.offset
	return s.secrets.take(s.secrets.search.offset)
}

// Held returns how many bytes wait.
func (s *MaskStream) Held() int { return len(s.secrets.held) }

// Found reports whether anything has been masked.
func (s *MaskStream) Found() bool { return s.found }

// lastDelimiter returns how many leading bytes of data cannot belong to a secret that its end leaves open.
func (m *Mask) lastDelimiter(data []byte) int {
	n := len(data)
	for ; n > 0 && len(data)-n < m.reach && m.inside[data[n-1]]; n-- {
		if data[n-1] == '\n' && (bytes.HasSuffix(data[:n], []byte("\n\n")) || bytes.HasSuffix(data[:n], []byte("\n\r\n"))) {
			break
		}
	}
	return n
}

func (s *MaskStream) add(data []byte) {
	s.secrets.add(data)
	for _, m := range s.secrets.search.matches {
		from := m.start
		if m.marker == s.last.marker && s.last.start <= m.start && m.start < s.last.end {
			from, m.start = s.last.end, s.last.start
		}
		heldFrom := s.secrets.search.offset - int64(s.Held())
		from = max(from, heldFrom)
		replace(s.secrets.held[from-heldFrom:m.end-heldFrom], int(from-m.start), s.mask.plain[m.marker])
		s.last, s.found = m, true
	}
	s.secrets.search.matches = s.secrets.search.matches[:0]
}

// replace overwrites part, which begins at offset in some spelling of a value.
func replace(part []byte, offset int, plain []Swap) {
	standIn := ""
	for _, swap := range plain {
		if offset < len(swap.Value) {
			if n := commonLength(swap.Value[offset:], part); n > len(standIn) {
				standIn = swap.StandIn[offset : offset+n]
			}
		}
	}
	padding := len(bytes.TrimRight(part, "="))
	for i := copy(part, standIn); i < padding; i++ {
		if part[i] != '\r' && part[i] != '\n' {
			part[i] = 'A'
		}
	}
}

// undecided returns the offset from which data is held.
func (s *MaskStream) undecided() int64 {
	end := s.secrets.search.offset
	anchors := &s.anchors.search
	anchors.matches = slices.DeleteFunc(anchors.matches, func(m match) bool {
		return m.start < max(s.last.end, end-int64(s.mask.reach))
	})
	from := end
	if len(anchors.matches) > 0 {
		from = anchors.matches[0].start
	}
	for _, a := range anchors.attempts {
		// A line that merely ends in a secret's first letter must not wait for the next.
		public := s.mask.public[a.form]
		if a.start >= s.last.end && a.skipped == 0 && (a.done > public || a.done == public && a.rest != "") {
			from = min(from, a.start)
		}
	}
	// A long secret is found in overlapping pieces. Nobody can guess their way to here.
	for _, a := range s.secrets.search.attempts {
		if a.start < s.last.end && a.done < a.form.needed && a.skipped == 0 {
			from = min(from, s.last.end)
		}
	}
	return from
}
