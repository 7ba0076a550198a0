//go:build e2e

package e2e

import (
	_ "embed"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
)

//go:embed testdata/shuffle.py
var shuffle string

// shuffler is a world in which random operations are made.
type shuffler struct {
	*world
	seed   int
	random *rand.Rand
	// copies says that the workspace is on another file system than the history, so files are copied, not linked.
	copies bool
	// linked lists the hard links of each state that exactly has seen.
	linked *strings.Builder
}

// withSeeds runs a test for some seeds, and for more with CORDON_SEEDS=N.
func withSeeds(t *testing.T, test func(w shuffler)) {
	t.Parallel()
	seeds, _ := strconv.Atoi(os.Getenv("CORDON_SEEDS"))
	for seed := range max(seeds, 6) {
		t.Run(fmt.Sprint("seed", seed), func(t *testing.T) {
			t.Parallel()
			w := shuffler{
				world: newWorld(t, []int{userID, userID, 0}[seed%3]), seed: seed,
				random: rand.New(rand.NewPCG(uint64(seed), 0)), copies: seed%2 == 1, linked: &strings.Builder{},
			}
			w.write("~/shuffle.py", shuffle)
			w.letSee("~/shuffle.py")
			w.mkdir("~/direct")
			if w.copies {
				w.ownMount()
			}
			test(w)
		})
	}
}

// shuffle runs shuffle.py with arguments after the seed's, and returns each operation's outcome.
func (w shuffler) shuffle(arguments string, flags ...string) string {
	w.t.Helper()
	return w.inside(fmt.Sprintf("python3 ~/shuffle.py %d%s", w.seed, arguments), flags...).succeeds().stdout
}

func (w shuffler) somePaths(count int, only func(fs.DirEntry) bool) (paths []string) {
	w.must(filepath.WalkDir(w.ws, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && only(entry) {
			paths = append(paths, path)
		}
		return err
	}))
	w.random.Shuffle(len(paths), func(i, j int) { paths[i], paths[j] = paths[j], paths[i] })
	return paths[:min(count, len(paths))]
}

// whileHeld runs cordon while the host has some files open for writing.
// Either each keeps its inode, or nothing changes until they are closed.
func (w shuffler) whileHeld(args ...string) {
	w.t.Helper()
	held := w.somePaths(3, func(entry fs.DirEntry) bool { return entry.Type().IsRegular() })
	// A file cannot both keep its inode and become a link to another again.
	held = slices.DeleteFunc(held, func(path string) bool { return strings.Contains(w.linked.String(), strconv.Quote(path[len(w.ws):])) })
	inodes := map[string]uint64{}
	for _, path := range held {
		inodes[path] = w.inode(path)
	}
	release := w.holdOpen(held...)
	defer release()
	before := w.unchanged(".")
	out := w.cordon(args...)
	if out.code != 0 {
		out.refuses("open for writing")
		before("after a refusal")
		release()
		w.cordon(args...).succeeds()
		return
	}
	for path, inode := range inodes {
		if w.inode(path) != inode {
			w.t.Fatalf("%s took the name from %q, which was open", args, path)
		}
	}
}

// exactly is unchanged for the workspace, with its hard links where the history can keep those.
func (w shuffler) exactly() func(when string) {
	w.t.Helper()
	unchanged, links := w.unchanged("."), w.hardLinks(".")
	w.linked.WriteString(links)
	return func(when string) {
		w.t.Helper()
		unchanged(when)
		if got := w.hardLinks("."); got != links && !w.copies {
			w.t.Fatalf("%s, the hard links differ:\n%s", when, differingLines(got, links))
		}
	}
}

func (w shuffler) turns() int { return strings.Count(w.cordon("history").succeeds().stdout, "\n") }

