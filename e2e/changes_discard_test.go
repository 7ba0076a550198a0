//go:build e2e

package e2e

import (
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"
	"testing"
)

// A folder that was removed and made again hides all of the host's, until a discard in it shows the host's again.
func TestDiscardKeepsAConflictingSibling(t *testing.T) {
	const remake = "rm -r d; mkdir -p d/sub d/new; for f in d/x d/y d/sub/x d/sub/y d/new/x; do echo staged >$f; done"
	for name, c := range map[string]struct{ work, then, path string }{
		"applied and undone":  {remake, "cordon apply d/x; cordon undo", "d/x"},
		"in a subfolder":      {remake, "cordon apply d/sub/x; cordon undo", "d/sub/x"},
		"in a new subfolder":  {remake, "cordon apply d/new/x; cordon undo", "d/new/x"},
		"applied and edited":  {remake, "cordon apply d/x; echo host >d/x", "d/x"},
		"applied and removed": {remake, "cordon apply d/x; rm d/x", "d/x"},
		"moved away and back": {"mv d e; mv e d; echo staged | tee d/y d/sub/y", "echo host >d/x", "d/x"},
		"a removal":           {remake + "; touch d/z", "echo host >d/z; cordon --stage rm d/z", "d/z"},
	} {
		t.Run(name, func(t *testing.T) {
			asEach(t, func(w *world) {
				w.host("mkdir -p d/sub; for f in d/x d/y d/sub/x d/sub/y; do echo old >$f; done")
				w.inside(c.work, "--stage").succeeds()
				w.host(c.then).succeeds()
				patch := w.cordon("diff", c.path).succeeds().shows("@@").stdout
				w.cordon("discard", "d/y", "d/sub/y").succeeds()
				w.cordon("diff", c.path).succeeds().prints(patch)
				w.cordon("apply", c.path).refuses("conflict")
				w.cordon("apply", "--force", c.path).succeeds()
				w.cordon("diff", "--json").succeeds().lacks(`"` + c.path + `"`).lacks(`"d/y"`)
			})
		})
	}
}

func TestRedoEndsAConflictThatDiscardKept(t *testing.T) {
	asEach(t, func(w *world) {
		w.host("mkdir d; echo old | tee d/x d/y")
		w.inside("rm -r d; mkdir d; echo staged | tee d/x d/y", "--stage").succeeds()
		w.host("cordon apply d/x; cordon undo; cordon discard d/y; cordon redo").succeeds()
		w.cordon("diff").succeeds().prints("")
		w.host("echo later >d/x")
		w.inside("cat d/x d/y", "--stage").succeeds().prints("later\nold\n")
	})
}

type stagedChange struct {
	Path, Kind string
	Conflict   bool
}

func (w *world) stagedChanges() []stagedChange {
	w.t.Helper()
	var list struct{ Changes []stagedChange }
	w.must(json.Unmarshal([]byte(w.cordon("diff", "--json").succeeds().stdout), &list))
	return list.Changes
}

func TestDiscardLeavesEveryOtherChange(t *testing.T) {
	withSeeds(t, func(w shuffler) {
		// The JSON escapes some names, and those cannot be given back.
		pick := func(list []stagedChange, count int) (paths []string) {
			for _, i := range w.random.Perm(len(list)) {
				if path := list[i].Path; len(paths) < count && path != "." && !strings.Contains(path, `\`) {
					paths = append(paths, "./"+path)
				}
			}
			return paths
		}
		w.inside(fmt.Sprintf("mkdir top; cd top; python3 ~/shuffle.py %dfirst 100", w.seed)).succeeds()
		// Moved away and back, the folder hides the host's.
		w.inside(fmt.Sprintf("mv top aside; mv aside top; cd top; python3 ~/shuffle.py %da 60", w.seed), "--stage").succeeds()
		w.cordon(append([]string{"apply", "--force"}, pick(w.stagedChanges(), 4)...)...).succeeds()
		w.cordon("undo").succeeds()
		for _, path := range w.somePaths(2, func(entry fs.DirEntry) bool { return entry.Type().IsRegular() }) {
			w.must(os.WriteFile(path, []byte("the host's"), 0o644))
		}
		for range 6 {
			before := w.stagedChanges()
			for _, path := range pick(before, 1) {
				if out := w.cordon("discard", path); out.code != 0 {
					out.refuses("in place of the folder")
					continue
				}
				after, named := w.stagedChanges(), path[len("./"):]+"/"
				for _, c := range before {
					below := strings.HasPrefix(c.Path+"/", named)
					// What comes back needs its folders.
					comesBack := strings.HasPrefix(named, c.Path+"/") && c.Kind == "deleted"
					if !below && !comesBack && !slices.Contains(after, c) {
						w.t.Fatalf("discarding %q lost %+v, and left %+v", path, c, after)
					}
				}
			}
		}
	})
}
