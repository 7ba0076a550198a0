package profiles

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func TestAProjectNeedsTrustToWiden(t *testing.T) {
	for _, c := range []struct{ settings, project, widens string }{
		{`{}`, `{"filesystem": {"write": ["sub"]}}`, "filesystem.write sub"},
		{`{}`, `{"filesystem": {"read": ["/etc"]}}`, "filesystem.read /etc"},
		{`{}`, `{"filesystem": {"read": ["~"]}}`, "filesystem.read ~"},
		{`{}`, `{"filesystem": {"read": ["link/../x"]}}`, "filesystem.read link/../x"},
		{`{}`, `{"filesystem": {"expose": ["."]}}`, "filesystem.expose ."},
		{`{}`, `{"filesystem": {"sockets": ["s"]}}`, "filesystem.sockets s"},
		{`{}`, `{"filesystem": {"devices": ["gpu"]}}`, "filesystem.devices gpu"},
		{`{}`, `{"filesystem": {"toolchains": ["~"]}}`, "filesystem.toolchains ~"},
		{`{}`, `{"filesystem": {"mounts": [{"source": "a", "target": "/a"}]}}`, "filesystem.mounts a:/a:ro"},
		{`{}`, `{"filesystem": {"git": "commit"}}`, "filesystem.git commit"},
		{`{}`, `{"network": {"mode": "host"}}`, "network.mode host"},
		{`{}`, `{"env": {"keep": ["TOKEN"]}}`, "env.keep TOKEN"},
		{`{}`, `{"env": {"set": {"A": "b"}}}`, "env.set A=b"},
		{`{}`, `{"seccomp": "nested"}`, "seccomp nested"},
		{`{}`, `{"engine": "host"}`, "engine host"},
		{`{}`, `{"waive": ["protect"]}`, "waive protect"},
		{`{}`, `{"extends": "danger-full-access"}`, "filesystem.write /"},
		{`{"seccomp": "none"}`, `{"seccomp": "~/f.json"}`, "seccomp ~/f.json"},
		{`{"seccomp": "~/f.json"}`, `{"seccomp": "default"}`, "seccomp default"},
		{`{"engine": "namespaces"}`, `{"engine": "auto"}`, "engine auto"},
		{`{"limits": {"timeout": "1m"}}`, `{"limits": {"timeout": "61"}}`, "limits.timeout 61"},
		{`{"filesystem": {"caches": false}}`, `{"filesystem": {"caches": true}}`, "filesystem.caches true"},
		{`{"extends": "contained"}`, `{"filesystem": {"unlisted": "read"}}`, "filesystem.unlisted read"},
		{`{"filesystem": {"unlisted": "names"}}`, `{"filesystem": {"unlisted": "none"}}`, "filesystem.unlisted none"},
		{`{}`, `{"filesystem": {"unlisted": "names"}}`, "filesystem.unlisted names"},
		{`{"extends": "read-only"}`, `{"filesystem": {"write": ["."]}}`, "filesystem.write ."},
		{`{"filesystem": {"protect": ["./"]}}`, `{"filesystem": {"write": ["."]}}`, "filesystem.write ."},
		{`{"filesystem": {"write": ["/w"], "hide": ["/w"]}}`, `{"filesystem": {"write": ["/w"]}}`, "filesystem.write /w"},
		{`{"env": {"set": {"A": "b"}}}`, `{"env": {"set": {"A": "c"}}}`, "env.set A=c"},
		{`{"env": {"keep": ["A"], "drop": ["A"]}}`, `{"env": {"keep": ["A"]}}`, "env.keep A"},
		{
			`{"filesystem": {"mounts": [{"source": "a", "target": "/a"}]}}`,
			`{"filesystem": {"mounts": [{"source": "a", "target": "/a", "write": true}]}}`, "filesystem.mounts a:/a:rw",
		},
	} {
		t.Run(c.widens, func(t *testing.T) {
			w := newWorld(t, files{settingsPath: c.settings, minePath: `{"extends": "default"}`, "home/f.json": "F"})
			before := outline(w.load(""))
			w.write(files{projectPath: c.project})
			for _, name := range []string{"", "mine"} {
				w.refuses(w.request(name), "ws/.cordon.json is not trusted", c.widens, "cordon profile trust", "--no-project")
			}
			w.must(Validate(w.request("")))
			if granted := w.trust(); !slices.ContainsFunc(granted, func(g string) bool { return strings.HasSuffix(g, ": "+c.widens) }) {
				t.Errorf("Trust grants %q", granted)
			}
			if outline(w.load("")) == before {
				t.Errorf("trust changed nothing in %s", before)
			}
		})
	}
}

