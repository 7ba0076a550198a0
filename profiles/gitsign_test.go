package profiles

import (
	"os"
	"strings"
	"testing"
)

func TestGitSignSelectsCommit(t *testing.T) {
	on, off := Flag{"git-sign", "true"}, Flag{"git-sign", "false"}
	for _, c := range []struct {
		flags []Flag
		signs bool
		mode  GitMode
	}{
		{nil, false, GitReadOnly},
		{[]Flag{on}, true, GitCommit},
		{[]Flag{on, off}, false, GitReadOnly},
		{[]Flag{{"git", "write"}, on}, true, GitWrite},
		{[]Flag{{"git", "read-only"}, on}, true, GitReadOnly},
	} {
		p, err := Load(Request{Flags: c.flags})
		if err != nil || p.GitSign != c.signs || p.Git != c.mode {
			t.Errorf("%s gives %+v, %v", Fix(c.flags), p, err)
		}
	}
	if got := (Fix{on, off}).String(); got != "--git-sign --git-sign=false" {
		t.Errorf("the flags are written as %s", got)
	}
}

func TestGitSignNeedsTrustInAProject(t *testing.T) {
	request := Request{Workspace: t.TempDir(), StateDir: t.TempDir()}
	write := func(value string) {
		if err := os.WriteFile(request.Workspace+"/.cordon.json", []byte(`{"filesystem": {"gitSign": `+value+`}}`), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	write("true")
	if _, err := Load(request); err == nil || !strings.Contains(err.Error(), "filesystem.gitSign") {
		t.Errorf("an untrusted file gives %v", err)
	}
	write("false")
	if _, err := Load(request); err != nil {
		t.Error(err)
	}
	request = Request{Workspace: t.TempDir(), StateDir: t.TempDir()}
	if _, err := Save(request, []Flag{{"git-sign", "true"}}); err != nil {
		t.Fatal(err)
	}
	if p, err := Load(request); err != nil || !p.GitSign || p.Git != GitCommit {
		t.Errorf("the saved flag gives %+v, %v", p, err)
	}
}
