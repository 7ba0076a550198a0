package git

import (
	"bytes"
	"fmt"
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
		"sparse": `git init -q; mkdir in out; touch in/a out/a; git add .; git -c user.name=n -c user.email=e commit -qm a
			git sparse-checkout set --sparse-index in; git ls-files --sparse | grep -qx out/`,
		"every extension": `git init -q; git config core.untrackedCache true; git config core.fsmonitor true\ x; ` + fillIndex + `
			printf "100644 $o %s\tc\n" 1 2 3 | git update-index --index-info; touch c; git add c; git write-tree; git status
			for name in TREE REUC UNTR FSMN; do grep -q $name .git/index; done`,
		"split": "git init -q; git config splitIndex.maxPercentChange 100; " + fillIndex + `git update-index --split-index
			seq -f "0 $o	d/é %g" 100 260 | git update-index --index-info; link 'd/é 7'; link new; git update-index --cacheinfo "100644,$o,sub"`,
	} {
		t.Run(name, func(t *testing.T) {
			dir := canonical(t.TempDir())
			mustShell(t, dir, script)
			var want, got []string
			for entry := range strings.SplitSeq(strings.TrimSuffix(mustShell(t, dir, "git ls-files --sparse -sz"),
				"\x00"), "\x00") {
				_, path, _ := strings.Cut(entry, "\t")
				want = append(want, entry[:6]+path)
			}
			data, _ := os.ReadFile(dir + "/.git/index")
			err := visitIndex(data, hashSize(Open(dir).config), filesOf(fsat.Host, dir+"/.git/"), func(e entry) {
				got = append(got, fmt.Sprintf("%06o%s", e.mode, e.path))
			})
			slices.Sort(got)
			slices.Sort(want)
			if err != nil || !slices.Equal(got, want) {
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
		if _, err := parseIndex(data, 20, func(entry) {}); err == nil {
			t.Errorf("accepted a wrong offset in %s", extension)
		}
	}
}

func TestIndexThatGitWouldNotWriteIsRefused(t *testing.T) {
	// Version 3: a header of 12 bytes, then one entry with its mode at 24, extended flags at 62 and name at 64.
	good := mustShell(t, t.TempDir(), "git init -q; touch aaaaaaaaa; git add -N .; cat .git/index")
	patch := func(offset int, text string) string { return good[:offset] + text + good[offset+len(text):] }
	const mode, flags, name = 12 + 24, 12 + 62, 12 + 64
	end := len(good) - 20
	for what, index := range map[string]string{
		"":                     good,
		"optional extension":   good[:end] + "NEWS\x00\x00\x00\x00" + good[end:],
		"required extension":   good[:end] + "news\x00\x00\x00\x00" + good[end:],
		"device":               patch(mode, "\x00\x00\x21\xa4"),
		"setuid":               patch(mode, "\x00\x00\x89\xed"),
		"folder with no slash": patch(mode, "\x00\x00\x40\x00"),
		"flag":                 patch(flags, "\x10\x00"),
		"file with a slash":    patch(name, "aaaaaaaa/"),
		"parent":               patch(name, "../"),
		"inner parent":         patch(name, "a/../"),
		"absolute":             patch(name, "/"),
		"git directory":        patch(name, ".git/"),
		"GIT directory":        patch(name, "a/.GIT. /"),
		"short name":           patch(name, "git~1/"),
	} {
		if _, err := Untracked(nil).vetIndex([]byte(index), 20, nil, "/w"); (err == nil) != (what == "") {
			t.Errorf("%q: got %v", what, err)
		}
	}
}

func TestUnknownExtensionHidesNoSubmodule(t *testing.T) {
	dir := canonical(t.TempDir())
	index := mustShell(t, dir, "git init -q; "+fillIndex+"cat .git/index")
	end := len(index) - 20
	if err := os.WriteFile(dir+"/.git/index", []byte(index[:end]+"NEWS\x00\x00\x00\x00"+index[end:]), 0o600); err != nil {
		t.Fatal(err)
	}
	if got, _ := Open(dir).Submodules(nil); !slices.Equal(got, []string{dir + "/d/sub", dir + "/sub"}) {
		t.Errorf("got %q", got)
	}
}

func TestSharedIndexStaysWhatItWas(t *testing.T) {
	dir := canonical(t.TempDir())
	name := strings.TrimSpace(mustShell(t, dir,
		"git init -q; touch a; git add a; git update-index --split-index; cd .git; ls sharedindex.*"))
	files := filesOf(fsat.Host, dir+"/.git/")
	v := vetter{hashSize: 20, real: files, coming: files}
	data, _ := files(name)
	if v.vet(name, data) != nil || v.vet(name+"0", data) != nil || v.vet(name+"0", nil) != nil {
		t.Error("refused a change that the index does not depend on")
	}
	if v.vet(name, data[1:]) == nil || v.vet(name, nil) == nil {
		t.Error("let it be rewritten or removed")
	}
	mustShell(t, dir, "rm .git/"+name)
	if v.vet(name, data) == nil {
		t.Error("let a missing one be supplied")
	}
}

func FuzzIndex(f *testing.F) {
	f.Add(threadedIndex(f))
	for _, change := range []string{"--index-version 4", "--split-index"} {
		f.Add([]byte(mustShell(f, f.TempDir(),
			"git init -q; touch a ab; git add .; git update-index "+change+"; cat .git/index")))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		link, _ := parseIndex(data, 20, func(e entry) {
			if len(e.path) > maxPath || bytes.IndexByte(e.path, 0) >= 0 {
				t.Errorf("path %q", e.path)
			}
		})
		if b, _ := parseBitmap(link.bitmaps, 1000); len(b) > 16+len(data)/8 {
			t.Errorf("%d bytes gave a bitmap of %d words", len(data), len(b))
		}
	})
}