func TestAProjectRestrictsWithoutTrust(t *testing.T) {
	const loose = `{"filesystem": {"git": "write"}, "network": {"mode": "host"}, "seccomp": "none", "limits": {"timeout": "1h"}}`
	const grants = `{"filesystem": {"write": ["/w"]}, "env": {"keep": ["K"], "set": {"A": "b"}}, "waive": ["limits"]}`
	for _, c := range []struct{ settings, project, want string }{
		{`{}`, `{"filesystem": {"hide": ["/a"], "hideUntracked": ["b"], "protect": ["~"]}, "env": {"drop": ["*"]}}`, "hide:/a hideUntracked:b protect:~ drop:*"},
		{`{}`, `{"filesystem": {"caches": false}, "engine": "namespaces"}`, "caches=false engine=namespaces"},
		{`{"filesystem": {"unlisted": "read"}}`, `{"filesystem": {"unlisted": "names"}}`, "unlisted=names"},
		{`{"filesystem": {"unlisted": "read"}}`, `{"filesystem": {"unlisted": "none"}, "limits": {"timeout": "1h"}}`, "timeout=1h0m0s"},
		{`{}`, `{"limits": {"timeout": "1h"}}`, "timeout=1h0m0s"},
		{`{}`, `{"extends": "read-only"}`, "protect:. caches=false"},
		{`{}`, `{"filesystem": {"write": ["./"], "read": ["a..b"], "git": "read-only"}, "engine": "auto"}`, "protect:a..b"},
		{`{"filesystem": {"hide": ["h"]}}`, `{"filesystem": {"read": ["h"]}}`, "hide:h protect:h"},
		{loose, `{"filesystem": {"git": "commit"}, "network": {"mode": "none"}, "seccomp": "nested", "limits": {"timeout": "5"}}`, "git=commit seccomp=nested timeout=5s"},
		{grants, grants, "write:/w keep:K set:A=b waive=[limits]"},
	} {
		w := newWorld(t, files{settingsPath: c.settings, projectPath: c.project})
		w.is(w.load(""), "write:. "+c.want)
	}
}

func TestAProjectCannotDisarmTheRequestedProfile(t *testing.T) {
	w := newWorld(t, files{
		settingsPath: `{"network": {"mode": "host"}}`,
		minePath:     `{"extends": "default", "filesystem": {"read": ["a"]}, "network": {"mode": "none"}}`,
		projectPath:  `{"extends": "mine", "filesystem": {"hide": ["h"]}}`,
	})
	w.is(w.load("mine"), "write:. protect:a hide:h read:a")
}

func TestTrustShowsAReadThatMayUncover(t *testing.T) {
	w := newWorld(t, files{projectPath: `{"filesystem": {"read": ["notes"], "write": ["."]}}`})
	w.write(files{settingsPath: `{"filesystem": {"unlisted": "read"}}`})
	if granted := w.trust(); len(granted) != 0 {
		t.Errorf("with nothing hidden, Trust grants %q", granted)
	}
	w.write(files{settingsPath: `{"filesystem": {"hide": ["notes"]}}`})
	if granted := w.short(strings.Join(w.trust(), "\n")); granted != "ws/.cordon.json:1: filesystem.read notes" {
		t.Errorf("Trust grants %q", granted)
	}
	w.is(w.load(""), "write:. hide:notes read:notes write:.")
}

