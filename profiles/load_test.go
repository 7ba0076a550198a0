package profiles

import (
	"fmt"
	"os"
	"reflect"
	"slices"
	"strings"
	"syscall"
	"testing"
)

const fullAccessScalars = "unlisted=read caches=false git=write net=host seccomp=none engine=host " +
	"waive=[files credentials protect metadata private-tmp private-proc host-sockets landlock kill-tree]"

func TestLayering(t *testing.T) {
	const wide = `{"filesystem": {"write": ["/w"], "read": ["/r", "src[1]"], "hide": ["h"], "git": "write"},
		"network": {"mode": "host"}, "env": {"keep": ["K"], "drop": ["D"]}, "seccomp": "gone.json", "waive": ["protect"]}`
	for _, c := range []struct {
		name, profile string
		files         files
		want          string
	}{
		{"nothing", "", nil, "write:."},
		{"read-only", "read-only", nil, "read:. caches=false"},
		{"full access", fullAccess, nil, "write:/ " + fullAccessScalars},
		{"empty files change nothing", fullAccess, files{settingsPath: "{}", projectPath: `{"extends": "workspace-write"}`}, "write:/ " + fullAccessScalars},
		{
			"lists add and scalars replace", "default",
			files{
				settingsPath: `{"filesystem": {"write": ["/w"], "git": "write"}}`,
				projectPath:  `{"filesystem": {"hide": ["h"], "git": "commit"}}`,
			},
			"write:. write:/w hide:h git=commit",
		},
		{"settings only restrict another profile", "read-only", files{settingsPath: wide}, `read:. protect:src\[1\] hide:h drop:D caches=false`},
		{"a project only restricts another profile", "read-only", files{projectPath: wide}, `read:. protect:src\[1\] hide:h drop:D caches=false`},
		{
			"restrictions come after the profile", "mine",
			files{
				minePath:     `{"filesystem": {"write": ["h"]}, "network": {"mode": "host"}, "limits": {"timeout": "1h"}}`,
				settingsPath: `{"filesystem": {"hide": ["h"]}, "network": {"mode": "none"}, "limits": {"timeout": "1m"}}`,
				projectPath:  `{"limits": {"timeout": "2m"}}`,
			},
			"write:. write:h hide:h timeout=1m0s",
		},
		{
			"container is default with waivers", Container,
			files{settingsPath: `{"filesystem": {"write": ["/w"]}}`},
			"write:. write:/w waive=[private-tmp private-proc kill-tree]",
		},
		{"a file builds on workspace-write", "mine", files{minePath: "{}"}, "write:."},
		{"unless it extends another", "mine", files{minePath: `{"extends": "read-only"}`}, "read:. caches=false"},
		{"a built-in's name is its own", "read-only", files{"config/profiles/read-only.json": "{}"}, "read:. caches=false"},
		{
			"references start at their file", "mine",
			files{
				minePath:        `{"extends": "~/a/b.json"}`,
				"home/a/b.json": `{"extends": "../c.json", "seccomp": "f.json"}`,
				"home/c.json":   `{"filesystem": {"hide": ["c"]}}`,
				"home/a/f.json": "F",
			},
			"write:. hide:c seccomp=home/a/f.json filter=F",
		},
		{
			"a named filter replaces a file", "",
			files{settingsPath: `{"extends": "mine", "seccomp": "nested"}`, minePath: `{"seccomp": "../f.json"}`, "config/f.json": "F"},
			"write:. seccomp=nested",
		},
		{
			"a layer applies once", "",
			files{
				minePath:     `{"filesystem": {"write": ["/w"], "git": "write"}}`,
				settingsPath: `{"extends": "mine", "filesystem": {"git": "commit"}}`,
				projectPath:  `{"extends": "mine"}`,
			},
			"write:. write:/w git=commit",
		},
		{
			"extending default", "mine",
			files{
				minePath:     `{"extends": "default", "network": {"mode": "host"}}`,
				settingsPath: `{"filesystem": {"write": ["/w"]}, "network": {"mode": "none"}}`,
				projectPath:  `{"extends": "default", "filesystem": {"hide": ["h"]}}`,
			},
			"write:. write:/w hide:h net=host",
		},
		{
			"settings keep the toolchains that go with their unlisted", "read-only",
			files{settingsPath: `{"filesystem": {"unlisted": "names", "toolchains": ["/usr"]}}`},
			"read:. toolchains:/usr unlisted=names caches=false",
		},
	} {
		t.Run(c.name, func(t *testing.T) {
			w := newWorld(t, c.files)
			w.is(w.load(c.profile), c.want)
		})
	}
}

