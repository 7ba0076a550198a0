package changes

import (
	"os"
	"reflect"
	"strings"
	"testing"

	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/internal/git"
	"github.com/cordon/cordon/internal/store/state"
)

// Users have manifests like these on disk. A new format needs a new version, and must still open them.
const (
	fileV1  = "\xa4\x83\x02" + "\x07\x08" + "\x03" + "\x09" + "\x03sum" // mode, owner, size, time, digest
	stageV1 = "\x01" + "\x01\x02/w" +                                   // version, roots
		"\x01\x02/w" + "\x01\x04/w/c" + "\x01\x04/w/o" + "\x01\x04/w/n" + // the rules' roots, closed, open, new repositories
		"\x01\x02/d\x02/t\x02/m" + "\x01\x04/w/u" + // git, untracked
		"\x01\x05" + "\x01\x04/w/a" + fileV1 + "\x01" // running, since, bases
	turnV1 = "\x01" + "\x02id" + "\x04make" + "\x05" + // version, label, title, time
		"\x01\x02/w\x01a" + fileV1 + "\x00\x00\x00\x00\x00\x00" + // steps
		"\x01k" + "\x01\x05stage" // keepAs, drops

	fileV2 = fileV1 + "\x0b+user.k\x001\x00v"        // attributes
	undoV2 = "\x02" + "\x00" + "\x04undo" + "\x05" + // version, label, title, time
		"\x01\x02/w\x01a" + fileV2 + "\x00\x00\x00\x00\x00\x00\x00" + "\x01\x00\x01o" + // steps: in place, kept, origin
		"\x01k" + "\x01\x01d" + "\x01\x01a\x01b" + "\x01\x01c\x01d" // keepAs, drops, renames, restores

	turnV3 = "\x03" + "\x00" + "\x02mv" + "\x05" + // version, label, title, time
		"\x01\x02/w\x01a" + fileV2 + "\x00\x00\x00\x00\x00\x00\x00" + "\x00\x00\x00" + // steps
		"\x04/w/b\x01\x01\x03" + // moved to, relinks, disputed, since
		"\x00\x00\x00\x00" + "\x01r" // keepAs, drops, renames, restores, run
)

func must(t *testing.T, errs ...error) {
	t.Helper()
	for _, err := range errs {
		if err != nil {
			t.Fatal(err)
		}
	}
}

func newStore(t *testing.T) *Store {
	t.Helper()
	dir, err := state.Open(t.TempDir() + "/state")
	must(t, err)
	t.Cleanup(dir.Close)
	s, err := Open(dir, "/w")
	must(t, err)
	t.Cleanup(s.Close)
	return s
}

func plant(t *testing.T, s *Store, folder, manifest string) {
	t.Helper()
	must(t, os.MkdirAll(s.path(folder), 0o700), os.WriteFile(s.path(folder+"/manifest"), []byte(manifest), 0o600))
}

func TestEachVersionStillOpens(t *testing.T) {
	s := newStore(t)
	f := file{mode: 0o100644, uid: 7, gid: 8, size: 3, modified: 9, digest: "sum"}
	withAttributes := f
	withAttributes.attrs = "+user.k\x001\x00v"
	for sample, c := range map[string]struct{ got, want manifest }{
		stageV1: {&stage{bases: map[string]base{}}, &stage{
			version: 1, roots: []string{"/w"}, running: true, since: 5, bases: map[string]base{"/w/a": {f, true}},
			rules: Rules{
				Roots: []string{"/w"}, Closed: []Closed{{Path: "/w/c"}}, Open: []string{"/w/o"}, NewRepositories: []string{"/w/n"},
				Git: []git.Directory{{Dir: "/d", Worktree: "/t", Common: "/m"}}, Untracked: git.Untracked{"/w/u"},
			},
		}},
		turnV1: {&transaction{}, &transaction{
			label: "id", title: "make", time: 5, steps: []step{{root: "/w", path: "a", before: f}}, keepAs: "turns/k", drops: []string{"stage"},
		}},
		turnV3: {&transaction{}, &transaction{
			title: "mv", time: 5, run: "r",
			steps: []step{{root: "/w", path: "a", before: withAttributes, movedTo: "/w/b", relinks: true, disputed: true, since: 3}},
		}},
		undoV2: {&transaction{}, &transaction{
			title: "undo", time: 5, steps: []step{{root: "/w", path: "a", before: withAttributes, inPlace: true, origin: "o"}},
			keepAs: "k", drops: []string{"d"}, renames: []renaming{{"a", "b"}}, restores: []renaming{{"c", "d"}},
		}},
	} {
		plant(t, s, "sample", sample)
		if found, err := s.load("sample", c.got); err != nil || !found || !reflect.DeepEqual(c.got, c.want) {
			t.Errorf("%q opens as %+v (%v), want %+v", sample, c.got, err, c.want)
		}
	}
}

func TestNewerAndDamagedManifestsAreRefusedAndKept(t *testing.T) {
	const turn = "turns/000000000001-99999999999-0-n1"
	for folder, c := range map[string]struct {
		sample string
		use    func(*Store) error
	}{
		stageDir:   {stageV1, func(s *Store) error { _, err := s.Apply(ApplyOptions{}); return err }},
		turn:       {turnV1, func(s *Store) error { _, err := s.Undo(UndoOptions{Turns: 1, Force: true}); return err }},
		pendingDir: {turnV1, (*Store).recover},
	} {
		s := newStore(t)
		bad := map[string]string{"\x04anything": "format version 4", "\x00": "damaged", c.sample + "x": "damaged"}
		for n := range len(c.sample) {
			bad[c.sample[:n]] = "damaged"
		}
		for manifest, want := range bad {
			plant(t, s, folder, manifest)
			if err := c.use(s); err == nil || !strings.Contains(err.Error(), want) || fault.Fix(err) == "" || !s.has(folder+"/manifest") {
				t.Fatalf("%s holding %q: %v, want %q with a fix, and the manifest kept", folder, manifest, err, want)
			}
		}
	}
}
