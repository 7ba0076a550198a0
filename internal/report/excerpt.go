package report

import (
	"fmt"
	"unicode/utf8"
)

// keptEach is how much is kept of the start of a stream, and again of its end.
const keptEach = 512 << 10

// Excerpt holds the first keptEach bytes, and at least the last keptEach.
type Excerpt struct {
	head, tail []byte
	total      int64
}

func (e *Excerpt) Write(data []byte) (int, error) {
	room := min(len(data), keptEach-len(e.head))
	e.head, e.tail, e.total = append(e.head, data[:room]...), append(e.tail, data[room:]...), e.total+int64(len(data))
	if len(e.tail) > 2*keptEach {
		e.tail = append(e.tail[:0], e.tail[len(e.tail)-keptEach:]...)
	}
	return len(data), nil
}

// Text returns what was kept.
func (e *Excerpt) Text() (text string, truncated bool) {
	if e.total <= 2*keptEach {
		return string(e.head) + string(e.tail), false
	}
	head, tail := e.head, e.tail[len(e.tail)-keptEach:]
	// Neither cut may split a character.
	for range utf8.UTFMax - 1 {
		if r, size := utf8.DecodeLastRune(head); r == utf8.RuneError && size == 1 {
			head = head[:len(head)-1]
		}
		if !utf8.RuneStart(tail[0]) {
			tail = tail[1:]
		}
	}
	return fmt.Sprintf("%s\n[cordon: %d bytes left out]\n%s", head, e.total-int64(len(head)+len(tail)), tail), true
}
