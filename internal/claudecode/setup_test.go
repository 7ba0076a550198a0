package claudecode

import (
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

func must(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func put(t *testing.T, path, text string) {
	t.Helper()
	must(t, os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(text), 0o755))
}

func get(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	must(t, err)
	return string(data)
}

func installation(s *Setup) ([]Change, error) {
	return s.Install("/opt/cordon", []string{"--hide=a b"})
}

// edit returns how many files it has changed.
func edit(t *testing.T, path string, plan func(*Setup) ([]Change, error)) int {
	t.Helper()
	s, err := Open(path)
	must(t, err)
	changes, err := plan(s)
	must(t, err)
	for _, change := range changes {
		must(t, change.Apply())
	}
	return len(changes)
}

const usersSettings = `{
  "$schema": "https://example.test/s.json",
  "env": {
    "GREETING": "caf\u00e9 <&> é", "N": 1.50
  },
  "hooks": {
    "PreToolUse": [
      {"matcher": "Edit", "hooks": [{"type": "command", "command": "lint", "args": ["${CLAUDE_PROJECT_DIR}", "a b"] }] }
    ],
    "Stop": [{"hooks": [{"type": "command", "command": "a\/b", "args": []}, {"type": "prompt", "prompt": "done?"}]}]
  },
  "big": 12345678901234567890
}
`

func TestASetUpKeepsTheRestAndComesOutAgain(t *testing.T) {
	for name, text := range map[string]string{
		"as saved":           usersSettings,
		"CRLF":               strings.ReplaceAll(usersSettings, "\n", "\r\n"),
		"byte order mark":    byteOrderMark + usersSettings,
		"tabs":               strings.ReplaceAll(usersSettings, "  ", "\t"),
		"one line":           strings.ReplaceAll(usersSettings, "\n", ""),
		"no last newline":    strings.TrimSpace(usersSettings),
		"no key":             "{}\n",
		"another key":        "\n{\n    \"model\" : \"x\" \n}\n\n",
		"a key twice":        `{"env": {"A": "1"}, "env": {"B": "2"} }`,
		"a space at a comma": `{"hooks": {"Stop": [] , "SessionEnd": [{"hooks": []} , {"hooks": []} ] } , "a": 1 }`,
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			path, script := dir+"/settings.json", dir+"/hooks/cordon"
			put(t, path, text)
			edit(t, path, installation)
			got := get(t, path)
			s, err := parseSettings(path, []byte(got))
			must(t, err)
			if value, _ := s.prefix(); value != script || !slices.Equal(readPrefix(value).flags, []string{"--hide=a b"}) {
				t.Errorf("the prefix is %q in\n%s", value, got)
			}
			if slices.ContainsFunc(s.hooks(), hook.escapesPrefix) || !(&checker{files: []*settings{s}, managed: "/none"}).isGuarded() {
				t.Errorf("the hooks are wrong in\n%s", got)
			}
			if name == "CRLF" && strings.Count(got, "\n") != strings.Count(got, "\r\n") || name == "tabs" && strings.Contains(got, "\n ") {
				t.Errorf("the spacing is mixed in %q", got)
			}
			if edit(t, path, installation) != 0 {
				t.Errorf("a second set-up made\n%s", get(t, path))
			}
			edit(t, path, (*Setup).Remove)
			if got := get(t, path); got != text {
				t.Errorf("removal left %q of %q", got, text)
			}
		})
	}
}

// Claude Code writes the file anew when the user changes a setting.
func TestASetUpIsKnownInAnyOrder(t *testing.T) {
	path := t.TempDir() + "/settings.json"
	put(t, path, `{"env": {"A": "1"}, "a": 1}`)
	edit(t, path, installation)
	var byKey map[string]json.RawMessage
	must(t, json.Unmarshal([]byte(get(t, path)), &byKey))
	sorted, err := json.MarshalIndent(byKey, "", " ")
	must(t, err)
	put(t, path, strings.Replace(string(sorted), "\n },", " \n },", 1))
	if edit(t, path, installation) != 0 {
		t.Errorf("a second set-up made\n%s", get(t, path))
	}
	edit(t, path, (*Setup).Remove)
	if got := strings.Join(strings.Fields(get(t, path)), ""); got != `{"a":1,"env":{"A":"1"}}` {
		t.Errorf("removal left %s", got)
	}
}

