package guard

import (
	"errors"
	"os"
	"reflect"
	"testing"
	"time"

	"github.com/cordon/cordon/internal/fsat"
	"github.com/cordon/cordon/internal/git"
	"github.com/cordon/cordon/internal/state"
	"github.com/cordon/cordon/internal/wire"
)

// A killed run's journal may be read by a later version of cordon.
func TestJournalVersion1(t *testing.T) {
	const sample = "\x01" + "\x01\x02/w\xac\x02" + "\x03\x06.envrc\x02\x04.env\x03\x04.git\x04" + "\x01\x02/d\x02/w\x02/c" + "\x01\x07/w/.env"
	want := journal{1, Charge{
		Roots:     []Root{{"/w", 300, []Entry{{Path: ".envrc", Duty: Protected}, {Path: ".env", Duty: Hidden}, {Path: ".git", Duty: Repository}}}},
		Git:       []git.Private{{Dir: "/d", Worktree: "/w", Common: "/c"}},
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

func TestRecoverRemovesOnlyWhatIsDead(t *testing.T) {
	store, err := state.Open(t.TempDir() + "/state")
	if err != nil {
		t.Fatal(err)
	}
	defer store.Close()
	live, err := Begin(store, "live", Charge{}, []string{"x"})
	if err := errors.Join(err, store.Mkdir("runs/orphan.d"), store.WriteFile("runs/future", []byte{2, 0, 0, 0}, 0o600),
		store.WriteFile("runs/starting", nil, 0o600), store.WriteFile("runs/stale", nil, 0o600),
		os.Chtimes(store.Path+"/runs/stale", time.Time{}, time.Unix(1, 0))); err != nil {
		t.Fatal(err)
	}
	notes := Recover(store)
	for name, stays := range map[string]bool{"live": true, "live.d": true, "future": true, "starting": true, "orphan.d": false, "stale": false} {
		if _, err := store.Stat("runs/" + name); fsat.Absent(err) == stays {
			t.Errorf("%s: %v", name, err)
		}
	}
	if _, err := live.End(); err != nil || len(notes) > 0 {
		t.Error(notes, err)
	}
}