// trustedWorld returns a world whose project is trusted, and the record's path.
func trustedWorld(t *testing.T) (world, string) {
	w := newWorld(t, files{
		projectPath:    `{"extends": "base.json", "network": {"mode": "host"}}`,
		"ws/base.json": `{"seccomp": "f.json"}`,
		"ws/f.json":    "F",
	})
	w.trust()
	w.is(w.load(""), "write:. net=host seccomp=ws/f.json filter=F")
	records, err := filepath.Glob(w.path("state/trust/*"))
	if err != nil || len(records) != 1 {
		t.Fatalf("records: %q, %v", records, err)
	}
	return w, records[0]
}

func TestTrustIsPinnedToContent(t *testing.T) {
	for _, name := range []string{projectPath, "ws/base.json", "ws/f.json"} {
		w, _ := trustedWorld(t)
		text, err := os.ReadFile(w.path(name))
		w.must(err)
		w.write(files{name: string(text) + " "})
		w.refuses(w.request(""), "is no longer trusted")
		w.trust()
		w.load("")
	}
}

func TestTrustIsPinnedToTheWorkspace(t *testing.T) {
	w, _ := trustedWorld(t)
	w.must(os.CopyFS(w.path("copy"), os.DirFS(w.path("ws"))))
	request := w.request("")
	request.Workspace = w.path("copy")
	w.refuses(request, "copy/.cordon.json is not trusted")
}

func TestTrustDoesNotWidenAnotherProfile(t *testing.T) {
	w, _ := trustedWorld(t)
	w.is(w.load(workspaceWrite), "write:.")
}

func TestTheTrustRecord(t *testing.T) {
	w, path := trustedWorld(t)
	info, err := os.Stat(path)
	w.must(err)
	if info.Mode() != 0o600 {
		t.Errorf("its mode is %v", info.Mode())
	}
	record, err := os.ReadFile(path)
	w.must(err)
	for _, damaged := range []string{"", string(record[:len(record)/2]), strings.Replace(string(record), `"version": 1`, `"version": 2`, 1)} {
		w.must(os.WriteFile(path, []byte(damaged), 0o600))
		w.refuses(w.request(""), "is no longer trusted")
	}
}

func TestTrustFails(t *testing.T) {
	for want, contents := range map[string]files{
		"there is no .cordon.json in ws": nil,
		"unknown key":                    {projectPath: `{"x": 1}`},
		"cannot read ws/f.json":          {projectPath: `{"seccomp": "f.json"}`},
		"cannot record the trust":        {projectPath: "{}", "state": "a file"},
	} {
		w := newWorld(t, contents)
		_, err := Trust(w.request(""))
		w.wantError(err, want)
	}
}

// The first release wrote these records, for a project in /srv/trusted.
func TestTrustOutlastsAChangeOfTheBuiltIn(t *testing.T) {
	const folder = "/srv/trusted"
	for base, sum := range map[string]string{
		"workspace-write": "dd670faa82c2cf05024130691a83e453e32acd433027849895ddeee91f2e6926",
		"ci":              "a3925a5c34e5dbb32ba333d15ee0926c6cdeab56f3739e0740b475cea18b1567",
		"read-only":       "4f09b09c2c52272283b80202adf7ffe2c8b3e844d628df45e4c250037c47a7dc",
		"contained":       "7dce9074d1f7e2450ca9d1bd0af1abb151a9c4b625a6ae0b552bd274571a9905",
	} {
		for host, want := range map[string]bool{"a.test": true, "b.test": false} {
			w := newWorld(t, files{projectPath: `{"extends": "` + base + `", "network": {"allow": ["` + host + `"]}}`})
			ld := newLoader(w.request(""))
			ld.inspecting = true
			project, err := ld.project()
			w.must(err)
			for _, l := range project {
				if !l.builtin() {
					l.id = folder + "/" + ProjectFile
				}
			}
			ld.Workspace, ld.Project = folder, folder
			w.must(ld.saveRecord([]byte(`{"version": 1, "workspace": "` + folder + `", "sha256": "` + sum + `"}` + "\n")))
			if ld.trusted(project) != want {
				t.Errorf("%s, %s: want %t", base, host, want)
			}
		}
	}
}
