//go:build e2e

package e2e

import (
	"fmt"
	"os"
	"slices"
	"syscall"
	"testing"
)

// isWitness tells the process that records what a killed sandbox has left.
func isWitness(pid int) bool {
	name, _ := os.ReadFile(fmt.Sprintf("/proc/%d/comm", pid)) // it may have ended
	return string(name) == "sandbox-witness\n"
}

// killAndAwaitDeath is killAfter that returns once the sandbox is dead. It kills the supervisor, and the descendants
// that also picks.
func (w *world) killAndAwaitDeath(script string, also func(pid int) bool, flags ...string) {
	w.t.Helper()
	r := w.startPaused("pause start; "+script+"; pause done", withWatcher(flags...)...)
	r.freeze()
	r.resume("done")
	var tree []int
	w.eventually(func() bool {
		tree = descendantsOf(r.Process.Pid)
		return slices.ContainsFunc(tree, isWitness)
	}, func() string { return "no witness" })
	for _, pid := range tree {
		if also != nil && also(pid) {
			_ = syscall.Kill(pid, syscall.SIGKILL) // it may have gone with init
		}
	}
	r.kill()
	w.awaitEndOf(tree)
}

const ownRepository = `git init -q; git config alias.st '!git status'; echo true >.git/hooks/pre-push; git commit -q --allow-empty -m own; `

func TestQuarantineAfterAKillSparesWhatCameLater(t *testing.T) {
	onEachDisk(t, func(w *world) {
		for name, c := range map[string]struct {
			also  func(int) bool
			flags []string
		}{
			"supervisor": {},
			"by name":    {also: func(pid int) bool { return !isWitness(pid) }},
			"runc":       {flags: []string{"--engine", "runc"}},
		} {
			w.ws = w.home + "/" + name
			w.write("older", "own\n")
			w.killAndAwaitDeath("echo planted >.bashrc", c.also, c.flags...)
			w.host(ownRepository + "echo own >.envrc; mv older .mcp.json")
			unchanged := w.snapshotHost("'" + name + "'/.[gem]*")
			w.insideWatched("true", "-w", w.home+"/ws").exits(0).says(".bashrc to quarantine").lacks("may be your own")
			unchanged()
			w.host("ls -A").prints(".envrc\n.git\n.mcp.json\n")
			w.noRunIsLeft()
		}
	})
}

func TestQuarantineAfterAKillIsNotFooledByTimes(t *testing.T) {
	asEach(t, func(w *world) {
		w.tripwire()
		w.killAndAwaitDeath(`git init -q; git config core.fsmonitor ~/trip; cp ~/trip .git/hooks/pre-commit
			mkdir .vscode; echo x | tee .envrc .bashrc .mcp.json .vscode/tasks.json >/dev/null
			touch -d '+1 year' .envrc .git .git/config .git/hooks/pre-commit; touch -d 2001-01-01 .bashrc`, nil)
		// A file's time can lag the clock by a tick.
		w.host(`sleep 0.05; chmod -R g+w .; touch .envrc .vscode/own; git config user.name Own
			echo true >.git/hooks/pre-push; rm .mcp.json; echo own >.mcp.json`)
		w.insideWatched("true").exits(0).says("to quarantine")
		w.host("ls -A; ls .git/hooks | grep -v sample; git config user.name").prints(".git\n.mcp.json\npre-push\nOwn\n")
		if w.trips(hostCommits) {
			w.t.Fatal("the host's git ran the command's program")
		}
	})
}

func TestQuarantineAfterAKillCatchesACommandThatPlantsToTheLast(t *testing.T) {
	asEach(t, func(w *world) {
		w.killAndAwaitDeath("touch .envrc; (while :; do echo x >new; mv new .envrc; done) & :", nil)
		w.insideWatched("test ! -e .envrc").exits(0).says(".envrc to quarantine")
	})
}

func TestQuarantineAfterAKillWithNoWitnessTakesAll(t *testing.T) {
	asEach(t, func(w *world) {
		w.killAndAwaitDeath("touch .envrc", isWitness)
		w.insideWatched("test ! -e .envrc").exits(0).says(".envrc to quarantine").says("may be your own")
	})
}

func TestQuarantineAfterASessionsCrashSparesWhatCameLater(t *testing.T) {
	asEach(t, func(w *world) {
		s := w.namedSession("s")
		s.detach("echo up; sleep 999", withWatcher()...)
		supervisor := s.info().Pid
		tree := descendantsOf(supervisor)
		w.must(syscall.Kill(supervisor, syscall.SIGKILL))
		w.awaitEndOf(tree)
		w.host(ownRepository + "echo own >.envrc")
		unchanged := w.snapshotHost("ws")
		w.insideWatched("true").succeeds()
		unchanged()
	})
}
