package scrub

import (
	"io"
	"os"
	"slices"
	"sync"
	"time"
)

const (
	// pause is the silence after which a short beginning is taken for the end of a prompt.
	pause = 50 * time.Millisecond
	// maxChunk bounds the memory that one large write takes.
	maxChunk = 64 << 10
)

// A stream holds output until the search has decided on it.
type stream struct {
	search    search
	prefilter prefilter
	// held is the end of what was read. out is the memory of the last take.
	held, out []byte
	// last is the match that was replaced last.
	last match
}

func (s *Set) stream() stream {
	return stream{search: search{set: s}, prefilter: prefilter{trial: search{set: s}}}
}

func (s *stream) add(data []byte) {
	s.held = append(s.held, data...)
	s.search.read(data, &s.prefilter)
}

// take returns the output up to the offset limit, with markers for its secrets.
// A match can reach back into what was taken in a pause; then the rest of it is replaced.
func (s *stream) take(limit int64) []byte {
	out, held, matches := s.out[:0], s.held, s.search.matches
	next := func(end int64) []byte {
		part := held[:max(0, int64(len(held))-(s.search.offset-end))]
		held = held[len(part):]
		return part
	}
	for ; len(matches) > 0 && matches[0].start < limit; matches = matches[1:] {
		m := matches[0]
		out = append(out, next(m.start)...)
		if m.start >= s.last.end || m.marker != s.last.marker {
			out = append(out, m.marker...)
		}
		next(m.end)
		s.last = m
	}
	out = append(out, next(limit)...)
	s.out, s.held = out, append(s.held[:0], held...)
	s.search.matches = append(s.search.matches[:0], matches...)
	return out
}

type writer struct {
	target io.Writer
	// registry, if set, has the secrets to look for.
	registry *Registry
	// mutex keeps the timer and the caller apart.
	mutex   sync.Mutex
	stream  stream
	timer   *time.Timer
	written time.Time
	// err is the target's first error, or os.ErrClosed.
	err error
}

func (w *writer) Write(data []byte) (int, error) {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	if w.registry != nil {
		w.stream.grow(w.registry.Set())
	}
	if w.stream.search.set == nil {
		return w.target.Write(data)
	}
	n := 0
	for part := range slices.Chunk(data, maxChunk) {
		w.stream.add(part)
		w.pass(w.stream.search.undecided(false))
		if w.err != nil {
			return n, w.err
		}
		n += len(part)
	}
	if len(w.stream.held) > 0 {
		w.written = time.Now()
		if w.timer == nil {
			w.timer = time.AfterFunc(pause, w.paused)
		} else {
			w.timer.Reset(pause)
		}
	}
	return n, nil
}

func (w *writer) paused() {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	// A write may have come while this waited for the mutex.
	if time.Since(w.written) >= pause {
		w.pass(w.stream.search.undecided(true))
	}
}

func (w *writer) pass(limit int64) {
	if out := w.stream.take(limit); len(out) > 0 && w.err == nil {
		_, w.err = w.target.Write(out)
	}
}

func (w *writer) Close() error {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	if w.err == os.ErrClosed {
		return nil
	}
	if w.timer != nil {
		w.timer.Stop()
	}
	w.pass(w.stream.search.offset)
	err := w.err
	w.err = os.ErrClosed
	return err
}
