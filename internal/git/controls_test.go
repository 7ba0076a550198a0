package git

import (
	"os"
	"os/user"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func testUser(home string, env map[string]string) User {
	return User{Home: home, ConfigHome: home + "/.config", Getenv: func(name string) string { return env[name] }}
}

func cleanControls(r *Repo, u User) []string {
	paths := r.Controls(u)
	for i, path := range paths {
		paths[i] = filepath.Clean(path)
	}
	return paths
}

func TestControlsFollowIncludes(t *testing.T) {
	dir := canonical(t.TempDir())
	mustShell(t, dir, `git init -q; git config include.path ../one; git config -f one includeIf.onbranch:x.path two
		git config -f real include.path one; git config -f real core.hooksPath '~/hooks'; ln -s real two`)
	controls := cleanControls(Open(dir), testUser("/home/me", nil))
	for _, want := range []string{dir + "/.git/hooks", dir + "/one", dir + "/two", "/home/me/hooks"} {
		if !slices.Contains(controls, want) {
			t.Errorf("no %s in %q", want, controls)
		}
	}
}

func TestHooksPathAgreesWithGit(t *testing.T) {
	dir := canonical(t.TempDir())
	me, err := user.Current()
	if err != nil {
		t.Fatal(err)
	}
	mustShell(t, dir, "git init -q; mkdir h")
	for _, value := range []string{
		"h", "./h/", "a b", dir + "/h", "~", "~/h", "~" + me.Username,
		"~" + me.Username + "/h", "%(prefix)/h", "%(prefix)/" + dir,
		":(optional)h", ":(optional)~/h", ":(optional)%(prefix)/" + dir,
	} {
		hooks := mustShell(t, dir, "git config core.hooksPath '"+value+"'; git rev-parse --git-path hooks")
		want := filepath.Clean(relativeTo(dir, strings.TrimSuffix(hooks, "\n")))
		got := cleanControls(Open(dir), testUser(dir, map[string]string{"PATH": os.Getenv("PATH")}))
		if !slices.Contains(got, want) {
			t.Errorf("%s: git uses %s, which is not in %q", value, want, got)
		}
	}
}

func TestControlsOfTheEnvironment(t *testing.T) {
	dir := canonical(t.TempDir())
	mustShell(t, dir, `git config -f global core.hooksPath g; git config -f global --add core.hooksPath .git/own
		git config -f system hook.lint.command 'tools/lint src/'`)
	got := cleanControls(Future(dir), testUser(dir, map[string]string{
		"GIT_CONFIG_GLOBAL": dir + "/global", "GIT_CONFIG_SYSTEM": dir + "/system",
		"GIT_CONFIG_COUNT": "1", "GIT_CONFIG_KEY_0": "Core.HooksPath", "GIT_CONFIG_VALUE_0": "e",
	}))
	// The machine's own /etc/gitconfig may add others.
	for name, want := range map[string]bool{
		"global": true, "system": true, "g": true, "e": true, "tools/lint": true,
		"src": false, ".git/own": false, ".git/hooks": false,
	} {
		if slices.Contains(got, dir+"/"+name) != want {
			t.Errorf("%s: want %v in %q", name, want, got)
		}
	}
}

func TestProgramsOfACommand(t *testing.T) {
	for command, want := range map[string][]string{
		"true":                  nil,
		"eslint src/":           nil,
		"sh -c x":               nil,
		"./a;b":                 {"./a"},
		` "a b"/'c d'\ e f/g`:   {"a b/c d e"},
		"/bin/bash check --all": {"/bin/bash", "check"},
	} {
		if got := programs(command); !slices.Equal(got, want) {
			t.Errorf("%s: got %q", command, got)
		}
	}
}
