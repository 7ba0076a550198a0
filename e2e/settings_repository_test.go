//go:build e2e

package e2e

import (
	"fmt"
	"os"
	"strings"
	"testing"
)

// searchRepository prints what a command can learn of the repository's settings, and fails if git does.
const searchRepository = "git status --short && git config -l && { grep -rs hunter2 .git; true; }"

func (w *world) initWithSecrets() {
	w.host(`git init -q; git commit -qm one --allow-empty; echo '# mine' >>.git/config
		git remote add origin https://me:hunter2@git.test/a.git
		git config http.https://git.test/.extraheader 'AUTHORIZATION: basic hunter2'`)
}

func TestRepositorySecretsAreNotShown(t *testing.T) {
	asEach(t, func(w *world) {
		w.writeOldView()
		w.initWithSecrets()
		w.host(`git init -q ~/lib; git -C ~/lib commit -qm one --allow-empty
			git -c protocol.file.allow=always submodule -q add ~/lib deps/lib; git commit -qm two
			git -C deps/lib config http.extraheader 'Job-Token: hunter2'
			git config extensions.worktreeConfig true; git worktree add -q ~/tree
			git -C ~/tree config --worktree github.token hunter2
			git config -f ~/login http.extraheader 'Job-Token: hunter2'; git config include.path ~/login`)
		for _, flags := range []string{
			"", "-p read-only", "-p ~/old.json", "--git commit", "--writes watched", "--git commit --writes watched", "--git commit --stage",
		} {
			w.inside(searchRepository+" && git -C deps/lib config -l", strings.Fields(flags)...).
				succeeds().lacks("hunter2").shows("remote.origin.url=https://git.test/a.git\n")
		}
		for _, mode := range []string{"read-only", "commit"} {
			w.inside("cd ~/tree; git status --short && git config -l", "-w", w.path("~/tree"), "--git", mode).
				succeeds().lacks("hunter2").shows("git.test/a.git")
		}
		w.inside("git config a.b; git config user.name Me && git remote get-url origin", "--git", "commit", "--expose", ".git/config").
			succeeds().shows("hunter2")
	})
}

func TestTooManyFoldersToSearchForSecretsStopTheRun(t *testing.T) {
	t.Parallel()
	w := newWorld(t, userID)
	w.host("git init -q; mkdir .git/worktrees")
	for i := range 20_001 {
		w.must(os.Mkdir(fmt.Sprint(w.ws, "/.git/worktrees/", i), 0o755))
	}
	w.inside("true").refuses("too many to search for secrets")
	w.host("mv .git/worktrees ~")
	w.inside("true").succeeds()
}

func TestRepositorySecretsSurviveTheCommandsEdits(t *testing.T) {
	asEach(t, func(w *world) {
		w.initWithSecrets()
		before := w.read(".git/config")
		w.inside(`git config user.name Me && git remote add own https://me:mine@git.test/b && git remote get-url own &&
			git remote rename origin first && git remote remove own && git commit -qm two --allow-empty && `+searchRepository,
			"--git", "commit", "--undoable").
			exits(0).lacks("hunter2").shows("me:mine@").shows("user.name=Me").shows("remote.first.url=https://git.test/a.git")
		want := strings.NewReplacer(`"origin"`, `"first"`, "/origin/", "/first/").Replace(before) + "[user]\n\tname = Me\n"
		if got := w.read(".git/config"); got != want || w.exists(".git/config.lock") {
			w.t.Fatalf("the config is\n%s", got)
		}
		w.cordon("undo").exits(0)
		for _, edit := range []string{"git remote set-url origin https://other.test/", "git remote remove origin"} {
			w.inside(edit, "--git", "commit").fails().says("--expose")
		}
		w.inside("git config core.pager evil", "--git", "commit").fails().says("not known to be harmless")
		if got := w.read(".git/config"); got != before {
			w.t.Fatalf("the config is\n%s", got)
		}
	})
}

func TestRepositorySecretsWhileOthersEditTheConfig(t *testing.T) {
	asEach(t, func(w *world) {
		w.initWithSecrets()
		const wait = "echo ready; until test -e go; do sleep 0.01; done; rm go; "
		p := w.start(w.sandbox(wait + searchRepository))
		p.await("ready")
		w.host("git config a.b c; touch go")
		p.wait().succeeds().lacks("hunter2")

		p = w.start(w.sandbox(wait+"git config user.name Me && "+searchRepository, "--git", "commit"))
		p.await("ready")
		w.inside("git config user.email other@run.test; touch go", "--git", "commit").succeeds()
		p.wait().succeeds().lacks("hunter2")
		w.host("git config -l --local").shows("other@run.test").shows("user.name=Me").shows("me:hunter2@")

		// The git directory is the real one here, so the host's rename lifts the mount.
		p = w.start(w.sandbox(wait, "--git", "commit"))
		p.await("ready")
		w.host("git config a.b d")
		p.wait().refuses("ended the run")
	})
}
