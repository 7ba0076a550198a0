package objects

import (
	"bytes"
	"strconv"
	"strings"
)

// Mode is the type of a tree's entry.
type Mode uint32

// The modes.
const (
	Absent     Mode = 0
	Folder     Mode = 0o040000
	File       Mode = 0o100644
	Executable Mode = 0o100755
	Symlink    Mode = 0o120000
	Submodule  Mode = 0o160000
)

// Version is what a path holds in some commit. The zero Version is its absence.
type Version struct {
	Mode Mode
	ID   ID
}

// findEntry looks a name up in a tree, whose entries are an octal mode, a space, a name, a zero byte and an ID.
func findEntry(tree []byte, name string, hashSize int) (Version, error) {
	for len(tree) > 0 {
		head, rest, _ := bytes.Cut(tree, []byte{0})
		digits, own, hasName := bytes.Cut(head, []byte(" "))
		if !hasName || len(rest) < hashSize {
			return Version{}, errCorrupt
		}
		if string(own) == name {
			mode, err := parseMode(string(digits))
			return Version{mode, ID(rest[:hashSize])}, err
		}
		tree = rest[hashSize:]
	}
	return Version{}, nil
}

// parseMode also takes the modes of early versions of git, such as 100664.
func parseMode(digits string) (Mode, error) {
	const typeMask = 0o170000
	bits, err := strconv.ParseUint(digits, 8, 16)
	switch kind := Mode(bits) & typeMask; {
	case err != nil:
	case kind == Folder, kind == Symlink, kind == Submodule:
		return kind, nil
	case kind == File&typeMask && bits&0o100 != 0:
		return Executable, nil
	case kind == File&typeMask:
		return File, nil
	}
	return Absent, errCorrupt
}

// parseLinks returns a commit's tree and parents, or no tree and the object that a tag names.
func parseLinks(o object, hashSize int) (tree ID, next []ID) {
	for line := range bytes.SplitSeq(o.data, []byte("\n")) {
		key, value, _ := strings.Cut(string(line), " ")
		switch id := parseID(value, hashSize); {
		case id == "":
			return tree, next
		case o.kind == "commit" && key == "tree" && tree == "":
			tree = id
		case o.kind == "commit" && key == "parent" && tree != "", o.kind == "tag" && key == "object" && next == nil:
			next = append(next, id)
		default:
			return tree, next
		}
	}
	return tree, next
}