func TestStagedEqualsDirect(t *testing.T) {
	withSeeds(t, func(w shuffler) {
		direct := []string{"-w", w.path("~/direct")}
		both := func(arguments string, flags ...string) {
			if direct, staged := w.shuffle(arguments, direct...), w.shuffle(arguments, flags...); direct != staged {
				w.t.Fatalf("the operations ended in\n%s\nand, with %s, in\n%s", direct, flags, staged)
			}
		}
		likeDirect := func(when string) {
			w.looks(".", false, w.picture("~/direct", false), when)
			if differences := differingLines(w.hardLinks("."), w.hardLinks("~/direct")); differences != "" {
				w.t.Fatalf("%s, the hard links differ:\n%s", when, differences)
			}
		}
		w.shuffle("first 100")
		w.shuffle("first 100", direct...)
		// No sandbox can name this user, yet the entries must survive whatever it does.
		for _, top := range []string{w.ws, w.path("~/direct")} {
			w.host("find " + top + " -mindepth 1 -name '[ab]' ! -type l -exec setfacl -m u:1:rwx {} +")
		}
		first := w.exactly()
		both("a 40", "--stage")
		both("b 40", "--stage")
		first("while changes are staged")
		w.whileHeld("apply")
		likeDirect("after apply")
		second := w.exactly()
		both("c 40", "--undoable")
		both("d 40", "--undoable", noBroker)
		likeDirect("after two undoable runs")
		w.whileHeld("undo", strconv.Itoa(w.turns()-1))
		second("after undoing those")
		w.whileHeld("undo")
		first("after undoing all")
	})
}

func TestUndoAndRedoReachEveryState(t *testing.T) {
	t.Parallel()
	for name, flags := range map[string][]string{"journal": {"--undoable"}, "overlay": {"--undoable", noBroker}} {
		t.Run(name, func(t *testing.T) { reachEveryState(t, flags) })
	}
}

func reachEveryState(t *testing.T, flags []string) {
	withSeeds(t, func(w shuffler) {
		w.shuffle("first 100 links")
		states := []func(string){w.exactly()}
		for turn := range 3 {
			for part := range 1 + turn%2 {
				w.shuffle(fmt.Sprintf("turn%d.%d 40 links", turn, part), append([]string{"--turn", strconv.Itoa(turn)}, flags...)...)
			}
			states = append(states, w.exactly())
		}
		w.whileHeld("undo", "2")
		states[1]("after undo 2")
		w.whileHeld("undo")
		states[0]("after undoing the rest")
		w.whileHeld("redo")
		states[1]("after redo")
		w.whileHeld("redo")
		states[3]("after the second redo")
		for _, path := range w.somePaths(3, func(fs.DirEntry) bool { return true }) {
			if out := w.cordon("undo", "2", path); out.code != 0 {
				out.refuses("changed nothing at")
				continue
			}
			w.cordon("redo").succeeds()
			states[3](fmt.Sprintf("after undoing %q, and redo", path))
		}
		for turn := 2; turn >= 0; turn-- {
			w.whileHeld("undo")
			states[turn](fmt.Sprint("after going back to turn ", turn))
		}
	})
}

func TestPathsAreDiscardedAndUndoneOneByOne(t *testing.T) {
	withSeeds(t, func(w shuffler) {
		w.shuffle("first 100")
		first := w.picture(".", false)
		hosts := w.somePaths(6, func(entry fs.DirEntry) bool { return !entry.IsDir() })
		old := map[string]string{}
		for _, path := range hosts {
			old[path] = w.picture(path, false)
		}
		// A folder that has become a file, and a path with no change, are the only reasons to refuse.
		takeBack := func(verb string, paths []string) (taken []string) {
			for _, path := range paths {
				out := w.cordon(verb, path)
				switch {
				case out.code == 0:
					taken = append(taken, path)
				case !strings.Contains(out.stderr, "in place of the folder"):
					out.refuses(map[string]string{"discard": "no change is staged", "undo": "changed nothing at"}[verb])
				}
			}
			return taken
		}
		w.shuffle("a 80", "--stage")
		taken := takeBack("discard", hosts[:len(hosts)/2])
		w.cordon("apply").succeeds()
		taken = append(taken, takeBack("undo", hosts[len(hosts)/2:])...)
		for _, path := range taken {
			w.looks(path, false, old[path], "after its change was taken back")
		}
		w.cordon("undo").succeeds()
		// Putting a file in a folder sets the folder's time.
		folderTimes := regexp.MustCompile(`(?m)^(".*" d\S+ uid \d+) at \d+`)
		got, want := folderTimes.ReplaceAllString(w.picture(".", false), "$1"), folderTimes.ReplaceAllString(first, "$1")
		if got != want {
			w.t.Fatalf("after undoing the rest:\n%s", differingLines(got, want))
		}
	})
}
