package profiles

import (
	"os"
	"testing"
)

// fromBelow returns the request of a run that starts in a subfolder of ws, which is a working tree.
func (w world) fromBelow(dir, profile string, flags ...Flag) Request {
	r := w.request(profile, flags...)
	r.Project, r.WorkingTree, r.Workspace, r.Attached = r.Workspace, r.Workspace, w.path("ws/"+dir), false
	return r
}

func (w world) loadRequest(r Request) *Profile {
	w.t.Helper()
	p, err := Load(r)
	w.must(err)
	return p
}

func TestRulesOfARunBelowTheProjectsTop(t *testing.T) {
	commit := Flag{"git", "commit"}
	for _, c := range []struct {
		name, profile string
		files         files
		flags         []Flag
		want          string
	}{
		{
			"paths start at the project", "",
			files{projectPath: `{"filesystem": {"read": ["docs"], "hide": ["secrets", "**/*.pem", "~/x", "/y"]}}`},
			nil, "write:. protect:ws/docs hide:ws/secrets hide:ws/**/*.pem hide:~/x hide:/y",
		},
		{
			"a write of . stays the workspace", "",
			files{projectPath: `{"extends": "workspace-write", "filesystem": {"write": ["./"]}}`},
			nil, "write:.",
		},
		{"a read of . is the project", "", files{projectPath: `{"filesystem": {"read": ["."]}}`}, nil, "write:. protect:ws"},
		{
			"a profile's rules cover the project, and a flag's do not", "contained",
			files{settingsPath: `{"filesystem": {"hide": ["keys"]}}`},
			[]Flag{{"hide", "mine"}},
			"write:. hideUntracked:**/.env hideUntracked:ws/**/.env hideUntracked:**/.env.* hideUntracked:ws/**/.env.* " +
				"hide:keys hide:ws/keys hide:mine net=open",
		},
		{"commit takes the working tree", "", nil, []Flag{commit, {"hide", "mine"}}, "write:ws hide:mine git=commit"},
		{"and read-only stays so", "read-only", nil, []Flag{commit}, "read:ws caches=false git=commit"},
	} {
		t.Run(c.name, func(t *testing.T) {
			w := newWorld(t, c.files)
			w.is(w.loadRequest(w.fromBelow("src", c.profile, c.flags...)), c.want)
		})
	}
}

func TestANamedWorkspaceIsNotWidenedForACommit(t *testing.T) {
	w := newWorld(t, nil)
	r := w.fromBelow("src", "", Flag{"git", "commit"})
	r.Attached = true
	w.is(w.loadRequest(r), "write:. git=commit")
}

func TestTrustHoldsInEverySubfolder(t *testing.T) {
	w := newWorld(t, files{projectPath: `{"filesystem": {"write": ["build"]}}`})
	w.refuses(w.fromBelow("src", ""), "ws/.cordon.json is not trusted")
	_, err := Trust(w.fromBelow("docs", ""))
	w.must(err)
	w.is(w.loadRequest(w.fromBelow("src", "")), "write:. write:ws/build")
	w.is(w.load(""), "write:. write:build")
}

func TestAnEnclosingFileOnlyRestricts(t *testing.T) {
	const outer = `{"filesystem": {"hide": ["sub/key"], "write": ["/"]}}`
	for name, inner := range map[string]string{"none": "", "empty": `{}`, "its own": `{"filesystem": {"protect": ["a"]}}`} {
		for _, profile := range []string{"", "workspace-write"} {
			w := newWorld(t, files{projectPath: outer})
			if inner != "" {
				w.write(files{"ws/sub/.cordon.json": inner})
			}
			want := "write:. hide:ws/sub/key"
			if name == "its own" {
				want += " protect:a"
			}
			w.is(w.loadRequest(w.nested(profile)), want)
		}
	}
}

func TestALinkToTheEnclosingFileDoesNotMoveItsPaths(t *testing.T) {
	w := newWorld(t, files{projectPath: `{"filesystem": {"hide": ["sub/key"]}}`})
	w.must(os.Symlink("../.cordon.json", w.path("ws/sub/.cordon.json")))
	w.is(w.loadRequest(w.nested("")), "write:. hide:ws/sub/key hide:sub/key")
}

// nested returns the request of a run in ws/sub, which is a project of its own.
func (w world) nested(profile string) Request {
	r := w.request(profile)
	r.Workspace, r.Enclosing = w.path("ws/sub"), []string{w.path("ws")}
	return r
}
