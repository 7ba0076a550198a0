package git

import (
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"
)

var configPieces = []string{
	"[core]", "[A.b]", `[a "S\"\\\x"]`, `[a.b "c"]`, "\n", "\n", "\r\n",
	" ", "\t", "key", "K-2", " = ", "=", "v", "v w", `"`, `" ; "`,
	"\\\n", `\n`, `\t`, `\\`, `\q`, "#", ";", "é", "\nk = ", "\nk = ", "\nk=",
}

func TestConfigAgreesWithGit(t *testing.T) {
	dir, random, accepted := t.TempDir(), rand.New(rand.NewPCG(1, 2)), 0
	// Newer gits keep a tab within a value, and older ones make it a space.
	spaces := strings.NewReplacer("\t", " ", "\r", " ")
	for range 400 {
		text := "[s]k="
		for range random.IntN(12) {
			text += configPieces[random.IntN(len(configPieces))]
		}
		if err := os.WriteFile(dir+"/c", []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		listed, err := shell(dir, "exec git config -f c -lz")
		if err != nil {
			continue
		}
		accepted++
		var want, got []string
		for entry := range strings.SplitSeq(strings.TrimSuffix(listed, "\x00"), "\x00") {
			if !strings.Contains(entry, "\n") {
				entry += "\ntrue"
			}
			want = append(want, spaces.Replace(entry))
		}
		settings, err := parseConfig([]byte(text))
		for _, s := range settings {
			got = append(got, spaces.Replace(strings.TrimSuffix(s.section+"."+s.subsection, ".")+"."+s.key+"\n"+s.value))
		}
		if err != nil || !slices.Equal(got, want) {
			t.Errorf("%q: got %q, %v; git has %q", text, got, err, want)
		}
	}
	if accepted < 100 {
		t.Errorf("git accepted only %d files", accepted)
	}
}

func TestSettingsAreCheckedByValue(t *testing.T) {
	for _, c := range []struct{ header, key, kept, dropped string }{
		{"extensions", "refStorage", "files|reftable", "files://../x|reftable:///x|other|"},
		{"extensions", "objectFormat", "sha1|sha256", "sha3|SHA256"},
		{"extensions", "partialClone", "origin", "ext::sh|helper://x"},
		{"core", "repositoryFormatVersion", "0|1", "2|-1"},
		{"core", "sharedRepository", "group|1|0640", "0666|0777"},
		{"core", "splitIndex", "true|No|0", "./program"},
		{"core", "fsmonitor", "", "true|./program"},
		{`core "x"`, "bare", "", "true"},
		{"user", "name", "Zoë O'Neil", "a\x1b[2J"},
		{"pull", "rebase", "true|merges", "preserve"},
		{
			`remote "o"`, "url", "https://h.test/r|ssh://git@h.test:22/r|git@h.test:r|[::1]:r|../r|/a b|file:///r",
			"ext::sh|hg::x|helper://x|HTTPS://x|-oProxyCommand=x|ssh://-oProxyCommand=x/r|https://h.test/\\nx",
		},
		{`remote "o"`, "fetch", "+refs/heads/*:refs/remotes/o/*|^refs/heads/x|main", "--upload-pack=x|a:../../x|a:/x"},
		{`remote "o"`, "tagOpt", "--no-tags", "--upload-pack=x"},
		{`remote "o"`, "partialCloneFilter", "blob:none|blob:limit=1m|combine:tree:1+blob:none", "sparse:path=/x"},
		{`remote "helper::x"`, "promisor", "", "true"},
		{`branch "a/b"`, "remote", "origin|.", "helper://x|--upload-pack=x"},
		{`branch "a/b"`, "merge", "refs/heads/a/b", "--upload-pack=x"},
		{`submodule "../x"`, "url", "", "../r"},
	} {
		for want, values := range map[bool]string{true: c.kept, false: c.dropped} {
			if values == "" {
				continue
			}
			for value := range strings.SplitSeq(values, "|") {
				text := "[" + c.header + "]\n" + c.key + " = " + value
				if settings, err := parseConfig([]byte(text)); err != nil || settings[0].inert() != want {
					t.Errorf("%q: want kept = %v; error %v", text, want, err)
				}
			}
		}
	}
}

func TestSettingsThatGitWritesAreKept(t *testing.T) {
	text := mustShell(t, t.TempDir(), `export GIT_AUTHOR_NAME=n GIT_COMMITTER_NAME=n EMAIL=e@example.test
		git init -q o; git -C o commit -q --allow-empty -m a; git -C o config uploadpack.allowFilter true
		git clone -q --filter=blob:none --no-tags "file://$PWD/o" partial; git clone -q --mirror o mirror
		git init -q --object-format=sha256 sha; git clone -q o c; cd c; git switch -qc topic origin/HEAD
		git sparse-checkout set --sparse-index x; git remote add --mirror=push second git@example.test:r.git
		cat .git/config .git/config.worktree ../partial/.git/config ../mirror/config ../sha/.git/config`)
	settings, err := parseConfig([]byte(text))
	if err != nil || len(settings) < 30 {
		t.Fatalf("%d settings, %v", len(settings), err)
	}
	for _, s := range settings {
		if !s.inert() {
			t.Errorf("dropped %q", s)
		}
	}
}

// What is kept of a config must read back as just that.
func FuzzConfig(f *testing.F) {
	for _, piece := range configPieces {
		f.Add("[remote \"o\"]\nurl = a" + piece + "b\n" + piece)
	}
	f.Fuzz(func(t *testing.T, text string) {
		settings, _ := parseConfig([]byte(text))
		kept := slices.DeleteFunc(settings, func(s setting) bool { return !s.inert() })
		if again, err := parseConfig(formatConfig(kept)); err != nil || !slices.Equal(again, kept) {
			t.Errorf("kept %q, read back %q, %v", kept, again, err)
		}
	})
}
