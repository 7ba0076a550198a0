package git

import (
	"bytes"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/cordon/cordon/internal/fsat"
)

const (
	fillIndex = `o=$(git hash-object -w /dev/null); link() { git update-index --add --cacheinfo "160000,$o,$1"; }
		seq -f "100644 $o	d/é %g" 300 | git update-index --index-info; link sub; link d/sub; `
	threaded = "git init -q; git config index.threads 4; git config index.recordOffsetTable true; git config index.recordEndOfIndexEntries true; "
)

func TestIndexAgreesWithGit(t *testing.T) {
	for name, script := range map[string]string{
		"v2":         "git init -q; " + fillIndex,
		"v3":         "git init -q; " + fillIndex + "touch n; git add -N n; git write-tree",
		"v4":         "git init -q; " + fillIndex + "git update-index --index-version 4",
		"sha256":     "git init -q --object-format=sha256; " + fillIndex,
		"threads":    threaded + fillIndex,
		"threads v4": threaded + fillIndex + "git update-index --index-version 4",
		"split": "git init -q; git config splitIndex.maxPercentChange 100; " + fillIndex + `git update-index --split-index
			seq -f "0 $o	d/é %g" 100 260 | git update-index --index-info; link 'd/é 7'; link new; git update-index --cacheinfo "100644,$o,sub"`,
	} {
		t.Run(name, func(t *testing.T) {
			dir := canonical(t.TempDir())
			mustShell(t, dir, script)
			var want, got []string
			for entry := range strings.SplitSeq(strings.TrimSuffix(mustShell(t, dir, "git ls-files -sz"), "\x00"), "\x00") {
				_, path, _ := strings.Cut(entry, "\t")
				want = append(want, entry[:6]+path)
			}
			data, _ := os.ReadFile(dir + "/.git/index")
			err := visitIndex(fsat.Host, dir+"/.git/", data, hashSize(Open(dir).config), func(path []byte, gitlink bool) {
				got = append(got, map[bool]string{true: "160000", false: "100644"}[gitlink]+string(path))
			})
			slices.Sort(got)
			if slices.Sort(want); err != nil || !slices.Equal(got, want) {
				t.Errorf("got %q, %v; git has %q", got, err, want)
			}
		})
	}
}

func threadedIndex(t testing.TB) []byte {
	return []byte(mustShell(t, t.TempDir(), threaded+fillIndex+"cat .git/index"))
}

func TestIndexWithFalseOffsetsIsRefused(t *testing.T) {
	for extension, offset := range map[string]int{"IEOT": 23, "EOIE": 11} {
		data := threadedIndex(t)
		data[bytes.LastIndex(data, []byte(extension))+offset] ^= 8
		if _, err := parseIndex(data, 20, func([]byte, bool) {}); err == nil {
			t.Errorf("accepted a wrong offset in %s", extension)
		}
	}
}

func FuzzIndex(f *testing.F) {
	f.Add(threadedIndex(f))
	for _, change := range []string{"--index-version 4", "--split-index"} {
		f.Add([]byte(mustShell(f, f.TempDir(), "git init -q; touch a ab; git add .; git update-index "+change+"; cat .git/index")))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		link, _ := parseIndex(data, 20, func(path []byte, _ bool) {
			if len(path) > maxPath || bytes.IndexByte(path, 0) >= 0 {
				t.Errorf("path %q", path)
			}
		})
		if b, _ := parseBitmap(link.bitmaps, 1000); len(b) > 16+len(data)/8 {
			t.Errorf("%d bytes gave a bitmap of %d words", len(data), len(b))
		}
	})
}
