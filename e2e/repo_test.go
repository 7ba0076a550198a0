//go:build e2e

package e2e

import (
	"io"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

var gitCommit = []string{"--git", "commit"}

// newestGit holds the git that scripts/install-git installs, and no other program.
const newestGit = "/usr/local/share/cordon-dev/git/path"

// withEachGit is asEach, and one more run as an ordinary user with the newest git, inside and outside.
func withEachGit(t *testing.T, test func(w *world)) {
	t.Helper()
	asEach(t, test)
	t.Run("newest git", func(t *testing.T) {
		t.Parallel()
		test(newestGitWorld(t))
	})
}

func newestGitWorld(t *testing.T) *world {
	t.Helper()
	w := newWorld(t, userID)
	if !w.exists(newestGit + "/git") {
		t.Fatal("the newest git is missing: run scripts/install-git")
	}
	for i, variable := range w.env {
		if path, ok := strings.CutPrefix(variable, "PATH="); ok {
			w.env[i] = "PATH=" + newestGit + ":" + path
		}
	}
	return w
}

// seedRepo makes the workspace a repository with one commit, of the file a.
func (w *world) seedRepo() {
	w.t.Helper()
	w.host("git init -q; echo a >a; git add a; git commit -qm a")
}

// committing runs a script, which stops at its first failure, under --git commit.
func (w *world) committing(script string) outcome {
	w.t.Helper()
	return w.inside("set -e; "+script, gitCommit...)
}

// repoIsSound requires a whole repository with no lock left, and no trace of a run.
func (w *world) repoIsSound() {
	w.t.Helper()
	w.host(`git -c advice.sparseIndexExpanded=false fsck --strict --no-dangling 2>&1; find "$(git rev-parse --git-common-dir)" -name '*.lock' -o -name '*.new'`).prints("")
	w.noRunIsLeft()
}

func (w *world) noRunIsLeft() {
	w.t.Helper()
	w.host("test ! -e ~/.local/state/cordon/runs || ls -A ~/.local/state/cordon/runs").prints("")
}

// quarantined returns the paths in quarantine whose names match.
func (w *world) quarantined(pattern string) []string {
	paths, err := filepath.Glob(w.home + "/.local/state/cordon/quarantine-*/" + pattern)
	w.must(err)
	return paths
}

// stateOnOtherDisk puts the state folder on a file system of its own.
func (w *world) stateOnOtherDisk() {
	dir := w.path("~/.local/state")
	w.mkdir(dir)
	w.must(syscall.Mount("tmpfs", dir, "tmpfs", 0, "mode=700"), os.Chown(dir, w.uid, w.uid))
	w.t.Cleanup(func() { w.must(syscall.Unmount(dir, syscall.MNT_DETACH)) })
}

// tripwire makes a program that only leaves a marker, and only outside a sandbox.
func (w *world) tripwire() {
	w.write("~/trip", "#!/bin/sh\n{ echo >"+w.home+"/tripped; } 2>/dev/null\nexit 0\n")
	w.must(os.Chmod(w.path("~/trip"), 0o755))
	w.letSee("~/trip")
}

// trips reports whether a script on the host runs the tripwire.
func (w *world) trips(script string) bool {
	w.exec("sh", "-c", script)
	return os.Remove(w.path("~/tripped")) == nil
}

// pausedRun is a sandbox whose script calls "pause NAME" to wait for the test.
type pausedRun struct {
	*process
	input io.WriteCloser
}

// startPaused returns at the script's first pause.
func (w *world) startPaused(script string, flags ...string) pausedRun {
	w.t.Helper()
	cmd := w.sandbox(`set -e; trap 'echo "<ended>"' EXIT; pause() { echo "<$1>"; read -r _; }; `+script, flags...)
	input, err := cmd.StdinPipe()
	w.must(err)
	r := pausedRun{w.start(cmd), input}
	r.reach("")
	return r
}

func (r pausedRun) reach(name string) {
	r.w.t.Helper()
	r.w.eventually(func() bool {
		out := r.stdout.String()
		return strings.Contains(out, "<"+name) || strings.Contains(out, "<ended>") ||
			strings.Contains(r.stderr.String(), "cordon: fix")
	}, r.stderr.String)
	if out := r.stdout.String(); !strings.Contains(out, "<"+name) || strings.Contains(out, "<ended>") {
		_ = r.Process.Signal(syscall.SIGCONT) // it may be frozen
		r.wait().check(false, "a pause at "+name)
	}
}

// resume lets the script go on to the pause of that name.
func (r pausedRun) resume(name string) {
	r.w.t.Helper()
	_, err := io.WriteString(r.input, "\n")
	r.w.must(err)
	r.reach(name)
}

func (r pausedRun) finish() outcome {
	_, _ = io.WriteString(r.input, "\n") // the run may have been ended
	return r.wait()
}

// freeze stops the supervisor, so that it sees nothing of what the command does next.
func (r pausedRun) freeze() {
	r.w.t.Helper()
	var status syscall.WaitStatus
	r.w.must(r.Process.Signal(syscall.SIGSTOP))
	_, err := syscall.Wait4(r.Process.Pid, &status, syscall.WUNTRACED, nil)
	r.w.must(err)
}

func (r pausedRun) kill() {
	r.w.t.Helper()
	r.w.must(r.Process.Kill())
	r.wait()
}

// killAfter runs a script unguarded, and kills cordon before it can clean up.
func (w *world) killAfter(script string, flags ...string) {
	w.t.Helper()
	r := w.startPaused("pause start; "+script+"; pause done", flags...)
	r.freeze()
	r.resume("done")
	r.kill()
}
