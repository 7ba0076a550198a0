package secrets

import (
	"slices"
	"testing"
)

func TestDropHomeTakesThatHomeAlone(t *testing.T) {
	store := Store{t.TempDir()}
	f, err := store.open()
	if err != nil {
		t.Fatal(err)
	}
	defer f.Close()
	kept := []ID{{"A", Scope{Home: "bot2"}}, {"A", Scope{}}, {"A", Scope{Workspace: "/bot"}}}
	for _, id := range append(kept, ID{"A", Scope{Home: "bot"}}, ID{"B", Scope{Home: "bot"}}) {
		if err := f.write(id.file(), &record{Entry: Entry{ID: id}}); err != nil {
			t.Fatal(err)
		}
	}
	for _, name := range []string{"bot", "bot", "", "absent"} {
		if err := store.DropHome(name); err != nil {
			t.Fatal(err)
		}
	}
	entries, _, _ := store.List() // there is no key
	if len(entries) != len(kept) || slices.ContainsFunc(entries, func(e Entry) bool {
		return !slices.Contains(kept, e.ID)
	}) {
		t.Errorf("what remains is %v", entries)
	}
	for name, want := range map[string]bool{"A": true, "B": false} {
		if has, err := store.Has(name, Scope{Home: "bot", Workspace: "/bot"}); has != want || err != nil {
			t.Errorf("has %s: %v, %v", name, has, err)
		}
	}
}