func TestOriginsAndFiles(t *testing.T) {
	w := newWorld(t, files{
		"dotfiles/s.json": "{\"filesystem\": {\"hide\": [\n\"a\",\n\"b\"]}}",
		projectPath:       `{"extends": "base.json", "filesystem": {"hide": ["d"]}}`,
		"ws/base.json":    `{"filesystem": {"hide": ["c"]}}`,
		"cwd/f.json":      "F",
	})
	w.must(os.Symlink("../dotfiles/s.json", w.path(settingsPath)))
	t.Chdir(w.path("cwd"))
	p := w.load("", Flag{"hide", "e"}, Flag{"seccomp", "f.json"})
	var got []string
	for _, r := range p.Paths {
		got = append(got, fmt.Sprint(r.Origin.Layer, " ", w.short(r.Origin.String())))
	}
	want := []string{"1 built-in workspace-write", "2 config/settings.json:2", "2 config/settings.json:3", "3 ws/base.json:1", "4 ws/.cordon.json:1", "5 flags"}
	if !slices.Equal(got, want) {
		t.Errorf("origins are %q, want %q", got, want)
	}
	const read = "config/settings.json dotfiles/s.json ws/.cordon.json ws/base.json cwd/f.json"
	if got := w.short(strings.Join(p.Files, " ")); got != read || p.Name != "default" {
		t.Errorf("%s read %s, want %s", p.Name, got, read)
	}
}

func TestAProfileFileStartsAtTheCwd(t *testing.T) {
	w := newWorld(t, files{"cwd/p.json": `{"engine": "host"}`, "ws/p.json": "{}"})
	t.Chdir(w.path("cwd"))
	w.is(w.load("p.json"), "write:. engine=host")
}

func TestDotDotLeavesALinkedFolderAsTheKernelDoes(t *testing.T) {
	w := newWorld(t, files{"dotfiles/cordon/settings.json": `{"extends": "../base.json"}`, "dotfiles/base.json": `{"engine": "host"}`})
	w.must(os.Symlink("dotfiles/cordon", w.path("config")))
	w.is(w.load(""), "write:. engine=host")
}

func TestNoProject(t *testing.T) {
	w := newWorld(t, files{projectPath: "broken"})
	for _, name := range []string{"default", "ci"} {
		request := w.request(name)
		w.refuses(request, "ws/.cordon.json:1", "--no-project")
		request.NoProject = true
		_, err := Load(request)
		w.must(err)
	}
}

func TestEmptyFoldersAreNotTheCwd(t *testing.T) {
	w := newWorld(t, files{"settings.json": "broken", ".cordon.json": "broken", "profiles/mine.json": "{}"})
	t.Chdir(w.root)
	p, err := Load(Request{})
	w.must(err)
	w.is(p, "write:.")
	w.refuses(Request{Profile: "mine"}, "no profile is named")
	w.refuses(Request{Profile: "~/settings.json"}, "no home folder")
}

func TestCycles(t *testing.T) {
	w := newWorld(t, files{
		minePath: `{"extends": "~/a.json"}`, "home/a.json": `{"extends": "b.json"}`, "home/b.json": `{"extends": "a.json"}`,
		"home/c.json": `{"extends": "loop/c.json"}`,
	})
	w.refuses(w.request("mine"), "a cycle: home/a.json -> home/b.json -> home/a.json")
	w.must(os.Symlink(".", w.path("home/loop")))
	w.refuses(w.request("~/c.json"), "a cycle: home/c.json -> home/loop/c.json")
}

func TestExtendsDepth(t *testing.T) {
	w := newWorld(t, files{"home/0.json": "{}"})
	for i := range maxExtends + 1 {
		w.write(files{fmt.Sprintf("home/%d.json", i+1): fmt.Sprintf(`{"extends": "%d.json"}`, i)})
	}
	w.is(w.load("~/16.json"), "write:.")
	w.refuses(w.request("~/17.json"), "more than 16 profiles deep")
}

