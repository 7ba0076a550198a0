//go:build e2e

package e2e

import (
	"strings"
	"testing"
)

func TestStagedChangesAreTheProjects(t *testing.T) {
	asEach(t, func(w *world) {
		w.write(".cordon.json", "{}")
		src := w.at("src")
		src.inside("echo 1 >low", "--stage").succeeds()
		w.inside("cat src/low >top", "--stage").succeeds()
		src.inside("cat ../top >>low; ! touch ../other", "--stage").exits(0)
		src.cordon("diff").succeeds().shows("+++ b/top").shows("+++ b/src/low")
		src.cordon("apply", "../top").succeeds().prints("applied 1 change\n")
		w.cordon("apply").succeeds().prints("applied 1 change\n")
		w.host("cat top src/low").prints("1\n1\n1\n")

		src.inside("touch made", "--undoable").succeeds()
		w.cordon("history").succeeds().shows("touch made")
		src.cordon("undo", "2").succeeds()
		w.cordon("undo").succeeds()
		w.host("find . -type f").prints("./.cordon.json\n")
		src.cordon("redo").succeeds()
		w.host("cat top").prints("1\n")
	})
}

func TestASessionInASubfolderLetsGoOfTheProjectsStage(t *testing.T) {
	t.Parallel()
	w := newWorld(t, userID)
	w.write(".cordon.json", "{}")
	t.Cleanup(func() { w.cordon("session", "stop", "s") })
	src := w.at("src")
	src.inside("touch new", "--stage", "--session", "s").succeeds()
	job := strings.TrimSpace(src.inside("sleep 1000", "--session", "s", "--detach").exits(0).stdout)
	w.cordon("diff", "--stat").exits(0).shows("src/new")
	w.cordon("apply").refuses("cordon job stop " + job)
	w.cordon("job", "stop", job).exits(0)
	w.cordon("apply").succeeds().prints("applied 1 change\n")
}

// While src is in no project, its stores have its own key, as the first release gave to every workspace.
func TestWhatASubfolderStoredOnItsOwnStaysInReach(t *testing.T) {
	t.Parallel()
	w := newWorld(t, userID)
	src := w.at("src")
	src.inside("touch old", "--undoable").succeeds()
	src.inside("echo staged >staged", "--stage").succeeds()
	src.host("echo value-of-src | cordon secret set -w . OWN")
	w.write(".cordon.json", "{}")
	w.host("echo value-of-top | cordon secret set -w . TOP")

	const both = `[ "$OWN $TOP" = "value-of-src value-of-top" ]`
	src.at("deep").inside(both, "--secret", "OWN", "--secret", "TOP").succeeds()
	w.inside("true", "--secret", "OWN").refuses("there is no secret OWN")
	w.at("~/other").inside("true", "--secret", "TOP").refuses("there is no secret TOP")

	src.inside("cp staged copy", "--stage").succeeds()
	src.cordon("apply").succeeds().prints("applied 2 changes\n")
	src.inside("touch new", "--undoable").succeeds()
	history := src.cordon("history").succeeds()
	lines := strings.Split(history.stdout, "\n")
	history.check(len(lines) == 4 && strings.Contains(lines[0], "touch new") && strings.Contains(lines[2], "touch old"), "three turns")
	src.cordon("undo", "3").refuses("cordon undo 1, and then the rest")
	src.cordon("undo").succeeds()
	src.cordon("undo", "2").succeeds()
	src.host("ls").prints("deep\n")
	src.cordon("redo").succeeds()
	src.host("ls").prints("copy\ndeep\nold\nstaged\n")
}

func TestATurnThatMakesAProjectCanBeUndoneThere(t *testing.T) {
	t.Parallel()
	w := newWorld(t, userID)
	w.write(".cordon.json", "{}")
	w.inside("touch top", "--undoable").succeeds()
	w.host("git init -q yours")
	w.at("yours").cordon("undo").refuses("history has 0 turns")
	made := w.at("made")
	made.inside("git init -q", "--undoable").succeeds()
	made.cordon("undo").succeeds()
	w.host("ls -A made; ls top").prints("top\n")
}
