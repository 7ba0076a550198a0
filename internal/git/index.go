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

// visitIndex calls visit for each path of the index in data, which lies at prefix in dir.
func visitIndex(dir fsat.Dir, prefix string, data []byte, hashSize int, visit func(path []byte, gitlink bool)) error {
	// An entry that replaces one of the shared index has no name of its own.
	var replacements []bool
	link, err := parseIndex(data, hashSize, func(path []byte, gitlink bool) {
		if len(path) > 0 {
			visit(path, gitlink)
		} else {
			replacements = append(replacements, gitlink)
		}
	})
	if err != nil || link.shared == "" {
		return err
	}
	if data, err = dir.ReadFile(prefix+link.shared, maxIndex); err != nil {
		return err
	}
	// No entry is shorter than 62 bytes.
	deleted, rest := parseBitmap(link.bitmaps, len(data)/62)
	replaced, _ := parseBitmap(rest, len(data)/62)
	position := 0
	_, err = parseIndex(data, hashSize, func(path []byte, gitlink bool) {
		if replaced.has(position) && len(replacements) > 0 {
			gitlink, replacements = replacements[0], replacements[1:]
		}
		if !deleted.has(position) {
			visit(path, gitlink)
		}
		position++
	})
	if len(replacements) > 0 {
		return errIndexFormat
	}
	return err
}

// splitLink names the shared index that an index rests on, and says what became of its entries.
type splitLink struct {
	shared  string
	bitmaps []byte
}

// parseIndex reads versions 2 to 4 of gitformat-index(5).
func parseIndex(data []byte, hashSize int, visit func(path []byte, gitlink bool)) (link splitLink, err error) {
	if len(data) < 12+hashSize || string(data[:4]) != "DIRC" {
		return link, errIndexFormat
	}
	version, count := binary.BigEndian.Uint32(data[4:]), binary.BigEndian.Uint32(data[8:])
	if version < 2 || version > 4 {
		return link, errIndexFormat
	}
	end := len(data) - hashSize
	entriesEnd, blocks := shortcuts(data[:end], hashSize)
	data = data[12:end]
	var path []byte
	var inBlock uint32
	for range count {
		fixed := 40 + hashSize + 2 // stat data, object name, flags
		if len(data) < fixed+2 {
			return link, errIndexFormat
		}
		flags := binary.BigEndian.Uint16(data[fixed-2:])
		if flags&0x4000 != 0 {
			fixed += 2
		}
		keep := 0
		if version == 4 {
			strip, size := offsetVarint(data[fixed:])
			if size == 0 || strip > len(path) {
				return link, errIndexFormat
			}
			keep, fixed = len(path)-strip, fixed+size
		}
		if blocks != nil && inBlock == 0 {
			if len(blocks) < 8 || int(binary.BigEndian.Uint32(blocks)) != end-len(data) || keep > 0 {
				return link, errIndexFormat
			}
			if inBlock, blocks = binary.BigEndian.Uint32(blocks[4:]), blocks[8:]; inBlock == 0 {
				return link, errIndexFormat
			}
		}
		inBlock--
		length := bytes.IndexByte(data[fixed:], 0)
		// Git goes by the length in the flags, so the two must agree.
		if length < 0 || keep+length > maxPath || min(keep+length, 0xfff) != int(flags&0xfff) {
			return link, errIndexFormat
		}
		path = append(path[:keep], data[fixed:fixed+length]...)
		visit(path, binary.BigEndian.Uint32(data[24:])&typeMask == typeGitlink)
		size := fixed + length + 1
		if version < 4 {
			size = (size + 7) &^ 7
		}
		data = data[min(size, len(data)):]
	}
	if entriesEnd != 0 && entriesEnd != end-len(data) || blocks != nil && (len(blocks) > 0 || inBlock > 0) {
		return link, errIndexFormat
	}
	for len(data) >= 8 {
		name, body, rest := cutExtension(data)
		if data = rest; body == nil || name == "link" && (len(body) < hashSize || link.shared != "") {
			return link, errIndexFormat
		}
		if name == "link" && len(bytes.Trim(body[:hashSize], "\x00")) > 0 {
			link = splitLink{"sharedindex." + hex.EncodeToString(body[:hashSize]), body[hashSize:]}
		}
	}
	return link, nil
}

// cutExtension splits off the first extension. Its body is nil if it is cut short.
func cutExtension(data []byte) (name string, body, rest []byte) {
	size := int(binary.BigEndian.Uint32(data[4:]))
	if size > len(data)-8 {
		return "", nil, nil
	}
	return string(data[:4]), data[8 : 8+size], data[8+size:]
}

// shortcuts returns where the index says that its entries end, and the offset
// and length of each block of them. Git's threads go by these, so an index in
// which they lie would show git entries that a plain reading misses.
func shortcuts(data []byte, hashSize int) (entriesEnd int, blocks []byte) {
	last := len(data) - 12 - hashSize
	if last < 12 || string(data[last:last+4]) != "EOIE" {
		return 0, nil
	}
	entriesEnd = int(binary.BigEndian.Uint32(data[last+8:]))
	for rest := data[min(entriesEnd, len(data)):]; len(rest) >= 8; {
		name, body, next := cutExtension(rest)
		if rest = next; name == "IEOT" && len(body) >= 4 {
			return entriesEnd, body[4:]
		}
	}
	return entriesEnd, nil
}

// bitmap holds 64 positions to a word.
type bitmap []uint64

func (b bitmap) has(position int) bool {
	return position/64 < len(b) && b[position/64]>>(position%64)&1 != 0
}

// parseBitmap unpacks at least the first limit positions of an EWAH bitmap.
// Each marker word holds a bit, how many words repeat it, and how many literal words follow.
func parseBitmap(data []byte, limit int) (b bitmap, rest []byte) {
	if len(data) < 12 || int(binary.BigEndian.Uint32(data[4:])) > (len(data)-12)/8 {
		return nil, nil
	}
	size := 8 * int(binary.BigEndian.Uint32(data[4:]))
	literals := uint64(0)
	for words := data[8 : 8+size]; len(words) > 0; words = words[8:] {
		word := binary.BigEndian.Uint64(words)
		if literals > 0 {
			b, literals = append(b, word), literals-1
			continue
		}
		for run := word >> 1 & 0xffffffff; run > 0 && len(b) <= limit/64; run-- {
			b = append(b, -(word & 1))
		}
		literals = word >> 33
	}
	return b, data[12+size:]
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

// gitlinks returns the submodule paths of the index at prefix in dir.
func gitlinks(dir fsat.Dir, prefix string, hashSize int) (paths []string, err error) {
	data, err := dir.ReadFile(prefix+"index", maxIndex)
	if fsat.Absent(err) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	err = visitIndex(dir, prefix, data, hashSize, func(path []byte, gitlink bool) {
		if gitlink {
			paths = append(paths, string(path))
		}
	})
	return paths, err
}
