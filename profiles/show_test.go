package profiles

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"
)

func TestShowLoadsAgain(t *testing.T) {
	for _, name := range []string{"default", "read-only", "contained", "ci", fullAccess, "mine"} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, files{minePath: everyKey, "f.json": "F"})
			first := w.load(name, Flag{"seccomp", w.path("f.json")})
			w.write(files{"shown.json": string(first.Show())})
			again := w.load(w.path("shown.json"))
			again.Paths = again.livePaths()
			got, want := strings.Fields(outline(again)), strings.Fields(outline(first))
			slices.Sort(got)
			slices.Sort(want)
			if !slices.Equal(got, want) {
				t.Errorf("got  %q\nwant %q", got, want)
			}
		})
	}
}

func TestShowDropsWhatALaterLayerOverrides(t *testing.T) {
	paths := func(members string) string { return `{"filesystem": {` + members + `}}` }
	env := func(members string) string { return `{"env": {` + members + `}}` }
	for _, c := range []struct{ earlier, later, want string }{
		{paths(`"hide": ["a"]`), paths(`"write": ["./a/"]`), "write:./a/"},
		{paths(`"hide": ["~/a"]`), paths(`"read": ["ROOT/home/a"]`), "read:home/a"},
		{paths(`"protect": ["ROOT/ws/a"]`), paths(`"write": ["a"]`), "write:a"},
		{paths(`"write": ["a"], "expose": ["a"]`), paths(`"hide": ["a"]`), "hide:a"},
		{paths(`"write": ["a"]`), paths(`"write": ["a"]`), "write:a"},
		{paths(`"hide": ["a"]`), paths(`"protect": ["a"]`), "hide:a protect:a"},
		{paths(`"expose": ["a"]`), paths(`"write": ["a"]`), "write:a expose:a"},
		{paths(`"hide": ["*"]`), paths(`"write": ["*"]`), "write:* hide:*"},
		{paths(`"hide": ["a"]`), paths(`"write": ["link/../a"]`), "write:link/../a hide:a"},
		{`{}`, paths(`"hide": ["a"], "write": ["a"]`), "write:a hide:a"},
		{paths(`"mounts": [{"source": "a", "target": "/m"}]`), paths(`"mounts": [{"source": "b", "target": "/m"}]`), "mounts:b>/m,false"},
		{env(`"set": {"A": "1"}`), env(`"set": {"A": "2"}`), "set:A=2"},
		{env(`"drop": ["A"]`), env(`"keep": ["A"]`), "keep:A"},
		{env(`"keep": ["AB", "A*C", "B"], "set": {"A": "1"}`), env(`"drop": ["A*"]`), "keep:B drop:A*"},
		{env(`"keep": ["AxBxC", "ABx", "AC"]`), env(`"drop": ["A*B*C"]`), "keep:ABx keep:AC drop:A*B*C"},
		{env(`"drop": ["*"]`), env(`"keep": ["A"]`), "keep:A drop:*"},
		{env(`"keep": ["MY_TOKEN"]`), env(`"keep": ["MY_*"]`), "keep:MY_TOKEN keep:MY_*"},
	} {
		w := newWorld(t, nil)
		rooted := strings.NewReplacer("ROOT", w.root).Replace
		w.write(files{"home/a.json": rooted(c.earlier), minePath: `{"extends": "~/a.json", ` + rooted(c.later[1:])})
		w.write(files{"shown.json": string(w.load("mine").Show())})
		again := w.load(w.path("shown.json"))
		again.Paths = slices.DeleteFunc(again.Paths, func(r PathRule) bool { return r.Path == "." })
		w.is(again, c.want)
	}
}

func TestShowEscapes(t *testing.T) {
	const hostile = "a\x1b[2J\n\x7f\u009b\u202e\U000e0041\"\\é"
	w := newWorld(t, nil)
	shown := w.load("", Flag{"read", hostile}).Show()
	if want := `"a\u001b[2J\u000a\u007f\u009b\u202e\udb40\udc41\"\\é"`; !strings.Contains(string(shown), want) || !json.Valid(shown) {
		t.Errorf("no %s in %s", want, shown)
	}
	w.write(files{minePath: string(shown)})
	w.is(w.load("mine"), "write:. read:"+hostile+" write:.")

	w.write(files{minePath: string(w.load("", Flag{"hide", "caf\xe9"}).Show())})
	w.refuses(w.request("mine"), "not valid UTF-8")
}
