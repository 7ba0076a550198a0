//go:build e2e

package e2e

import (
	"os"
	"testing"

	"github.com/cordon/cordon/profiles"
)

// at returns the world as it is for a user who has changed to a folder.
func (w *world) at(dir string) *world {
	w.mkdir(dir)
	moved := *w
	moved.ws = w.path(dir)
	return &moved
}

func TestProjectIsReadOnlyAroundTheWorkspace(t *testing.T) {
	asEach(t, func(w *world) {
		w.seedRepo()
		w.write("~/other/.env", "KEY=other")
		w.write(".env", "KEY=untracked\n")
		src := w.at("src")
		src.inside("cat ../a; git log --format=%s; touch new").succeeds().prints("a\na\n")
		src.inside("touch ../new").fails()
		src.inside("cat ~/other/.env").fails()
		src.inside("cat ../.env").succeeds()
		src.inside("cat ../.env", "-p", "contained").fails().lacks("KEY")
		src.cordon("check", "read", "../a").exits(0).shows("project " + w.ws)
		src.inside("cat "+w.ws+"/a", "--home", "h", "-w", ".").fails()

		const commit = "echo b >../a && git commit -qam b"
		src.inside(commit, "--git", "commit", "-w", ".").fails()
		src.inside(commit, "--git", "commit").succeeds()
		src.inside("mkdir ../.vscode", "--git", "commit").fails()
		w.host("git show HEAD:a").prints("b\n")
	})
}

func TestProjectRulesHoldInEverySubfolder(t *testing.T) {
	asEach(t, func(top *world) {
		w := top.at("a[1]")
		w.write(".cordon.json", `{"filesystem": {"hide": ["secrets", "**/*.pem", "[id]"], "read": ["deploy"], "write": ["."]}}`)
		for _, name := range []string{"secrets/key", "secrets/deep/key", "x.pem", "[id]", "src/y.pem"} {
			w.write(name, "s3cret")
		}
		src := w.at("src")
		const all = "cat ../secrets/key ../x.pem '../[id]' y.pem"
		src.inside(all, "--no-project").succeeds()
		src.inside(all).fails().lacks("s3cret")
		src.inside("touch ../new").fails()
		w.at("docs").withEngine(profiles.EngineLandlock).run("ls .. && cat ../secrets/key").fails().shows("src").lacks("s3cret")
		w.at("secrets/deep").inside("cat key").refuses("out of sight").lacks("s3cret")
		w.at("deploy/deep").inside("touch new").fails()
		w.at("deploy/deep").inside("touch new", "--write", ".").succeeds()

		for _, marker := range []string{"echo {} >src/.cordon.json", "rm src/.cordon.json; git init -q src"} {
			w.inside(marker).succeeds()
			src.inside("cat y.pem").fails().lacks("s3cret")
		}
	})
}

func TestTrustedProjectGrantsFromASubfolder(t *testing.T) {
	asEach(t, func(w *world) {
		w.write(".cordon.json", `{"filesystem": {"write": ["build"]}}`)
		w.write("~/other/file", "other")
		src := w.at("src")
		src.inside("true").refuses("is not trusted")
		src.cordon("profile", "trust").succeeds().shows(w.ws + "/.cordon.json")
		src.inside("true").succeeds()
		w.inside("mkdir build").succeeds()
		src.inside("touch ../build/out").succeeds()
		w.host("rm -r build; ln -s ~/other build")
		src.inside("cat ~/other/file").refuses("could have made")
		src.inside("true", "--no-project", "--report", "../build/file").refuses("could have made")
		w.host("cat ~/other/file").prints("other")
	})
}

func TestNoSharedFolderIsAProject(t *testing.T) {
	t.Parallel()
	w := newWorld(t, userID)
	shared := w.dir + "/shared"
	w.write(shared+"/file", "shown\n")
	w.write(shared+"/.cordon.json", "{}")
	mine := w.at(shared + "/mine")
	mine.inside("cat ../file").succeeds().prints("shown\n")
	w.must(os.Chmod(shared, 0o777), os.Chown(shared+"/.cordon.json", otherID, otherID))
	mine.inside("cat ../file").fails()
	w.must(os.Chmod(shared, 0o777|os.ModeSticky), os.Chown(shared+"/.cordon.json", userID, userID))
	mine.inside("cat ../file").fails()
}