func TestOnlyRegularFilesAreRead(t *testing.T) {
	for name, c := range map[string]struct {
		create func(path string) error
		want   string
	}{
		"pipe":          {func(path string) error { return syscall.Mkfifo(path, 0o600) }, "not a regular file"},
		"folder":        {func(path string) error { return os.Mkdir(path, 0o700) }, "not a regular file"},
		"device":        {func(path string) error { return os.Symlink("/dev/zero", path) }, "not a regular file"},
		"dangling link": {func(path string) error { return os.Symlink("gone", path) }, "no such file"},
		"link loop":     {func(path string) error { return os.Symlink(path, path) }, "too many levels"},
		"kernel file":   {func(path string) error { return os.Symlink("/proc/self/status", path) }, "is empty"},
	} {
		t.Run(name, func(t *testing.T) {
			for _, path := range []string{projectPath, settingsPath} {
				w := newWorld(t, nil)
				w.must(c.create(w.path(path)))
				w.refuses(w.request(""), path, c.want)
			}
			for _, text := range []string{`{"extends": "./odd"}`, `{"seccomp": "./odd"}`} {
				w := newWorld(t, files{projectPath: text})
				w.must(c.create(w.path("ws/odd")))
				w.wantError(Validate(w.request("")), "ws/odd", c.want)
			}
		})
	}
}

func TestTheRequestedProfileMayBeAPipe(t *testing.T) {
	w := newWorld(t, files{"base.json": `{"engine": "host"}`})
	t.Chdir(w.root)
	pipe := func(text string) string {
		out, in, err := os.Pipe()
		w.must(err)
		t.Cleanup(func() { _ = out.Close() })
		go func() {
			_, _ = in.WriteString(text)
			_ = in.Close()
		}()
		return fmt.Sprintf("/dev/fd/%d", out.Fd())
	}
	p := w.load(pipe(`{"extends": "base.json"}`))
	w.is(p, "write:. engine=host")
	if !slices.Equal(p.Files, []string{w.path("base.json")}) {
		t.Errorf("Files is %q", p.Files)
	}
	w.refuses(w.request(pipe(strings.Repeat(" ", 2*maxFileBytes))), "larger than 1 MiB")
}

func TestBaseLayerIsWorkspaceWrite(t *testing.T) {
	parsed, err := newLoader(Request{}).open(workspaceWrite, "", false)
	if err != nil {
		t.Fatal(err)
	}
	want := slices.DeleteFunc(parsed.settings, func(s setting) bool { return s.key.name == "description" })
	if base := baseLayer(); base.id != parsed.id || !reflect.DeepEqual(base.settings, want) {
		t.Errorf("baseLayer holds %v, the file %v", base.settings, want)
	}
}

func TestContainedAndCI(t *testing.T) {
	w := newWorld(t, nil)
	for name, wants := range map[string][]string{
		"contained": {"write:.", "hideUntracked:**/.env", "net=open"},
		"ci":        {"write:.", "drop:*", "keep:PATH", "keep:LC_*"},
	} {
		got := strings.Fields(outline(w.load(name)))
		for _, want := range wants {
			if !slices.Contains(got, want) {
				t.Errorf("%s lacks %s", name, want)
			}
		}
	}
}

func TestList(t *testing.T) {
	w := newWorld(t, files{
		minePath: `{"description": "for notes"}`, "config/profiles/broken.json": "{",
		"config/profiles/ci.json": "{}", "config/profiles/README": "",
	})
	list, err := List(w.request(""))
	w.must(err)
	wants := []string{
		"default|built-in|workspace-write", "read-only|built-in|Read", "workspace-write|built-in|Read",
		"contained|built-in|As", "ci|built-in|As", "container|built-in|As",
		"sealed|built-in|A home", "danger-full-access|built-in|No sandbox",
		"broken|config/profiles/broken.json|unusable: config/profiles/broken.json:1: bad JSON",
		"ci|config/profiles/ci.json|unusable", "mine|config/profiles/mine.json|for notes",
	}
	if !slices.EqualFunc(list, wants, func(s Summary, want string) bool {
		return strings.HasPrefix(w.short(s.Name+"|"+s.Source+"|"+s.Description), want)
	}) {
		t.Errorf("got %q, want %q", list, wants)
	}
}

func BenchmarkLoadDefault(b *testing.B) {
	request := newWorld(b, nil).request("")
	b.ReportAllocs()
	for b.Loop() {
		if _, err := Load(request); err != nil {
			b.Fatal(err)
		}
	}
}
