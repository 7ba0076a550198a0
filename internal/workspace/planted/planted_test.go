package planted

import (
	"os"
	"reflect"
	"strings"
	"testing"

	"github.com/cordon/cordon/internal/fsat"
	"github.com/cordon/cordon/internal/store/state"
	"github.com/cordon/cordon/internal/workspace/writes"
)

// A killed run's journal may be read by a later version of cordon.
func TestJournalVersion1(t *testing.T) {
	const sample = "\x0d\x01\x01\x02/w\x00\x00\x00\x00\x02/h\x00" +
		"\x0a\x02\x01\x05\x06\x07\x08\x03own"
	const put = "\x15\x00\x09\x03\x00\x00\x04/w/f\x00\x00\x01\x09\x03\x01\x03sum\x01"
	const gone = "\x0d\x00\x0a\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00"
	data := appendFrame(nil, &header{1, Scope{Roots: []string{"/w"}, Home: "/h"}})
	original := version{5, 6, 7, 8, []byte("own")}
	id := fsat.Identity{Inode: 9, Born: 3}
	e := entry{key: key{Identity: id}, path: "/w/f", original: 1, file: id, settled: true, written: []byte("sum"), committed: true}
	data = appendFrame(data, &line{op: originalLine, number: 1, original: original})
	data = appendFrame(data, &line{op: putLine, entry: e})
	if string(data) != sample+put {
		t.Errorf("wrote %q", data)
	}
	scope, all, known := decodeJournal([]byte(sample + put + gone + "\x04\x01\x0a\x00\x00" + put[:9]))
	want := records{map[key]*entry{e.key: &e}, map[int]*version{1: &original}}
	if !known || scope.Home != "/h" || !reflect.DeepEqual(all, want) {
		t.Errorf("got %+v, %+v", scope, all)
	}
	if _, _, known := decodeJournal([]byte("\x0d\x02" + sample[2:])); known {
		t.Error("a later version was read")
	}
}

func TestTheManualListsEveryDependencyFolder(t *testing.T) {
	page, err := os.ReadFile("../../../docs/quarantine.md")
	for _, name := range dependencyFolders {
		if !strings.Contains(string(page), "`"+name+"`") {
			t.Error(name, "is missing", err)
		}
	}
}

func BenchmarkOrdinaryChange(b *testing.B) {
	recorder := New(state.Dir{}, "", func() Scope { return Scope{Roots: []string{"/home/me/app"}} }).NewRecorder()
	change := writes.Change{Op: writes.Create, Place: writes.Place{Name: "main.js", Path: "/home/me/app/node_modules/p/lib/main.js"}}
	for b.Loop() {
		if err := recorder.Before(&change); err != nil {
			b.Fatal(err)
		}
		recorder.After(&change, true)
	}
}
