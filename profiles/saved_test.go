package profiles

import (
	"fmt"
	"os"
	"slices"
	"sync"
	"testing"
)

func (w world) save(flags ...Flag) []Flag {
	w.t.Helper()
	r := w.fromBelow("src", "", flags...)
	flags, err := ToSave(r)
	w.must(err)
	added, err := Save(r, flags)
	w.must(err)
	return added
}

func (w world) hasSaved(want string) {
	w.t.Helper()
	saved, err := Saved(w.request(""))
	w.must(err)
	if got := w.short(Fix(saved).String()); got != want {
		w.t.Errorf("saved %q, want %q", got, want)
	}
}

func TestSavedFlagsAreAbsoluteAndSaidOnce(t *testing.T) {
	w := newWorld(t, nil)
	w.save(Flag{"read", "../../lib/"}, Flag{"expose", "~/.npmrc"}, Flag{"device", "gpu"}, Flag{"mount", "d:/d"},
		Flag{"git", "write"}, Flag{"env", "A=1"}, Flag{"publish", "08000"}, Flag{"waive", "limits,landlock"})
	if added := w.save(Flag{"read", w.path("lib")}, Flag{"publish", "8000"}, Flag{"mount", "d:/d:ro"}); added != nil {
		t.Errorf("saved again: %v", added)
	}
	w.save(Flag{"write", w.path("lib")}, Flag{"git", "commit"}, Flag{"env", "A"}, Flag{"mount", "/e:/d:rw"})
	w.hasSaved("--expose home/.npmrc --device gpu --publish 8000 --waive limits --waive landlock " +
		"--write lib --git commit --env A --mount /e:/d:rw")
}

func TestWhichProfilesTakeSavedFlags(t *testing.T) {
	w := newWorld(t, files{minePath: `{}`, "config/profiles/more.json": `{"extends": "default", "filesystem": {"git": "write"}}`})
	w.save(Flag{"write", "/w"}, Flag{"read", "/r"}, Flag{"git", "commit"}, Flag{"allow-host", "a.test"})
	for profile, want := range map[string]string{
		"":                "write:. write:/w read:/r git=commit net=allow",
		"workspace-write": "write:. write:/w read:/r git=commit net=allow",
		"contained":       "write:. hideUntracked:**/.env hideUntracked:**/.env.* write:/w read:/r git=commit net=open",
		"more":            "write:. write:/w read:/r git=write net=allow",
		"read-only":       "read:. read:/r caches=false",
		"mine":            "write:.",
	} {
		w.is(w.load(profile), want)
	}
	for _, p := range []*Profile{w.load("sealed"), w.load("ci", Flag{"home", "a"}), w.load("danger-full-access")} {
		if len(p.Saved) > 0 {
			t.Errorf("%s takes %v", p.Name, p.Saved)
		}
	}
	w.is(w.load("", Flag{"git", "read-only"}, Flag{"net", "none"}), "write:. write:/w read:/r")
}

func TestWhatCannotBeSaved(t *testing.T) {
	t.Setenv("SERVICE_TOKEN", "an-ordinary-text")
	w := newWorld(t, nil)
	for flag, want := range map[Flag]string{
		{"env", "API_TOKEN=hunter2"}:        "the value of API_TOKEN was not saved",
		{"env", "URL=https://u:hunter2@h/"}: "the value of URL was not saved",
		{"env", "X=is an-ordinary-text"}:    "$SERVICE_TOKEN",
		{"home", "a"}:                       "--home cannot be saved",
		{"seccomp", "f.json"}:               "seccomp file",
		{"read", "/\xff"}:                   "not UTF-8",
		{"git", "comit"}:                    "commit",
	} {
		_, err := Save(w.request(""), []Flag{{"read", "/r"}, flag})
		w.wantError(err, want)
	}
	w.hasSaved("")
}

func TestSavesAtOnceAreAllKept(t *testing.T) {
	w := newWorld(t, nil)
	request := w.request("")
	var group sync.WaitGroup
	for i := range 12 {
		group.Go(func() {
			if _, err := Save(request, []Flag{{"publish", fmt.Sprint(8000 + i)}}); err != nil {
				t.Error(err)
			}
		})
	}
	group.Wait()
	p := w.load("", Flag{"publish", "8003"})
	if len(p.Publish) != 12 || len(p.SavedPorts) != 11 || slices.Contains(p.SavedPorts, Port{8003, 8003}) {
		t.Errorf("publishes %v, of which %v are only saved", p.Publish, p.SavedPorts)
	}
}

func TestForget(t *testing.T) {
	w := newWorld(t, nil)
	w.save(Flag{"env", "A=1"}, Flag{"read", "/r"})
	_, err := Forget(w.request(""), []Flag{{"env", "A"}, {"write", "/r"}})
	w.wantError(err, "--write /r is not saved")
	w.hasSaved("--env A=1 --read /r")
	_, err = Forget(w.request(""), []Flag{{"env", "A"}})
	w.must(err)
	w.hasSaved("--read /r")
}

func TestADamagedFileOfSavedFlagsStopsTheRun(t *testing.T) {
	w := newWorld(t, nil)
	w.save(Flag{"read", "/r"})
	for text, want := range map[string]string{
		``:                           "cordon allow --clear",
		`{"flags": []}`:              "no format version",
		`{"version": 2, "flags": 1}`: "upgrade cordon",
		`{"version": 1, "flags": [{"name": "engine", "value": "host"}]}`: "cannot be saved",
	} {
		w.must(os.WriteFile(w.request("").savedPath(), []byte(text), 0o600))
		w.refuses(w.request(""), want)
	}
	w.must(ForgetAll(w.request("")))
	w.is(w.load(""), "write:.")
}
