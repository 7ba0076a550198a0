package git

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"errors"

	"github.com/cordon/cordon/internal/fsat"
)

const (
	maxIndex    = 1 << 30
	maxPath     = 4096
	typeMask    = 0o170000
	typeGitlink = 0o160000
)

var errIndexFormat = errors.New("not an index that cordon can read")

// hashSize returns the length of the repository's object names.
func hashSize(config []setting) int {
	if lookup(config, "extensions", "objectformat") == "sha256" {
		return 32
	}
	return 20
}

// visitIndex calls visit for each path of the index in data, which lies in dir.
// For a split index it errs on the side of more paths and more gitlinks.
func visitIndex(dir fsat.Dir, data []byte, hashSize int, visit func(path []byte, gitlink bool)) error {
	// An entry that replaces one of the shared index has no name of its own.
	namelessGitlink := false
	shared, err := parseIndex(data, hashSize, func(path []byte, gitlink bool) {
		if len(path) > 0 {
			visit(path, gitlink)
		} else if gitlink {
			namelessGitlink = true
		}
	})
	if err != nil || shared == "" {
		return err
	}
	if data, err = dir.ReadFile("sharedindex."+shared, maxIndex); err != nil {
		return err
	}
	_, err = parseIndex(data, hashSize, func(path []byte, gitlink bool) { visit(path, gitlink || namelessGitlink) })
	return err
}

// parseIndex reads versions 2 to 4 of gitformat-index(5). It returns the name
// of the shared index, if there is one.
func parseIndex(data []byte, hashSize int, visit func(path []byte, gitlink bool)) (shared string, err error) {
	if len(data) < 12+hashSize || string(data[:4]) != "DIRC" {
		return "", errIndexFormat
	}
	version, count := binary.BigEndian.Uint32(data[4:]), binary.BigEndian.Uint32(data[8:])
	if version < 2 || version > 4 {
		return "", errIndexFormat
	}
	data = data[12 : len(data)-hashSize]
	var path []byte
	for range count {
		fixed := 40 + hashSize + 2 // stat data, object name, flags
		if len(data) < fixed+2 {
			return "", errIndexFormat
		}
		flags := binary.BigEndian.Uint16(data[fixed-2:])
		if flags&0x4000 != 0 {
			fixed += 2
		}
		keep := 0
		if version == 4 {
			strip, size := offsetVarint(data[fixed:])
			if size == 0 || strip > len(path) {
				return "", errIndexFormat
			}
			keep, fixed = len(path)-strip, fixed+size
		}
		length := bytes.IndexByte(data[fixed:], 0)
		// Git goes by the length in the flags, so the two must agree.
		if length < 0 || keep+length > maxPath || min(keep+length, 0xfff) != int(flags&0xfff) {
			return "", errIndexFormat
		}
		path = append(path[:keep], data[fixed:fixed+length]...)
		visit(path, binary.BigEndian.Uint32(data[24:])&typeMask == typeGitlink)
		size := fixed + length + 1
		if version < 4 {
			size = (size + 7) &^ 7
		}
		data = data[min(size, len(data)):]
	}
	for len(data) >= 8 {
		name, size := string(data[:4]), int(binary.BigEndian.Uint32(data[4:]))
		if data = data[8:]; size > len(data) {
			return "", errIndexFormat
		}
		if name == "link" && size >= hashSize && len(bytes.Trim(data[:hashSize], "\x00")) > 0 {
			shared = hex.EncodeToString(data[:hashSize])
		}
		data = data[size:]
	}
	return shared, nil
}

func offsetVarint(data []byte) (value, size int) {
	for i, b := range data[:min(len(data), 4)] {
		if value = value<<7 | int(b&0x7f); b < 0x80 {
			return value, i + 1
		}
		value++
	}
	return 0, 0
}

// gitlinks returns the submodule paths of the index in dir.
func gitlinks(dir fsat.Dir, hashSize int) (paths []string, err error) {
	data, err := dir.ReadFile("index", maxIndex)
	if fsat.Absent(err) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	err = visitIndex(dir, data, hashSize, func(path []byte, gitlink bool) {
		if gitlink {
			paths = append(paths, string(path))
		}
	})
	return paths, err
}
