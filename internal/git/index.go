package git

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"

	"github.com/cordon/cordon/internal/fsat"
)

const (
	maxIndex = 1 << 30
	maxPath  = 4096
	// sharedPrefix starts the name of the file that a split index rests on.
	sharedPrefix = "sharedindex."

	typeMask    = 0o170000
	modeGitlink = 0o160000
	// modeFolder marks an entry of a sparse index that stands for a whole tree.
	modeFolder = 0o040000
	// extendedFlags are skip-worktree and intent-to-add.
	extendedFlags = 0x6000
)

var (
	entryModes = []uint32{0o100644, 0o100755, 0o120000, modeGitlink, modeFolder}
	// Another extension could add entries, as "link" and "sdir" do.
	extensions = []string{"TREE", "REUC", "link", "UNTR", "FSMN", "EOIE", "IEOT", "sdir"}

	errIndexFormat = errors.New("not an index that cordon can read")
)

// hashSize returns the length of the repository's object names.
func hashSize(config []setting) int {
	// Git ignores the extensions of a repository that states no version.
	if lookup(config, "extensions", "objectformat") == "sha256" && lookup(config, "core", "repositoryformatversion") != "" {
		return 32
	}
	return 20
}

// entry is one path of an index. path is valid only during a visit.
type entry struct {
	path, object []byte
	mode         uint32
	stage        uint8
}

// mayHoldSubmodule reports whether git may run in e's folder, or in one below it.
// The tree behind a sparse folder cannot be trusted even if it is read: a
// command that may commit can rewrite objects, or replace them through refs/replace.
func (e entry) mayHoldSubmodule() bool {
	return e.mode&typeMask == modeGitlink || e.mode&typeMask == modeFolder
}

// readFile returns a file of a git directory.
type readFile func(name string) ([]byte, error)

func filesOf(dir fsat.Dir, prefix string) readFile {
	return func(name string) ([]byte, error) { return dir.ReadFile(prefix+name, maxIndex) }
}

// visitIndex calls visit for each entry of the index in data. read supplies a shared index.
// What cordon does not understand is an error, but only after all entries have been visited.
func visitIndex(data []byte, hashSize int, read readFile, visit func(entry)) error {
	// An entry that replaces one of the shared index has no name of its own.
	var replacements []entry
	own, err := parseIndex(data, hashSize, func(e entry) {
		if len(e.path) > 0 {
			visit(e)
		} else {
			replacements = append(replacements, e)
		}
	})
	if err != nil {
		return err
	}
	var shared indexInfo
	if own.shared != "" {
		if data, err = read(own.shared); err != nil {
			return err
		}
		// No entry is shorter than 62 bytes.
		deleted, rest := parseBitmap(own.bitmaps, len(data)/62)
		replaced, _ := parseBitmap(rest, len(data)/62)
		position := 0
		shared, err = parseIndex(data, hashSize, func(e entry) {
			if replaced.has(position) && len(replacements) > 0 {
				replacements[0].path = e.path
				e, replacements = replacements[0], replacements[1:]
			}
			if !deleted.has(position) {
				visit(e)
			}
			position++
		})
	}
	if len(replacements) > 0 {
		return errIndexFormat
	}
	return cmp.Or(err, own.unknown, shared.unknown)
}

// indexInfo is what an index file says besides its entries.
type indexInfo struct {
	// shared names the file that a split index rests on, and bitmaps say what became of its entries.
	shared  string
	bitmaps []byte
	// unknown is the first mode, flag or extension that cordon does not understand.
	unknown error
}

func (i *indexInfo) noteUnknown(what string, value []byte) {
	if i.unknown == nil {
		i.unknown = fmt.Errorf("cordon does not understand its %s %q", what, value)
	}
}

// parseIndex reads versions 2 to 4 of gitformat-index(5).
func parseIndex(data []byte, hashSize int, visit func(entry)) (info indexInfo, err error) {
	if len(data) < 12+hashSize || string(data[:4]) != "DIRC" {
		return info, errIndexFormat
	}
	version, count := binary.BigEndian.Uint32(data[4:]), binary.BigEndian.Uint32(data[8:])
	if version < 2 || version > 4 {
		return info, errIndexFormat
	}
	end := len(data) - hashSize
	entriesEnd, blocks := shortcuts(data[:end], hashSize)
	data = data[12:end]
	var path []byte
	var inBlock uint32
	for range count {
		fixed := 40 + hashSize + 2 // stat data, object name, flags
		if len(data) < fixed+2 {
			return info, errIndexFormat
		}
		flags := binary.BigEndian.Uint16(data[fixed-2:])
		var extended uint16
		if flags&0x4000 != 0 {
			extended = binary.BigEndian.Uint16(data[fixed:])
			fixed += 2
		}
		keep := 0
		if version == 4 {
			strip, size := offsetVarint(data[fixed:])
			if size == 0 || strip > len(path) {
				return info, errIndexFormat
			}
			keep, fixed = len(path)-strip, fixed+size
		}
		if blocks != nil && inBlock == 0 {
			if len(blocks) < 8 || int(binary.BigEndian.Uint32(blocks)) != end-len(data) || keep > 0 {
				return info, errIndexFormat
			}
			inBlock, blocks = binary.BigEndian.Uint32(blocks[4:]), blocks[8:]
			if inBlock == 0 {
				return info, errIndexFormat
			}
		}
		inBlock--
		length := bytes.IndexByte(data[fixed:], 0)
		// Git goes by the length in the flags, so the two must agree.
		if length < 0 || keep+length > maxPath || min(keep+length, 0xfff) != int(flags&0xfff) {
			return info, errIndexFormat
		}
		path = append(path[:keep], data[fixed:fixed+length]...)
		mode := binary.BigEndian.Uint32(data[24:])
		if !slices.Contains(entryModes, mode) || extended&^extendedFlags != 0 {
			info.noteUnknown("entry", path)
		}
		visit(entry{path: path, object: data[40 : 40+hashSize], mode: mode, stage: uint8(flags >> 12 & 3)})
		size := fixed + length + 1
		if version < 4 {
			size = (size + 7) &^ 7
		}
		data = data[min(size, len(data)):]
	}
	if entriesEnd != 0 && entriesEnd != end-len(data) || blocks != nil && (len(blocks) > 0 || inBlock > 0) {
		return info, errIndexFormat
	}
	for len(data) >= 8 {
		name, body, rest := cutExtension(data)
		data = rest
		if body == nil || name == "link" && (len(body) < hashSize || info.shared != "") {
			return info, errIndexFormat
		}
		if name == "link" && len(bytes.Trim(body[:hashSize], "\x00")) > 0 {
			info.shared, info.bitmaps = sharedPrefix+hex.EncodeToString(body[:hashSize]), body[hashSize:]
		}
		if !slices.Contains(extensions, name) {
			info.noteUnknown("extension", []byte(name))
		}
	}
	return info, nil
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
		rest = next
		if name == "IEOT" && len(body) >= 4 {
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
		value = value<<7 | int(b&0x7f)
		if b < 0x80 {
			return value, i + 1
		}
		value++
	}
	return 0, 0
}

// gitlinks returns the submodule paths of a git directory's index, and its sparse folders, which end in a slash.
func gitlinks(read readFile, hashSize int) (paths []string, err error) {
	data, err := read("index")
	if fsat.Absent(err) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	err = visitIndex(data, hashSize, read, func(e entry) {
		if e.mayHoldSubmodule() {
			paths = append(paths, string(e.path))
		}
	})
	return paths, err
}
