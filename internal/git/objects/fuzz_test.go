package objects

import (
	"bufio"
	"bytes"
	"compress/zlib"
	"crypto/sha1"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

func memoryStore() *store {
	return &store{
		Repository: Repository{NewHash: sha1.New}, hashSize: sha1.Size, deadline: time.Now().Add(time.Minute),
		cache: map[location]object{}, buffered: bufio.NewReader(nil),
	}
}

func deflate(data string) []byte {
	var out bytes.Buffer
	w := zlib.NewWriter(&out)
	_, _ = w.Write([]byte(data))
	_ = w.Close()
	return out.Bytes()
}

func FuzzPack(f *testing.F) {
	var tree ID
	for _, offsets := range []string{"true", "false"} {
		_, dir := newRepository(f, "git init -q;"+commits+"git -c repack.useDeltaBaseOffset="+offsets+" gc -q")
		tree = parseID(shell(f, dir, "git rev-parse HEAD~3:d"), sha1.Size)
		names, _ := filepath.Glob(dir + "/.git/objects/pack/*.idx")
		index, _ := os.ReadFile(names[0])
		data, _ := os.ReadFile(strings.TrimSuffix(names[0], "idx") + "pack")
		f.Add(index, data, int64(12))
	}
	f.Fuzz(func(t *testing.T, index, data []byte, offset int64) {
		s, p := memoryStore(), &pack{index: bytes.NewReader(index), data: bytes.NewReader(data), hashSize: sha1.Size}
		_ = p.readFanout()
		s.packs = []*pack{p}
		_, _ = s.unpack(location{p, offset})
		if o, err := s.read(tree); err == nil && s.nameOf(o) != tree {
			t.Fatal("another object was returned")
		}
	})
}

func FuzzDelta(f *testing.F) {
	f.Add([]byte("abcdef"), []byte("\x06\x05\x91\x01\x03\x02xy"))
	f.Fuzz(func(t *testing.T, base, delta []byte) {
		if result, _ := applyDelta(base, delta); len(result) > maxObject {
			t.Fatal(len(result))
		}
	})
}

func FuzzObjectsAndRefs(f *testing.F) {
	id := strings.Repeat("ab", sha1.Size)
	f.Add(deflate("blob 1\x00x"))
	f.Add([]byte("100644 f\x00" + id[:sha1.Size]))
	f.Add([]byte("tree " + id + "\nparent " + id + "\n"))
	f.Add([]byte(id + " refs/heads/a\n^" + id + "\n"))
	f.Add([]byte("REFT\x01" + strings.Repeat("\x00", 19) + "r\x00\x00\x39\x00\x09a\x00" + id[:sha1.Size] + "\x00\x00\x1c\x00\x01"))
	f.Fuzz(func(t *testing.T, data []byte) {
		_, _ = memoryStore().parseLoose(bytes.NewReader(data))
		_, ids := parseLinks(object{"commit", data}, sha1.Size)
		entry, _ := findEntry(data, "f", sha1.Size)
		r := &refs{byName: map[string]ref{}, hashSize: sha1.Size}
		r.parsePacked(string(data))
		r.parseTable(data)
		for name := range r.byName {
			ids = append(ids, r.resolve(name))
		}
		for _, id := range append(ids, entry.ID) {
			if id != "" && len(id) != sha1.Size {
				t.Fatalf("the name %q", id)
			}
		}
	})
}

func TestBombsAndCyclesAreRefused(t *testing.T) {
	for size, fits := range map[int]bool{maxObject: true, 2 * maxObject: false} {
		_, err := memoryStore().parseLoose(bytes.NewReader(deflate("tree 1\x00" + strings.Repeat("x", size))))
		if (err == nil) != fits {
			t.Errorf("%d bytes: %v", size, err)
		}
	}
	// The one object of this pack is a delta on itself.
	id := strings.Repeat("\x00", sha1.Size)
	index := indexMagic + strings.Repeat("\x00\x00\x00\x01", 256) + id + "crc!\x00\x00\x00\x00"
	p := &pack{index: strings.NewReader(index), data: strings.NewReader("\x72" + id + string(deflate("\x00\x00"))), hashSize: sha1.Size}
	if err := p.readFanout(); err != nil {
		t.Fatal(err)
	}
	if h, err := readHeader(location{p, 0}); err != nil || h.base != h.location {
		t.Fatalf("no cycle: %v", err)
	}
	if _, err := memoryStore().unpack(location{p, 0}); err == nil {
		t.Error("a cycle was unpacked")
	}
}
