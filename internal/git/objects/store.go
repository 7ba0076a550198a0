// Package objects reads commits and trees from a git repository, without running git. It runs on the host, and a
// sandbox may have written every byte that it reads. So each object is checked against its name, replacement refs and
// grafts are ignored, and sizes, chains of deltas and walks are bounded. What cannot be read counts as missing.
package objects

import (
	"bufio"
	"bytes"
	"compress/zlib"
	"encoding/hex"
	"errors"
	"hash"
	"io"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/cordon/cordon/internal/fsat"
)

// ID is an object's name, as raw bytes.
type ID string

func (id ID) String() string { return hex.EncodeToString([]byte(id)) }

// parseID returns "" unless text is a name of size bytes, in hex.
func parseID(text string, size int) ID {
	raw, err := hex.DecodeString(text)
	if err != nil || len(raw) != size {
		return ""
	}
	return ID(raw)
}

// Repository says where a repository's files are. The paths hold no links.
type Repository struct {
	// Dir holds one working tree's HEAD; Common, the objects and refs.
	Dir, Common string
	NewHash     func() hash.Hash
}

// BlobID returns the name that a file with these contents has.
func (r Repository) BlobID(data []byte) ID { return r.nameOf(object{"blob", data}) }

func (r Repository) nameOf(o object) ID {
	h := r.NewHash()
	h.Write([]byte(o.kind + " " + strconv.Itoa(len(o.data)) + "\x00"))
	h.Write(o.data)
	return ID(h.Sum(nil))
}

type object struct {
	kind string
	data []byte
}

const (
	// maxObject bounds a commit, a tag, a tree or a delta. It holds a folder of some 200,000 entries.
	maxObject = 16 << 20
	// maxFolders bounds the object folders, alternates included, and maxPacks the packs that are open.
	maxFolders = 16
	maxPacks   = 256
	// maxCached bounds the bytes of the unpacked objects that are kept as bases for deltas.
	maxCached = 32 << 20
)

var (
	errMissing = errors.New("no such object")
	errCorrupt = errors.New("malformed or too large")
	errTimeout = errors.New("the search takes too long")
)

// store reads the objects that a repository has when it is opened.
type store struct {
	Repository
	hashSize int
	deadline time.Time
	folders  []string
	packs    []*pack
	// missed says that some object was not found.
	missed bool

	cache      map[location]object
	cachedSize int
	// buffered and inflater are reused, since a new pair costs more than a small object does.
	buffered *bufio.Reader
	inflater io.ReadCloser
}

func openStore(r Repository, deadline time.Time) *store {
	s := &store{
		Repository: r, hashSize: r.NewHash().Size(), deadline: deadline,
		cache: map[location]object{}, buffered: bufio.NewReader(nil),
	}
	s.addFolder(r.Common + "/objects")
	return s
}

// addFolder follows links, which can do no harm: nothing counts unless it has the hash that was asked for.
func (s *store) addFolder(path string) {
	path, err := filepath.EvalSymlinks(path)
	if err != nil || len(s.folders) == maxFolders || slices.Contains(s.folders, path) {
		return
	}
	s.folders = append(s.folders, path)
	entries, _ := fsat.Host.ListPath(path+"/pack", 16*maxPacks)
	for _, e := range entries {
		name, isIndex := strings.CutSuffix(e.Name, ".idx")
		if !isIndex || len(s.packs) == maxPacks {
			continue
		}
		if p, err := openPack(path+"/pack/"+name, s.hashSize); err == nil {
			s.packs = append(s.packs, p)
		}
	}
	alternates, _ := fsat.Host.ReadFile(path+"/info/alternates", 16<<10)
	for _, folder := range Alternates(path, string(alternates)) {
		s.addFolder(folder)
	}
}

// Alternates returns the folders that the text of an object folder's info/alternates names.
func Alternates(folder, text string) (folders []string) {
	for line := range strings.SplitSeq(text, "\n") {
		if unquoted, err := strconv.Unquote(line); err == nil {
			line = unquoted
		}
		switch {
		case line == "" || line[0] == '#':
		case line[0] == '/':
			folders = append(folders, line)
		default:
			folders = append(folders, folder+"/"+line)
		}
	}
	return folders
}

func (s *store) close() {
	for _, p := range s.packs {
		p.close()
	}
}

// read returns the object with a name. The caller must not change its data.
func (s *store) read(id ID) (object, error) {
	for _, p := range s.packs {
		if offset, found := p.find(id); found {
			if o, err := s.unpack(location{p, offset}); err == nil && s.nameOf(o) == id {
				return o, nil
			}
		}
	}
	for _, folder := range s.folders {
		if o, err := s.readLoose(folder, id); err == nil && s.nameOf(o) == id {
			return o, nil
		}
	}
	if s.isLate() {
		return object{}, errTimeout
	}
	s.missed = true
	return object{}, errMissing
}

func (s *store) isLate() bool { return time.Now().After(s.deadline) }

func (s *store) readLoose(folder string, id ID) (object, error) {
	name := id.String()
	file, _, err := fsat.Host.OpenRegular(folder + "/" + name[:2] + "/" + name[2:])
	if err != nil {
		return object{}, err
	}
	defer func() { _ = file.Close() }()
	return s.parseLoose(file)
}

// parseLoose reads "KIND SIZE", a zero byte and the data, all compressed. The hash will cover the size.
func (s *store) parseLoose(file io.Reader) (object, error) {
	const maxHeader = 32
	data, err := s.inflate(file, maxObject+maxHeader)
	header, data, found := bytes.Cut(data, []byte{0})
	if err != nil || !found {
		return object{}, errCorrupt
	}
	kind, _, _ := strings.Cut(string(header), " ")
	return object{kind, data}, nil
}

// inflate returns a zlib stream's contents, which may have up to limit bytes.
func (s *store) inflate(compressed io.Reader, limit int64) (data []byte, err error) {
	// A stream can go on for ever and yield nothing.
	s.buffered.Reset(io.LimitReader(compressed, 2*limit+1024))
	if resetter, ok := s.inflater.(zlib.Resetter); ok {
		err = resetter.Reset(s.buffered, nil)
	} else {
		s.inflater, err = zlib.NewReader(s.buffered)
	}
	if err != nil {
		return nil, err
	}
	if data, err = io.ReadAll(io.LimitReader(s.inflater, limit+1)); err != nil || int64(len(data)) > limit {
		return nil, errCorrupt
	}
	return data, nil
}
