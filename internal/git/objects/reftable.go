package objects

import (
	"bytes"
	"encoding/binary"
	"strings"

	"github.com/cordon/cordon/internal/fsat"
)

// readTables reads a stack of reftables, in which a later table overrides an earlier one.
// Their logs are not read, so only the newest stash is found.
func (r *refs) readTables(folder string) {
	list, _ := fsat.Host.ReadFile(folder+"/tables.list", 64<<10)
	left := int64(maxRefFile)
	for name := range strings.FieldsSeq(string(list)) {
		if !strings.Contains(name, "/") {
			table, _ := fsat.Host.ReadFile(folder+"/"+name, left)
			left -= int64(len(table))
			r.parseTable(table)
		}
	}
}

// parseTable reads the blocks of refs with which a table begins. Each has the letter r, its length, records,
// the offsets at which names start afresh, and the count of those. The first one's length includes the file's header.
func (r *refs) parseTable(table []byte) {
	var header int
	switch {
	case bytes.HasPrefix(table, []byte("REFT\x01")):
		header = 24
	case bytes.HasPrefix(table, []byte("REFT\x02")):
		header = 28
	default:
		return
	}
	for ; len(table) >= header+4 && table[header] == 'r'; header = 0 {
		length := int(binary.BigEndian.Uint32(table[header:]) & 0xffffff)
		if length > len(table) || length < header+6 {
			return
		}
		end := length - 2 - 3*int(binary.BigEndian.Uint16(table[length-2:]))
		if end < header+4 {
			return
		}
		r.parseRecords(table[header+4 : end])
		table = bytes.TrimLeft(table[length:], "\x00")
	}
}

// parseRecords reads refs whose names each begin with a part of the one before.
func (r *refs) parseRecords(data []byte) {
	const deleted, plain, peeled, symbolic = 0, 1, 2, 3
	var name string
	for len(data) > 0 {
		shared, rest := cutOffset(data)
		lengthAndKind, rest := cutOffset(rest)
		length, kind := lengthAndKind>>3, lengthAndKind&7
		if shared > int64(len(name)) || length > int64(len(rest)) || shared+length > maxRefName || kind > symbolic {
			return
		}
		name = name[:shared] + string(rest[:length])
		_, rest = cutOffset(rest[length:]) // the number of the update
		size := kind * int64(r.hashSize)
		if kind == symbolic {
			size, rest = cutOffset(rest)
		}
		if rest == nil || size > int64(len(rest)) {
			return
		}
		switch kind {
		case deleted:
			delete(r.byName, name)
		case plain, peeled:
			r.set(name, ref{id: ID(rest[:r.hashSize])})
		case symbolic:
			r.set(name, ref{target: string(rest[:size])})
		}
		data = rest[size:]
	}
}
