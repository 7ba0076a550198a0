package profiles

import (
	"slices"
	"testing"
)

func TestAProjectsCachePathsNeedTrust(t *testing.T) {
	w := newWorld(t, files{projectPath: `{"filesystem": {"cachePaths": ["~/Documents"]}}`})
	isCache := func(r PathRule) bool { return r.Kind == CachePath && r.Path == "~/Documents" }
	w.refuses(w.request(""), "cachePaths")
	if slices.ContainsFunc(w.load("ci").Paths, isCache) {
		t.Error("another profile took it for a restriction")
	}
	_, err := Trust(w.request(""))
	w.must(err)
	if !slices.ContainsFunc(w.load("").Paths, isCache) {
		t.Error("a trusted project has no such cache")
	}
}

func TestTheCacheLimitIsTheUsersAlone(t *testing.T) {
	const limit = `{"filesystem": {"cacheLimit": "100GiB"}}`
	w := newWorld(t, files{settingsPath: limit})
	for _, name := range []string{"", "ci", "contained"} {
		if got := w.load(name).CacheLimit; got != 100<<30 {
			t.Errorf("profile %q has a bound of %d", name, got)
		}
	}
	w.write(files{projectPath: limit})
	_, err := Trust(w.request(""))
	w.wantError(err, "a project cannot set the bound")
	w.refuses(w.request("ci"), "a project cannot set the bound")
}
