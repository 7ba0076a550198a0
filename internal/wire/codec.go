// Package wire carries messages and descriptors between cordon's processes, on the host and in init.
// Strings cross byte for byte, which JSON cannot promise, and nothing is set
// up by reflection, which a launch would pay for twice. Both ends are cordon,
// yet sizes are checked: one end shares its namespaces with the command.
package wire

import (
	"encoding/binary"
	"errors"
	"strings"
)

// Message lists its fields to a Codec, once for both directions.
type Message interface{ Fields(*Codec) }

// Codec writes or reads the fields that a Message shows it.
type Codec struct {
	// data is what has been written, and text what is left to read.
	data    []byte
	text    string
	reading bool
	err     error
}

var (
	errMalformed = errors.New("malformed message")
	errNUL       = errors.New("a path, argument or variable holds a NUL byte")
)

// Encode returns m's bytes.
func Encode(m Message) ([]byte, error) { return appendMessage(make([]byte, 0, 512), m) }

func appendMessage(data []byte, m Message) ([]byte, error) {
	c := Codec{data: data}
	m.Fields(&c)
	return c.data, c.err
}

// Decode fills m from data, all of which it must use.
func Decode(data []byte, m Message) error {
	c := Codec{text: string(data), reading: true} // the fields share this one copy
	m.Fields(&c)
	if c.err == nil && len(c.text) > 0 {
		return errMalformed
	}
	return c.err
}

// Number is a field that is never negative.
func Number[T ~int | ~uint8 | ~uint16 | ~uint32 | ~uint64 | ~uintptr](c *Codec, v *T) {
	if !c.reading {
		c.data = binary.AppendUvarint(c.data, uint64(*v))
		return
	}
	n, size := binary.Uvarint([]byte(c.text[:min(len(c.text), binary.MaxVarintLen64)]))
	if size <= 0 || uint64(T(n)) != n || T(n) < 0 {
		c.text, c.err = "", errMalformed
		return
	}
	*v, c.text = T(n), c.text[size:]
}

// Signed is a number of either sign.
func Signed[T ~int64](c *Codec, v *T) {
	n := uint64(*v)
	Number(c, &n)
	if c.reading {
		*v = T(n)
	}
}

// Bool is a flag.
func Bool(c *Codec, v *bool) {
	var n uint8
	if *v {
		n = 1
	}
	Number(c, &n)
	if c.reading {
		*v = n != 0
	}
}

// Bytes is a field that may hold anything.
func Bytes[T ~string | ~[]byte](c *Codec, v *T) {
	n := c.length(len(*v))
	if c.reading {
		*v, c.text = T(c.text[:n]), c.text[n:]
	} else {
		c.data = append(c.data, *v...)
	}
}

// String is a field bound for a system call, which would end it at a NUL.
func String(c *Codec, v *string) {
	Bytes(c, v)
	if strings.IndexByte(*v, 0) >= 0 {
		c.err = errNUL
	}
}

// List is a field of any length, whose items are coded by item.
func List[T any](c *Codec, v *[]T, item func(*Codec, *T)) {
	if n := c.length(len(*v)); c.reading && n > 0 {
		*v = make([]T, n)
	}
	for i := range *v {
		item(c, &(*v)[i])
	}
}

// Skip passes over the rest of a message that is being read.
func (c *Codec) Skip() { c.text = "" }

// length codes a count of items, each of which takes at least a byte.
func (c *Codec) length(n int) int {
	Number(c, &n)
	if c.reading && (c.err != nil || n > len(c.text)) {
		c.text, c.err = "", errors.Join(c.err, errMalformed)
		return 0
	}
	return n
}
