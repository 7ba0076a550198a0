package guard

import (
	"errors"
	"os"
	"path/filepath"
	"reflect"
	"testing"
	"time"

	"github.com/cordon/cordon/internal/fsat"
	"github.com/cordon/cordon/internal/git"
	"github.com/cordon/cordon/internal/store/state"
	"github.com/cordon/cordon/internal/wire"
)

// A killed run's journal may be read by a later version of cordon.
func TestJournalVersion1(t *testing.T) {
	const sample = "\x01" + "\x01\x02/w\xac\x02" + "\x03\x06.envrc\x02\x04.env\x03\x04.git\x04" +
		"\x01\x02/d\x02/w\x02/c" + "\x01\x07/w/.env"
	want := journal{version: 1, WatchList: WatchList{
		Roots: []Root{
			{"/w", 300, []Entry{
				{Path: ".envrc", Action: Protected}, {Path: ".env", Action: Hidden}, {Path: ".git", Action: Repository},
			}},
		},
		Git:       []git.Directory{{Dir: "/d", Worktree: "/w", Common: "/c"}},
		Untracked: git.Untracked{"/w/.env"},
	}}
	var got journal
	if err := wire.Decode([]byte(sample), &got); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, %v", got, err)
	}
	if data, err := wire.Encode(&want); string(data) != sample {
		t.Errorf("wrote %q, %v", data, err)
	}
}

func TestJournalVersion2(t *testing.T) {
	const sample = "\x02" + "\x01\x02/w\x07" + "\x04\x01a\x02\x01b\x02\x03c/d\x02\x01e\x02" + "\x00\x00" + "\x04boot" +
		"\x05\x01" + "\x02\x00\x14\x0d" // ENOENT, present, ENOTDIR, EACCES
	got, known := decodeJournal([]byte(sample))
	if data, err := wire.Encode(&got); !known || string(data) != sample {
		t.Errorf("wrote %q, %v", data, err)
	}
	got.dropFree()
	want := []Root{{"/w", 7, []Entry{{Path: "b", Action: Protected}, {Path: "e", Action: Protected}}}}
	if !reflect.DeepEqual(got.Roots, want) || got.boot != "boot" {
		t.Errorf("got %+v", got)
	}
}

// With no witness, only a reboot tells when the sandbox was dead.
func TestRecoverAfterAReboot(t *testing.T) {
	for name, c := range map[string]struct {
		boot    string
		written time.Time
		stays   bool
	}{
		"rebooted":            {"another", time.Unix(1, 0), true},
		"not rebooted":        {bootID(), time.Unix(1, 0), false},
		"the clock went back": {"another", time.Now(), false},
	} {
		dir, err := filepath.EvalSymlinks(t.TempDir())
		store, openErr := state.Open(dir + "/state")
		root, _ := fsat.Host.Stat(dir)
		roots := []Root{{dir, root.Inode, []Entry{{Path: ".envrc", Action: Protected}}}}
		data, encodeErr := wire.Encode(&journal{2, WatchList{Roots: roots}, nil, c.boot, []byte{0, 0}})
		if err := errors.Join(err, openErr, encodeErr, store.Mkdir("runs"), store.WriteFile("runs/r", data, 0o600),
			os.Chtimes(store.Path+"/runs/r", c.written, c.written), os.WriteFile(dir+"/.envrc", nil, 0o600)); err != nil {
			t.Fatal(err)
		}
		notes := Recover(store, func() {})
		store.Close()
		if _, err := os.Stat(dir + "/.envrc"); (err == nil) != c.stays {
			t.Errorf("%s: %v, %v", name, err, notes)
		}
	}
}

func TestOnlyALaterBirthMakesAFileTheUsers(t *testing.T) {
	dir, err := fsat.Host.Sub("/dev/shm")
	proc, procErr := fsat.Host.Sub("/proc")
	if err := errors.Join(err, procErr); err != nil {
		t.Fatal(err)
	}
	defer dir.Close()
	defer proc.Close()
	g := Guard{deadBy: 100}
	born := func(at int64) fsat.Info {
		return fsat.Info{Identity: fsat.Identity{Born: at}, Modified: 200, Changed: 200}
	}
	if !g.bornLater(dir, born(101)) || g.bornLater(proc, born(101)) {
		t.Error("a later birth must count on a known file system, and only there")
	}
	for _, at := range []int64{0, 99, 100, time.Now().Add(time.Hour).UnixNano()} {
		if g.bornLater(dir, born(at)) {
			t.Errorf("a file born at %d passes as the user's", at)
		}
	}
}

func TestRecoverRemovesOnlyWhatIsDead(t *testing.T) {
	store, err := state.Open(t.TempDir() + "/state")
	if err != nil {
		t.Fatal(err)
	}
	defer store.Close()
	live, err := Begin(store, "live", WatchList{}, []string{"x"})
	if err := errors.Join(err, store.Mkdir("runs/orphan.d"),
		store.WriteFile("runs/future", []byte{journalVersion + 1, 0, 0, 0, 0, 0, 0}, 0o600),
		store.WriteFile("runs/starting", nil, 0o600), store.WriteFile("runs/stale", nil, 0o600),
		os.Chtimes(store.Path+"/runs/stale", time.Time{}, time.Unix(1, 0))); err != nil {
		t.Fatal(err)
	}
	notes := Recover(store, func() {})
	for name, stays := range map[string]bool{
		"live": true, "live.d": true, "future": true, "starting": true, "orphan.d": false, "stale": false,
	} {
		if _, err := store.Stat("runs/" + name); fsat.Absent(err) == stays {
			t.Errorf("%s: %v", name, err)
		}
	}
	if _, err := live.End(); err != nil || len(notes) > 0 {
		t.Error(notes, err)
	}
}
