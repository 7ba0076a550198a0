package objects

import (
	"bytes"
	"encoding/binary"
	"io"
	"os"
	"slices"
	"sort"

	"github.com/cordon/cordon/internal/fsat"
)

// pack is a pack file and its index of version 2, as in gitformat-pack(5). They are read and not mapped,
// since a sandbox could truncate a mapped file, and so kill the reader.
type pack struct {
	index, data io.ReaderAt
	files       []*os.File
	hashSize    int64
	// fanout counts the names whose first byte is at most each value.
	fanout [256]uint32
}

const (
	indexMagic  = "\xfftOc\x00\x00\x00\x02"
	indexHeader = int64(len(indexMagic) + 256*4)
	// maxDeltas is the longest chain that git makes.
	maxDeltas = 4095

	offsetDelta = 6
	namedDelta  = 7
)

var packedKinds = [8]string{1: "commit", 2: "tree", 3: "blob", 4: "tag"}

func openPack(stem string, hashSize int) (*pack, error) {
	index, _, err := fsat.Host.OpenRegular(stem + ".idx")
	if err != nil {
		return nil, err
	}
	p := &pack{index: index, files: []*os.File{index}, hashSize: int64(hashSize)}
	data, _, err := fsat.Host.OpenRegular(stem + ".pack")
	if err == nil {
		p.data, p.files = data, append(p.files, data)
		err = p.readFanout()
	}
	if err != nil {
		p.close()
		return nil, err
	}
	return p, nil
}

func (p *pack) readFanout() error {
	header, isIndex := bytes.CutPrefix(p.indexBytes(0, indexHeader), []byte(indexMagic))
	if !isIndex {
		return errCorrupt
	}
	for i := range p.fanout {
		p.fanout[i] = binary.BigEndian.Uint32(header[4*i:])
	}
	return nil
}

func (p *pack) close() {
	for _, file := range p.files {
		_ = file.Close()
	}
}

// indexBytes returns zeros for what is beyond the end. They lead to no object with the right hash.
func (p *pack) indexBytes(offset, size int64) []byte {
	data := make([]byte, size)
	_, _ = p.index.ReadAt(data, offset)
	return data
}

// find returns where an object begins. After the sorted names come as many checksums, offsets, and then large offsets.
func (p *pack) find(id ID) (offset int64, found bool) {
	var first int64
	if id[0] > 0 {
		first = int64(p.fanout[id[0]-1])
	}
	i, found := sort.Find(int(int64(p.fanout[id[0]])-first), func(i int) int {
		return bytes.Compare([]byte(id), p.indexBytes(indexHeader+(first+int64(i))*p.hashSize, p.hashSize))
	})
	if !found {
		return 0, false
	}
	const isLarge = 1 << 31
	count := int64(p.fanout[255])
	offsets := indexHeader + count*(p.hashSize+4)
	offset = int64(binary.BigEndian.Uint32(p.indexBytes(offsets+4*(first+int64(i)), 4)))
	if offset&isLarge != 0 {
		offset = int64(binary.BigEndian.Uint64(p.indexBytes(offsets+4*count+8*(offset-isLarge), 8)))
	}
	return offset, true
}

// location is where an object begins in a pack.
type location struct {
	pack   *pack
	offset int64
}

// packed is an object's header. A delta has a base and no kind.
type packed struct {
	location
	kind        string
	base        location
	start, size int64
}

func readHeader(at location) (packed, error) {
	var buffer [64]byte
	n, _ := at.pack.data.ReadAt(buffer[:], at.offset)
	if n == 0 {
		return packed{}, errCorrupt
	}
	kind, rest := buffer[0]>>4&7, buffer[1:n]
	var high uint64
	if buffer[0]&0x80 != 0 {
		high, rest = cutSize(rest)
	}
	h := packed{location: at, kind: packedKinds[kind], size: int64(high<<4) | int64(buffer[0]&15)}
	valid := h.kind != ""
	switch size := at.pack.hashSize; {
	case kind == offsetDelta:
		var back int64
		back, rest = cutOffset(rest)
		h.base, valid = location{at.pack, at.offset - back}, back > 0
	case kind == namedDelta && int64(len(rest)) >= size: // a stored pack holds all its bases
		h.base.offset, valid = at.pack.find(ID(rest[:size]))
		h.base.pack, rest = at.pack, rest[size:]
	}
	if !valid || len(rest) == 0 || high > maxObject>>4 {
		return packed{}, errCorrupt
	}
	h.start = at.offset + int64(n-len(rest))
	return h, nil
}

