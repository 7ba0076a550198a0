package changes

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/fsat"
	"github.com/cordon/cordon/internal/wire"
)

// asVersion1 writes a file, and describes it as version 1 did: by the plain hash, and with no attributes.
func asVersion1(t *testing.T, path, contents string) file {
	t.Helper()
	must(t, os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(contents), 0o600))
	f, err := lstat(fsat.Host, path)
	must(t, err)
	sum := sha256.Sum256([]byte(contents))
	f.digest = string(sum[:])
	return f
}

func plantVersion1(t *testing.T, s *Store, folder string, m manifest) {
	t.Helper()
	data, err := wire.Encode(&versioned{1, m})
	must(t, err)
	plant(t, s, folder, string(data))
}

func TestVersion1WorkCanBeAppliedAndUndone(t *testing.T) {
	zeros := strings.Repeat("\x00", 3*chunkSize)
	for name, padding := range map[string]string{"text": "", "with a run of zeros": zeros} {
		t.Run(name, func(t *testing.T) {
			s := newStore(t)
			root, err := filepath.EvalSymlinks(t.TempDir())
			must(t, err)
			holds := func(want string) {
				t.Helper()
				got, err := os.ReadFile(root + "/a")
				attribute, _ := unix.Getxattr(root+"/a", "user.k", nil)
				if string(got) != want+padding || attribute != 1 {
					t.Fatalf("the file holds %.20q, want %q, and its attribute has %d bytes (%v)", got, want, attribute, err)
				}
			}
			turn := fmt.Sprintf("turns/000000000001-%d-3-n1", time.Now().Unix())
			paths := []string{s.path(turn + "/old/1"), root + "/a", s.upper(root) + "/a"}
			var versions []file
			for i, path := range paths {
				versions = append(versions, asVersion1(t, path, fmt.Sprint(i, "")+padding))
				must(t, unix.Setxattr(path, "user.k", []byte("v"), 0))
			}
			must(t, os.Chmod(root, 0o700))
			top, err := lstat(fsat.Host, root)
			must(t, err)
			plantVersion1(t, s, turn, &transaction{steps: []step{
				{root: root, path: ".", before: top, after: top},
				{root: root, path: "a", before: versions[0], after: versions[1]},
			}})
			plantVersion1(t, s, stageDir, &stage{roots: []string{root}, bases: map[string]base{root: {file: top}, root + "/a": {file: versions[1]}}})

			// A later run's change to an attribute counts, and the top folder's own stays.
			must(t, unix.Setxattr(root, "user.host", []byte("v"), 0))
			_, err = s.Staged()
			must(t, err, unix.Setxattr(s.upper(root), "user.command", []byte("v"), 0))
			_, err = s.Apply(ApplyOptions{})
			must(t, err)
			topDir, err := fsat.Host.Sub(root)
			must(t, err)
			defer topDir.Close()
			if attrs, _, _ := readAttributes(topDir, "."); len(attrs.values()) != 2 {
				t.Errorf("the top folder has the attributes %q", attrs)
			}
			holds("2")
			_, err = s.Undo(UndoOptions{Turns: 2})
			must(t, err)
			holds("0")
			_, err = s.Redo(false)
			must(t, err)
			holds("2")
			for _, want := range []string{"1", "0"} {
				_, err = s.Undo(UndoOptions{Turns: 1})
				must(t, err)
				holds(want)
			}
		})
	}
}
