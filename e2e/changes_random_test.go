//go:build e2e

package e2e

import (
	_ "embed"
	"fmt"
	"os"
	"strconv"
	"strings"
	"testing"
)

//go:embed testdata/shuffle.py
var shuffle string

// TestStagedEqualsDirect tries more seeds with CORDON_SEEDS=N.
func TestStagedEqualsDirect(t *testing.T) {
	t.Parallel()
	seeds, _ := strconv.Atoi(os.Getenv("CORDON_SEEDS"))
	for seed := range max(seeds, 6) {
		t.Run(fmt.Sprint("seed", seed), func(t *testing.T) {
			t.Parallel()
			w := newWorld(t, []int{userID, userID, 0}[seed%3])
			if seed%2 == 1 { // then files are copied, not linked
				w.smallDisk("16m")
			}
			w.write("~/shuffle.py", shuffle)
			w.mkdir("~/direct")
			shuffled := func(part string, count int, flags ...string) string {
				return w.inside(fmt.Sprintf("python3 ~/shuffle.py %d%s %d", seed, part, count), flags...).succeeds().stdout
			}
			both := func(part string, flags ...string) {
				if direct, staged := shuffled(part, 30, "-w", w.path("~/direct")), shuffled(part, 30, flags...); direct != staged {
					t.Fatalf("the operations ended in\n%s\nand, with %s, in\n%s", direct, flags, staged)
				}
			}
			shuffled("first", 80)
			shuffled("first", 80, "-w", w.path("~/direct"))
			first := w.unchanged(".")
			both("a", "--stage")
			both("b", "--stage")
			first("while changes are staged")
			w.cordon("apply").succeeds()
			w.looks(".", false, w.picture("~/direct", false), "after apply")
			second := w.unchanged(".")
			both("c", "--undoable")
			both("d", "--undoable")
			w.looks(".", false, w.picture("~/direct", false), "after two undoable runs")
			w.cordon("undo", strconv.Itoa(strings.Count(w.cordon("history").stdout, "\n")-1)).succeeds()
			second("after undoing those")
			w.cordon("undo").succeeds()
			first("after undoing all")
		})
	}
}

const (
	someTree = `mkdir -p d/e gone locked; echo 1 >d/e/f; echo 2 >edit; echo 3 >gone/g; echo 4 >becomes-dir; ln -s edit link; echo 5 >locked/h; chmod 555 locked`
	someWork = `echo new >>edit; rm -r gone; rm becomes-dir link; mkdir becomes-dir empty; echo x >becomes-dir/y; ln -s d link; rm -r d/e; echo z >d/e; echo 6 >locked/h; chmod 700 d`
)

// TestAKillAtAnyStepLosesNothing has strace kill cordon at each call that changes a file.
func TestAKillAtAnyStepLosesNothing(t *testing.T) {
	t.Parallel()
	for _, verb := range []string{"apply", "undo"} {
		for _, call := range []string{"renameat", "renameat2", "linkat", "unlinkat", "mkdirat", "utimensat", "fchmodat", "fchmod", "write"} {
			t.Run(verb+"/"+call, func(t *testing.T) {
				t.Parallel()
				w := newWorld(t, userID)
				w.host(someTree + "; cp -a . ~/done; cd ~/done; " + someWork)
				first, done := w.picture(".", false), w.picture("~/done", false)
				for n := 1; ; n++ {
					w.inside(someWork, "--stage").succeeds()
					from, to := first, done
					if verb == "undo" {
						w.cordon("apply").succeeds()
						from, to = done, first
					}
					killed := w.exec("strace", "-f", "-o", "/dev/null", "-e", "trace="+call, "-e", fmt.Sprintf("inject=%s:signal=KILL:when=%d", call, n), "cordon", verb).code != 0
					w.cordon("history").exits(0)
					if killed && w.picture(".", false) == from {
						w.cordon(verb).succeeds()
					}
					w.looks(".", false, to, fmt.Sprintf("after a kill at call %d and the next command", n))
					if verb == "apply" {
						w.cordon("undo").succeeds()
						w.looks(".", false, first, fmt.Sprintf("after a kill at call %d and an undo", n))
					}
					w.cordon("diff").succeeds().prints("")
					w.cordon("history").succeeds().prints("")
					if !killed {
						if n == 1 {
							t.Fatal("it never made that call, so nothing was tested")
						}
						return
					}
				}
			})
		}
	}
}

func TestAPlainRunFinishesAKilledApply(t *testing.T) {
	asEach(t, func(w *world) {
		w.inside("touch a b c", "--stage").succeeds()
		// By name, since strace counts each thread's calls apart.
		w.exec("strace", "-f", "-o", "/dev/null", "-e", "inject=renameat:signal=KILL", "-P", "b", "cordon", "apply")
		w.host("ls").prints("a\n")
		w.inside("ls").exits(0).prints("a\nb\nc\n").says("finished what was interrupted")
	})
}

func TestAFullDiskChangesNothing(t *testing.T) {
	asEach(t, func(w *world) {
		w.smallDisk("1m")
		w.host(someTree)
		first := w.unchanged(".")
		w.inside(someWork+"; head -c 2000000 /dev/zero >large", "--undoable").refuses("no space left")
		first("after the disk was full")
		w.inside("rm large", "--stage").succeeds()
		w.cordon("apply").succeeds()
		w.host("cat edit").prints("2\nnew\n")
	})
}
