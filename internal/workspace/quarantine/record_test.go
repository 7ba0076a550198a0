package quarantine

import (
	"errors"
	"testing"
	"time"

	"github.com/cordon/cordon/internal/store/state"
)

func TestRecordVersion1(t *testing.T) {
	const (
		folder = "quarantine-20260102-030405-r"
		sample = "\x01" + "\x1c" + folder + "\x01a" + "\x04/w/a" + "\x03why" + "\x07" + "\x00"
	)
	store, err := state.Open(t.TempDir() + "/state")
	if err != nil {
		t.Fatal(err)
	}
	defer store.Close()
	id := func(slot string) string { return state.Key(folder + "/" + slot)[:12] }
	if err := errors.Join(store.Mkdir(folder), store.Mkdir("quarantined"),
		store.WriteFile(folder+"/a", nil, 0o600), store.WriteFile("quarantined/"+id("a"), []byte(sample), 0o600),
		store.WriteFile(folder+"/b", nil, 0o600),
		store.WriteFile("quarantined/"+id("b"), []byte(sample[:9]), 0o600)); err != nil {
		t.Fatal(err)
	}
	items, err := List(store)
	if err != nil || len(items) != 2 {
		t.Fatal(items, err)
	}
	if a := items[1]; a.ID != id("a") || a.Path != "/w/a" || a.Reason != "why" || !a.Time.Equal(time.Unix(0, 7)) {
		t.Errorf("got %+v", a)
	}
	if b := items[0]; b.ID != id("b") || b.Path != "" || b.Stored != store.Path+"/"+folder+"/b" {
		t.Errorf("with a record that is cut short: %+v", b)
	}
}