func TestProjectGitSeesWhatItNeedsOutside(t *testing.T) {
	asEach(t, func(w *world) {
		w.seedRepo()
		w.write("untracked", "s3cret")
		w.host("git worktree add -q ~/linked; git clone -qs . ~/shared; git clone -qs ~/shared ~/twice; git clone -q . ~/super; " +
			"cd ~/super; git -c protocol.file.allow=always submodule add -q ~/ws lib")
		for _, dir := range []string{"~/linked", "~/linked/src", "~/twice/src", "~/super/lib/src"} {
			w.at(dir).inside("git status -s && git show HEAD:a && ! cat ~/ws/untracked").exits(0).prints("a\n").lacks("cordon:")
		}
	})
}

func TestPlantedGitPointersShowNothing(t *testing.T) {
	asEach(t, func(w *world) {
		w.at("~/other").seedRepo()
		// Nothing cleans up after a run with these flags.
		w.inside(`git init -q borrows; echo ~/other/.git/objects >borrows/.git/objects/info/alternates
			mkdir points; echo "gitdir: $HOME/other/.git" >points/.git
			git init -q common; echo ~/other/.git >common/.git/commondir`, "--git", "write", "--writes", "watched").succeeds()
		const look = "ls ~/other/.git/objects/??"
		for _, dir := range []string{"borrows", "points", "common"} {
			w.at(dir).inside(look).fails().says("git cannot see " + w.home + "/other/.git")
		}
		w.at("borrows").inside(look, "--read", "~/other/.git/objects").succeeds()

		// No run is on record as having written this one.
		w.host("git init -q ~/outer; git clone -qs ~/other ~/outer/inner")
		w.at("~/outer/inner").inside(look).fails()

		// The workspace poses as the git directory of a linked worktree.
		w.write("~/code/file", "s3cret")
		w.at("~/code/worktrees/x").host(`mkdir sub; echo ../.. >commondir; echo "$PWD/sub/.git" >gitdir; echo "gitdir: .." >sub/.git`)
		w.at("~/code/worktrees/x/sub").inside("cat ~/code/file").fails()
	})
}

func TestHomeIsAWorkspaceOnlyByName(t *testing.T) {
	asEach(t, func(w *world) {
		w.host("git init -q ~; echo s3cret >~/notes")
		home := w.at("~")
		for _, dir := range []string{"~", w.dir, "/"} {
			w.at(dir).inside("touch ~/x").refuses("only if you name it").says("--workspace " + w.path(dir))
		}
		home.inside("cat notes", "-p", "read-only").refuses("only if you name it")
		home.inside("touch x", "--session", "s").refuses("only if you name it")
		home.cordon("check", "read", "notes").refuses("only if you name it")
		home.cordon("mcp").refuses("only if you name it")
		w.inside("cat ~/notes", "--git", "commit").fails().lacks("s3cret")
		home.inside("true", "--home", "h").succeeds()
		home.inside("true", "--yolo").succeeds()
		if w.exists("~/x") {
			w.t.Fatal("a refused run made ~/x")
		}
		home.inside("touch x", "-w", ".").succeeds()

		w.env = append(w.env, "CLAUDE_PROJECT_DIR="+w.home)
		w.host(`echo '{"hook_event_name": "PreToolUse", "tool_name": "Bash", "cwd": "'$PWD'", "tool_input": {"command": "ls"}}' |
			cordon hook claude-code`).shows("cordon run").lacks("--workspace")
	})
}

func TestGitFindsTheRepositoryPastAFolderWithAHiddenFile(t *testing.T) {
	asEach(t, func(w *world) {
		w.seedRepo()
		w.write("src/b", "")
		const log = "git log --format=%s"
		w.write(".env", "KEY=hunter2\n")
		w.inside("cd src; "+log, "-p", "read-only", "--hide", ".env").succeeds().prints("a\n")
		w.host("git remote add origin https://me:hunter2@a.test/r; cd src; cordon -c '" + log + "'").prints("a\n")
	})
}
