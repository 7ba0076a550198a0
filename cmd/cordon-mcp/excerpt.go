package main

import (
	"fmt"
	"strings"
)

// keptEach is how much a model gets of the start of a stream, and again of its end.
const keptEach = 16 << 10

// excerpt keeps the start and the end of what is written to it. The zero value is ready.
type excerpt struct {
	head, tail []byte
	total      int64
}

func (e *excerpt) Write(data []byte) (int, error) {
	room := min(len(data), keptEach-len(e.head))
	e.head, e.total = append(e.head, data[:room]...), e.total+int64(len(data))
	if e.tail = append(e.tail, data[max(room, len(data)-keptEach):]...); len(e.tail) > 2*keptEach {
		e.tail = append(e.tail[:0], e.tail[len(e.tail)-keptEach:]...)
	}
	return len(data), nil
}

func (e *excerpt) cut() bool { return e.total > 2*keptEach }

func (e *excerpt) String() string {
	if !e.cut() {
		return string(e.head) + string(e.tail)
	}
	return around(string(e.head), string(e.tail[len(e.tail)-keptEach:]), e.total, "\n")
}

// shorten keeps the start and the end of a text that is longer than most.
func shorten(text string, most int) string {
	if len(text) <= most {
		return text
	}
	return around(text[:most/2], text[len(text)-most/2:], int64(len(text)), "")
}

// around drops the pieces of a character that a cut has split.
func around(head, tail string, total int64, gap string) string {
	head, tail = strings.ToValidUTF8(head, ""), strings.ToValidUTF8(tail, "")
	return fmt.Sprintf("%s%s[cordon: %d bytes left out]%[2]s%[4]s", head, gap, total-int64(len(head)+len(tail)), tail)
}
