// Package excerpt keeps the start and the end of what is too long to keep whole.
// It runs on the host, and what it is given is only ever text.
package excerpt

import (
	"fmt"
	"unicode/utf8"
)

// Writer holds the first Each bytes that are written to it, and at least the last Each.
type Writer struct {
	// Each is at least utf8.UTFMax.
	Each       int
	head, tail []byte
	total      int64
}

func (w *Writer) Write(data []byte) (int, error) {
	room := min(len(data), w.Each-len(w.head))
	w.head, w.total = append(w.head, data[:room]...), w.total+int64(len(data))
	w.tail = append(w.tail, data[max(room, len(data)-w.Each):]...)
	if len(w.tail) > 2*w.Each {
		w.tail = append(w.tail[:0], w.tail[len(w.tail)-w.Each:]...)
	}
	return len(data), nil
}

// Cut reports whether String leaves anything out.
func (w *Writer) Cut() bool { return w.total > 2*int64(w.Each) }

// String returns what was kept, around a line that counts the rest.
func (w *Writer) String() string {
	if !w.Cut() {
		return string(w.head) + string(w.tail)
	}
	return around(string(w.head), string(w.tail[len(w.tail)-w.Each:]), w.total, "\n")
}

// Of keeps the start and the end of a text that is longer than most, and adds no line.
func Of(text string, most int) string {
	if len(text) <= most {
		return text
	}
	return around(text[:most/2], text[len(text)-most/2:], int64(len(text)), "")
}

// Start keeps the first most characters of a text, and marks a cut.
func Start(text string, most int) string {
	if start := fmt.Sprintf("%.*s", most, text); start != text {
		return start + "…"
	}
	return text
}

// around drops the pieces of a character that a cut has split.
func around(head, tail string, total int64, gap string) string {
	for range utf8.UTFMax - 1 {
		if r, size := utf8.DecodeLastRuneInString(head); r == utf8.RuneError && size == 1 {
			head = head[:len(head)-1]
		}
		if tail != "" && !utf8.RuneStart(tail[0]) {
			tail = tail[1:]
		}
	}
	return fmt.Sprintf("%s%s[cordon: %d bytes left out]%[2]s%[4]s", head, gap, total-int64(len(head)+len(tail)), tail)
}
