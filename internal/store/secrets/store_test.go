package secrets

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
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

func TestABindingOutlastsNewValuesAndDamage(t *testing.T) {
	store, id, hosts := Store{t.TempDir()}, ID{Name: "A"}, []string{"a.test"}
	f, err := store.open()
	if err != nil {
		t.Fatal(err)
	}
	defer f.Close()
	if err := f.write(id.file(), &record{Entry: Entry{ID: id, Hosts: hosts}}); err != nil {
		t.Fatal(err)
	}
	// This is how a cordon that knows only version 1 reads it.
	if err := f.read(id.file(), &versioned{}); !errors.Is(err, errNewer) {
		t.Errorf("an older reader gets %v", err)
	}
	for _, c := range []struct {
		binding Binding
		want    []string
	}{{Binding{}, hosts}, {Binding{None: true}, nil}, {Binding{Hosts: []string{"b.test"}}, []string{"b.test"}}} {
		if got, err := f.hostsToSet(id, c.binding); err != nil || !slices.Equal(got, c.want) {
			t.Errorf("%+v gives %q, %v", c.binding, got, err)
		}
	}
	path := f.path + "/" + id.file()
	whole, err := os.ReadFile(path)
	if err != nil || !slices.Equal(store.Hosts("A", Scope{}), hosts) {
		t.Fatal(err, store.Hosts("A", Scope{}))
	}
	text := string(whole)
	for _, damaged := range []string{text[:20], strings.Replace(text, "hosts", "hoses", 1), strings.Replace(text, ":2,", ":1,", 1)} {
		if err := os.WriteFile(path, []byte(damaged), 0o600); err != nil {
			t.Fatal(err)
		}
		_, loadErr := store.Load([]string{"A"}, Scope{})
		_, setErr := f.hostsToSet(id, Binding{})
		if !strings.Contains(fmt.Sprint(loadErr), "damaged") || !strings.Contains(fmt.Sprint(setErr), "was bound") {
			t.Errorf("%s: Load gives %v, and Set %v", damaged, loadErr, setErr)
		}
	}
}

func TestOnlyWhatFitsAHeaderCanBeBound(t *testing.T) {
	for value, fits := range map[string]bool{
		"fake-key-0123": true, "Bearer fake-key": true, "pässwörter": true,
		"first\nsecond": false, "fake-key-0123\r": false, " fake-key-0123": false, "fake\x7fkey-0123": false,
	} {
		if err := CheckValue(value, true); (err == nil) != fits || CheckValue(value, false) != nil {
			t.Errorf("%q: %v", value, err)
		}
	}
}
