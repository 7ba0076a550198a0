package report

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/cordon/cordon/internal/fsat"
	"github.com/cordon/cordon/profiles"
)

func TestJournalIsBoundedByKind(t *testing.T) {
	var j Journal
	for i := range 3 * maxPerKind {
		j.Add(Write, fmt.Sprint("/", i), 1, "rule")
		j.Add(Write, "/0", 1, "rule")
	}
	j.Add(Limit, "timeout", 1, "rule")
	all := j.Denials()
	if rest := all[maxPerKind]; len(all) != maxPerKind+2 || all[0].Count != 3*maxPerKind+1 || rest.Target != Unnamed ||
		rest.Count != 2*maxPerKind {
		t.Errorf("%d denials, the first %+v, the rest %+v", len(all), all[0], rest)
	}
}

func TestEveryListIsPresentAndNamesAreText(t *testing.T) {
	for _, list := range []string{"limits", "waived", "denials", "changes"} {
		if text := (Result{}).JSON(); !bytes.Contains(text, []byte(`"`+list+`":[]`)) {
			t.Errorf("no empty %s in %s", list, text)
		}
	}
	changes := []Change{{Path: "a\x1b\xff", Kind: "added"}}
	if text := (Result{Changes: changes}).JSON(); !bytes.Contains(text, []byte(`{"path":"a\\x1b\\xff","kind":"added"}`)) || changes[0].Path != "a\x1b\xff" {
		t.Errorf("got %s", text)
	}
}

func TestLearnChoosesTheSmallestAddition(t *testing.T) {
	caution := func(path string, _ bool) string {
		if fsat.Within("/home/me", path) || path == "/home/me/guarded" {
			return "is off limits"
		}
		return ""
	}
	for _, test := range []struct {
		fixes, want string
		withheld    int
	}{
		{"--read /a/b/1; --read /a/b/2; --read /a/b/2", "--read /a/b/1 --read /a/b/2", 0},
		{"--read /a/b/1; --read /a/b/2; --read /a/b/3; --read /a/bc", "--read /a/b --read /a/bc", 0},
		{"--read /a/b/1; --write /a/b; --write /a/b/c; --read /a", "--read /a --write /a/b", 0},
		{"--write /etc/1; --write /etc/2; --write /etc/3", "--write /etc/1 --write /etc/2 --write /etc/3", 0},
		{"--read /home/me/1; --read /home/me/2; --read /home/me/3", "--read /home/me/1 --read /home/me/2 --read /home/me/3", 0},
		{"--write /home/me; --write /a/b --write /home/me/guarded; --read /a/\xff; ", "", 4},
		{"--git write; --git commit; --seccomp none; --seccomp nested", "--git commit --seccomp nested", 2},
		{"--allow-host 169.254.9.1:80; --allow-host '[fe80::1]:80'; --allow-host '[2001:db8::1]:80'", "--allow-host '[2001:db8::1]:80'", 2},
		{"--allow-host 168.63.129.16:80; --allow-host '[fd20:ce::254]:80'; --allow-host '[64:ff9b::a9fe:a9fe]:80'; --allow-host 10.0.0.1:80", "--allow-host 10.0.0.1:80", 3},
	} {
		var j Journal
		for i, fix := range strings.Split(test.fixes, "; ") {
			j.Add(Write, fmt.Sprint(i), 1, "rule", parseFlags(fix)...)
		}
		if l := Learn(j.Denials(), caution); l.Flags() != test.want || len(l.Withheld) != test.withheld {
			t.Errorf("%q: got %q and %q", test.fixes, l.Flags(), l.Withheld)
		}
	}
}

func TestLessonIsPrintable(t *testing.T) {
	l := Lesson{flags: []profiles.Flag{{Name: "read", Value: "/a\x1b\x7f\u009b'é"}}}
	if text := l.JSON(); !bytes.Contains(text, []byte(`"/a\u001b\u007f\u009b'é"`)) || l.Flags() != `--read $'/a\033\177\302\233\047\303\251'` {
		t.Errorf("got %s and %s", text, l.Flags())
	}
}

// parseFlags reads flags whose values hold no space.
func TestARequestsFixIsLearnedAndOffered(t *testing.T) {
	var j Journal
	j.Add(Request, "GET a.test/s", 1, "rule", profiles.Flag{Name: "allow-request", Value: "WEBSOCKET a.test/s"})
	j.Add(Request, "GET 169.254.9.1/a", 1, "rule", profiles.Flag{Name: "allow-request", Value: "GET 169.254.9.1/a"})
	if l := Learn(j.Denials(), nil); l.Flags() != "--allow-request 'WEBSOCKET a.test/s'" || len(l.Withheld) != 1 {
		t.Errorf("learned %s, and withheld %v", l.Flags(), l.Withheld)
	}
	if act, target := Wanted(j.Denials()[0]); act != "request" || target != "WEBSOCKET a.test/s" {
		t.Errorf("offered %s %s", act, target)
	}
}

func parseFlags(text string) (flags []profiles.Flag) {
	for pair := range slices.Chunk(strings.Fields(text), 2) {
		flags = append(flags, profiles.Flag{Name: strings.TrimPrefix(pair[0], "--"), Value: strings.Trim(pair[1], "'")})
	}
	return flags
}
