package profiles

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/cordon/cordon/internal/fault"
)

// Where a world keeps the two files of "default", and named profiles.
const (
	settingsPath = "config/settings.json"
	projectPath  = "ws/.cordon.json"
	minePath     = "config/profiles/mine.json"
)

// files maps paths below a world's root to their contents.
type files map[string]string

// world is a home, a workspace and cordon's folders under one temporary root.
type world struct {
	t    testing.TB
	root string
}

func newWorld(t testing.TB, contents files) world {
	t.Helper()
	root, err := filepath.EvalSymlinks(t.TempDir())
	w := world{t, root}
	w.must(err)
	w.write(contents)
	return w
}

func (w world) must(err error) {
	w.t.Helper()
	if err != nil {
		w.t.Fatal(err)
	}
}

// path makes the parent folders of name too.
func (w world) path(name string) string {
	w.t.Helper()
	path := filepath.Join(w.root, name)
	w.must(os.MkdirAll(filepath.Dir(path), 0o755))
	return path
}

func (w world) write(contents files) {
	w.t.Helper()
	for name, text := range contents {
		w.must(os.WriteFile(w.path(name), []byte(text), 0o644))
	}
}

func (w world) request(profile string, flags ...Flag) Request {
	return Request{
		Profile: profile, Flags: flags,
		Workspace: w.path("ws"), Home: w.path("home"), ConfigDir: w.path("config"), StateDir: w.path("state"), Attached: true,
	}
}

func (w world) load(profile string, flags ...Flag) *Profile {
	w.t.Helper()
	p, err := Load(w.request(profile, flags...))
	w.must(err)
	return p
}

func (w world) trust() []string {
	w.t.Helper()
	granted, err := Trust(w.request(""))
	w.must(err)
	return granted
}

// short strips the root from the paths in text.
func (w world) short(text string) string { return strings.ReplaceAll(text, w.root+"/", "") }

// refuses checks that Load fails with each of wants in its message or its fix.
func (w world) refuses(request Request, wants ...string) {
	w.t.Helper()
	_, err := Load(request)
	w.wantError(err, wants...)
}

func (w world) wantError(err error, wants ...string) {
	w.t.Helper()
	if err == nil {
		w.t.Fatalf("no error, want %q", wants)
	}
	got := w.short(err.Error() + " | fix: " + fault.Fix(err))
	if fault.Fix(err) == "" || strings.Contains(got, "\n") || len(got) > 1500 {
		w.t.Errorf("want one short line with a fix, got %.2000q", got)
	}
	for _, want := range wants {
		if !strings.Contains(got, want) {
			w.t.Errorf("got %q, want %q in it", got, want)
		}
	}
}

// is compares a profile with its outline.
func (w world) is(p *Profile, want string) {
	w.t.Helper()
	if got := w.short(outline(p)); got != want {
		w.t.Errorf("got  %q\nwant %q", got, want)
	}
}

// outline gives a profile's rules in order, then the scalars that differ from
// workspace-write's.
func outline(p *Profile) string {
	var words []string
	for _, r := range p.Paths {
		word := string(r.Kind) + ":" + r.Path
		if r.Kind == Mount {
			word += fmt.Sprintf(">%s,%t", r.Target, r.Writable)
		}
		words = append(words, word)
	}
	for _, r := range p.Env {
		word := string(r.Kind) + ":" + r.Name
		if r.Kind == EnvSet {
			word += "=" + r.Value
		}
		words = append(words, word)
	}
	for _, scalar := range [][3]string{
		{"unlisted", string(p.Unlisted), "none"},
		{"caches", fmt.Sprint(p.Caches), "true"},
		{"git", string(p.Git), "read-only"},
		{"net", string(p.Network), "none"},
		{"seccomp", p.Seccomp, "default"},
		{"filter", string(p.SeccompJSON), ""},
		{"timeout", p.Timeout.String(), "0s"},
		{"engine", string(p.Engine), "auto"},
		{"waive", fmt.Sprint(p.Waive), "[]"},
	} {
		if scalar[1] != scalar[2] {
			words = append(words, scalar[0]+"="+scalar[1])
		}
	}
	return strings.Join(words, " ")
}
