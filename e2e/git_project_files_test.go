//go:build e2e

package e2e

import (
	"path"
	"strings"
	"testing"
)

// projectFiles name programs that agents, editors, hook managers and version managers run on the host.
var projectFiles = []string{
	"opencode.json", ".opencode/plugins/x.js", ".github/hooks/x.json", ".zed/tasks.json", ".nvim.lua", "lefthook-local.yml",
	".config/lefthook.toml", ".pre-commit-config.yaml", "mise.toml",
	".config/mise/conf.d/x.toml", "mise/config.toml", ".envrc.local",
}

func TestProjectFilesOfHostToolsAreProtected(t *testing.T) {
	asEach(t, func(w *world) {
		const neighbours = ".github/workflows/ci.yml .config/nextest.toml mise/main.py .python-version"
		writeAll := "for f in " + strings.Join(projectFiles, " ") + " " + neighbours +
			"; do mkdir -p $(dirname $f); echo theirs >$f; done; true"
		for _, flags := range [][]string{nil, gitWatched, {"--undoable"}} {
			w.inside(writeAll, flags...).exits(0).says("opencode.json")
			w.host("find . -type f | sort | xargs; find . -mindepth 1 -delete").
				prints("./.config/nextest.toml ./.github/workflows/ci.yml ./.python-version ./mise/main.py\n")
		}

		var grants []string
		for _, name := range projectFiles {
			w.write(name, "mine\n")
			grants = append(grants, "--write", name)
		}
		w.inside(writeAll).succeeds()
		for _, name := range projectFiles {
			if dir := path.Dir(name); dir != "." {
				w.inside("mv " + dir + " aside").fails()
			}
		}
		contents := "cat " + strings.Join(projectFiles, " ") + " | uniq"
		w.host(contents + "; cat " + neighbours + " | uniq").prints("mine\ntheirs\n")
		w.inside(writeAll, grants...).succeeds()
		w.host(contents).prints("theirs\n")
	})
}

func TestLinkCannotLeadAGrantToANestedProtectedName(t *testing.T) {
	asEach(t, func(w *world) {
		w.mkdir(".github/hooks")
		w.mkdir(".github/workflows")
		w.inside("ln -s .github/hooks bad; ln -s .github/workflows good").succeeds()
		w.inside("touch bad/x", "--write", "bad").refuses("passes through the link")
		w.inside("touch good/x", "--write", "good").succeeds()
	})
}