// unpack follows a chain of deltas to its base, and applies them one at a time.
func (s *store) unpack(at location) (object, error) {
	var chain []packed
	o, isCached := s.cache[at]
	for !isCached {
		h, err := readHeader(at)
		if err != nil || len(chain) > maxDeltas {
			return object{}, errCorrupt
		}
		chain = append(chain, h)
		if h.kind != "" {
			break
		}
		at = h.base
		o, isCached = s.cache[at]
	}
	for _, h := range slices.Backward(chain) {
		data, err := s.inflate(io.NewSectionReader(h.pack.data, h.start, 4*maxObject), h.size)
		switch {
		case err != nil:
		case s.isLate():
			err = errTimeout
		case h.kind != "":
			o = object{h.kind, data}
		default:
			o.data, err = applyDelta(o.data, data)
		}
		if err != nil {
			return object{}, err
		}
		s.remember(h.location, o)
	}
	return o, nil
}

func (s *store) remember(at location, o object) {
	const overhead = 128
	if s.cachedSize > maxCached {
		clear(s.cache)
		s.cachedSize = 0
	}
	s.cache[at] = o
	s.cachedSize += cap(o.data) + overhead
}

// applyDelta carries out instructions that each insert bytes of their own, or copy a range of base.
func applyDelta(base, delta []byte) ([]byte, error) {
	baseSize, delta := cutSize(delta)
	size, delta := cutSize(delta)
	if baseSize != uint64(len(base)) || size > maxObject {
		return nil, errCorrupt
	}
	result := make([]byte, 0, size)
	for len(delta) > 0 {
		var part []byte
		if op := int(delta[0]); op&0x80 != 0 {
			part, delta = cutCopy(base, delta)
		} else if op < len(delta) {
			part, delta = delta[1:1+op], delta[1+op:]
		}
		if len(part) == 0 || len(part) > cap(result)-len(result) {
			return nil, errCorrupt
		}
		result = append(result, part...)
	}
	if uint64(len(result)) != size {
		return nil, errCorrupt
	}
	return result, nil
}

// cutCopy returns the range that a copy instruction names, or nil. Its low bits say which
// of the four bytes of an offset and the three of a length follow.
func cutCopy(base, delta []byte) (part, rest []byte) {
	var fields [8]byte
	rest = delta[1:]
	for i := range 7 {
		if delta[0]>>i&1 == 0 {
			continue
		}
		if len(rest) == 0 {
			return nil, nil
		}
		fields[i], rest = rest[0], rest[1:]
	}
	offset, length := int64(binary.LittleEndian.Uint32(fields[:])), int64(binary.LittleEndian.Uint32(fields[4:]))
	if length == 0 {
		length = 1 << 16
	}
	if offset+length > int64(len(base)) {
		return nil, nil
	}
	return base[offset : offset+length], rest
}

// cutSize splits off a number with its low bits first. rest is nil if there is none.
func cutSize(data []byte) (size uint64, rest []byte) {
	size, n := binary.Uvarint(data)
	if n <= 0 {
		return 0, nil
	}
	return size, data[n:]
}

// cutOffset splits off a number with its high bits first, where each further byte also adds one.
// rest is nil if there is none.
func cutOffset(data []byte) (value int64, rest []byte) {
	for i, b := range data[:min(len(data), 8)] {
		value = value<<7 | int64(b&0x7f)
		if b < 0x80 {
			return value, data[i+1:]
		}
		value++
	}
	return 0, nil
}
