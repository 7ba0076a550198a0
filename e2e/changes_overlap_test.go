//go:build e2e

package e2e

import (
	"fmt"
	"testing"
)

func TestUndoOfOverlappingRunsGivesTheOldestVersion(t *testing.T) {
	asEach(t, func(w *world) {
		w.host("mkdir d; echo 0 | tee a >d/f")
		first := w.picture(".", false)
		for _, c := range []struct{ outer, inner string }{
			{"echo 1 >>a", "echo 2 >>a"},
			{"echo 1 >>a", "rm a"},
			{"echo 1 >new", "echo 2 >>new"},
			{"rm a", "echo 2 >a"},
			{"chmod 600 a", "echo 2 >>a"},
			{"mv a b", "echo 2 >>b"},
			{"mv d e", "echo 2 >>e/f"},
			// Here the run that ends first is also the first to change a.
			{"echo holding; read -r _; echo 1 >>a", "echo 2 >>a"},
		} {
			_, finish := w.holding(c.outer, "--undoable")
			w.inside(c.inner, "--undoable").succeeds()
			finish().succeeds()
			w.cordon("undo", "2", "--force").succeeds()
			w.looks(".", false, first, "after undoing "+c.outer+" around "+c.inner)
		}
	})
}

func TestAnEditPastTheLastSplitIsNotLostSilently(t *testing.T) {
	asEach(t, func(w *world) {
		// The host edits a twelve times, and the command goes on from each edit.
		const work = `echo >a; for n in $(seq 12); do touch ask$n; until test -e done$n; do sleep 0.01; done; echo >>a; done
			mkdir d; touch made d/made; echo holding; read -r _; rm made d/made`
		const replace = "echo host >~/new; mv ~/new "
		editor := w.start(w.command("sh", "-c", fmt.Sprintf(
			"for n in $(seq 12); do until test -e ask$n; do sleep 0.01; done; %s a; touch done$n; done", replace)))
		_, finish := w.holding(work, "--undoable")
		editor.wait().succeeds()
		w.host(replace + "made; " + replace + "d/made")
		finish().exits(0).says("undo cannot bring those versions back: " + w.ws + "/d/made\n")
		w.cordon("undo").refuses("conflict").says(w.ws + "/made")
		w.host("cordon undo --force >&2; cat made").prints("host\n")
	})
}