func TestALinkAndAModeAreKept(t *testing.T) {
	dir := t.TempDir()
	path, target := dir+"/settings.json", dir+"/dotfiles/claude.json"
	put(t, target, "")
	must(t, os.Chmod(target, 0o600), os.Symlink("dotfiles/claude.json", path))
	edit(t, path, installation)
	for name, want := range map[string]os.FileMode{path: os.ModeSymlink | 0o777, target: 0o600, dir + "/hooks/cordon": 0o700} {
		if info, err := os.Lstat(name); err != nil || info.Mode() != want {
			t.Errorf("%s: %v, %v", name, info, err)
		}
	}
	if entries, _ := os.ReadDir(dir + "/dotfiles"); len(entries) != 1 || !strings.Contains(get(t, target), PrefixVariable) {
		t.Errorf("the link's folder has %v", entries)
	}
	must(t, os.Chmod(dir+"/hooks/cordon", 0o600))
	edit(t, path, installation)
	must(t, unix.Access(dir+"/hooks/cordon", unix.X_OK))
	if edit(t, path, installation) != 0 {
		t.Error("the mended script is changed again")
	}
}

func TestAnEditMeanwhileIsNotLost(t *testing.T) {
	path := t.TempDir() + "/settings.json"
	s, err := Open(path)
	must(t, err)
	changes, err := installation(s)
	must(t, err)
	put(t, path, `{"a": 1}`)
	if err := changes[1].Apply(); err == nil || get(t, path) != `{"a": 1}` {
		t.Errorf("got %v and %s", err, get(t, path))
	}
}

func TestWhatASetUpRefuses(t *testing.T) {
	for text, want := range map[string]string{
		"{\n// note\n}":                  "settings.json:2: bad JSON",
		"{\"a\": 1,\n}":                  "settings.json:2: bad JSON",
		"\xff\xfe{\x00}\x00":             "bad JSON",
		strings.Repeat("[", 1<<20):       "bad JSON",
		"[]":                             "not a JSON object",
		`{"env": null}`:                  "env is not of the form {…}",
		`{"hooks": {"PreToolUse": {}}}`:  "hooks.PreToolUse is not of the form […]",
		`{"sandbox": {"enabled": true}}`: "own sandbox",
		`{"env": {"` + PrefixVariable + `": "/x"}}`: "another shell prefix",
		"FIFO": "not a file",
		"{}":   "not a file that cordon wrote",
	} {
		dir := t.TempDir()
		put(t, dir+"/hooks/cordon", "#!/bin/sh\necho mine\n")
		if text == "FIFO" {
			must(t, unix.Mkfifo(dir+"/settings.json", 0o600))
		} else {
			put(t, dir+"/settings.json", text)
		}
		s, err := Open(dir + "/settings.json")
		if err == nil {
			_, err = installation(s)
		}
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.40q gives %v", text, err)
		}
	}
}

func TestAnOlderSetUpIsReplaced(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("HOME", "/home/me")
	put(t, dir+"/mine", "#!/bin/sh\n"+`exec cordon run -p ci --workspace "$HOME/src/app" --shell "$1"`)
	const others = `{"type": "command", "command": "true"}`
	for text, want := range map[string]string{
		`{"env": {"` + PrefixVariable + `": "cordon --shell"}}`:                                   "",
		`{"env": {"` + PrefixVariable + `": "` + dir + `/mine"}}`:                                 "-p ci --workspace /home/me/src/app",
		`{"env": {"` + PrefixVariable + `": "/Users/me/.claude/hooks/cordon"}}`:                   "",
		hooksOf("Bash", shellHook("cordon hook claude-code --read ~/a || exit 2")):                "--read /home/me/a",
		hooksOf("Bash", others+`, `+execHook("/bin/cordon", `"hook", "claude-code", "-p", "ci"`)): "-p ci",
	} {
		path := t.TempDir() + "/settings.json"
		put(t, path, text)
		s, err := Open(path)
		must(t, err)
		if flags, err := s.Flags(); err != nil || strings.Join(flags, " ") != want {
			t.Errorf("%s has the flags %q, %v", text, flags, err)
		}
		edit(t, path, installation)
		edit(t, path, (*Setup).Remove)
		if got := get(t, path); strings.Contains(got, "cordon") || strings.Contains(got, others) != strings.Contains(text, others) {
			t.Errorf("%s became %s", text, got)
		}
	}
}
