package caches

import (
	"errors"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/cordon/cordon/internal/fsat"
	"github.com/cordon/cordon/internal/store/state"
)

const mib = 1 << 20

// disk is a folder of stores, each of which has one file of cache and one of state.
type disk struct {
	*testing.T
	path   string
	stores fsat.Dir
}

func newDisk(t *testing.T) disk {
	t.Helper()
	path, stores := scratch(t)
	return disk{t, path, stores}
}

// add makes the store of a project whose folder exists. The sizes are in MiB.
func (d disk) add(name string, cache, kept int, unused time.Duration) {
	d.Helper()
	tree{"home/.cache/cache": strings.Repeat("x", cache*mib), "home/.tool/state": strings.Repeat("x", kept*mib)}.
		write(d.T, d.path+"/"+name)
	store := d.use(name)
	defer state.Release(store)
	must(d.T, noteUse(store, d.path, []string{"home/.cache"}))
	touch(store, time.Now().Add(-unused))
}

func (d disk) use(name string) fsat.Dir {
	d.Helper()
	store, err := useStore(d.stores, name)
	must(d.T, err)
	return store
}

// endRun is the end of a run in the project "own", during which the disk grew by some MiB.
func (d disk) endRun(limit, grew int64) []error {
	c := collector{stores: d.stores, limit: limit * mib, own: "own"}
	return c.afterRun(0, grew*mib)
}

func (d disk) expect(want string, names ...string) {
	d.Helper()
	var left []string
	for _, name := range names {
		for _, file := range []string{".cache/cache", ".tool/state"} {
			if info, err := os.Stat(d.path + "/" + name + "/home/" + file); err == nil && info.Size() > 0 {
				left = append(left, name+":"+file[len(file)-5:])
			}
		}
	}
	if got := strings.Join(left, " "); got != want {
		d.Errorf("left: %s, want %s", got, want)
	}
}

func TestEviction(t *testing.T) {
	type sizes [2]int
	for name, c := range map[string]struct {
		old, recent, own sizes
		want             string
	}{
		"within the limit":            {sizes{2, 1}, sizes{2, 1}, sizes{2, 1}, "old:cache old:state recent:cache recent:state own:cache own:state"},
		"least recently used first":   {sizes{4, 1}, sizes{2, 1}, sizes{2, 1}, "old:state recent:cache recent:state own:cache own:state"},
		"own caches before state":     {sizes{1, 4}, sizes{1, 4}, sizes{3, 1}, "old:state recent:state own:state"},
		"own caches stay if they fit": {sizes{2, 0}, sizes{0, 0}, sizes{9, 0}, "own:cache"},
		"state last":                  {sizes{1, 4}, sizes{1, 4}, sizes{1, 4}, "recent:state own:state"},
		"own caches alone too large":  {sizes{1, 1}, sizes{1, 1}, sizes{11, 1}, "old:cache old:state recent:cache recent:state own:state"},
		"own state alone too large":   {sizes{1, 1}, sizes{0, 0}, sizes{1, 11}, "old:cache old:state own:state"},
		"other's state too large":     {sizes{1, 1}, sizes{0, 11}, sizes{1, 1}, "old:cache old:state own:cache own:state"},
	} {
		t.Run(name, func(t *testing.T) {
			d := newDisk(t)
			d.add("old", c.old[0], c.old[1], 2*time.Hour)
			d.add("recent", c.recent[0], c.recent[1], time.Hour)
			d.add("own", c.own[0], c.own[1], 0)
			d.endRun(10, 0)
			d.expect(c.want, "old", "recent", "own")
			if left, _ := os.ReadDir(d.path + "/" + trashName); len(left) > 0 {
				t.Errorf("the trash holds %v", left)
			}
		})
	}
}

func TestAStoreInUseIsEvictedOnlyWhenItsRunHasEnded(t *testing.T) {
	d := newDisk(t)
	d.add("old", 0, 4, time.Hour)
	d.add("busy", 8, 0, time.Minute)
	busy := d.use("busy")
	d.endRun(10, 0)
	d.expect("old:state busy:cache", "old", "busy")
	state.Release(busy)
	d.endRun(10, 0)
	d.expect("old:state", "old", "busy")
}

func TestNothingIsWalkedUntilTheLimitMayHaveBeenPassed(t *testing.T) {
	d := newDisk(t)
	d.endRun(10, 0)
	d.add("own", 11, 0, 0)
	d.endRun(10, 2)
	d.expect("own:cache", "own")
	if notes := d.endRun(10, 9); len(notes) != 1 {
		t.Errorf("the user is told %v", notes)
	}
	d.expect("", "own")
}

func TestStateThatHasShrunkSinceItWasMeasuredStays(t *testing.T) {
	d := newDisk(t)
	d.add("other", 0, 31, time.Hour)
	busy := d.use("other")
	d.endRun(30, 0)
	state.Release(busy)
	d.add("other", 0, 1, 0)
	d.endRun(30, 0)
	d.expect("other:state", "other")
}

func TestLongUnusedStoresExpire(t *testing.T) {
	d := newDisk(t)
	d.add("kept", 1, 1, keepUnused+time.Hour)
	d.add("recent", 1, 1, keepUnused-time.Hour)
	d.add("gone", 1, 1, 0)
	gone := d.use("gone")
	must(t, noteUse(gone, d.path+"/no-such-folder", nil))
	touch(gone, time.Now().Add(-keepUnused-time.Hour))
	state.Release(gone)
	d.endRun(100, 0)
	d.expect("kept:state recent:cache recent:state", "kept", "recent", "gone")
}

func TestWorkThatRunsOutOfTimeGoesOnWhereItStopped(t *testing.T) {
	d := newDisk(t)
	d.add("own", 1, 1, 0)
	files := tree{"over-x/1/\xff/link": "-> /usr"}
	for i := range 12 {
		files["over-x/1/d"+strconv.Itoa(i%3)+"/e/"+strconv.Itoa(i)] = "x"
	}
	files.write(t, d.path+"/own")
	whole, err := describe(d.stores, "own", time.Now(), &budget{})
	must(t, err)
	must(t, os.Remove(d.path+"/own/"+usageName))
	inSteps := func(work func(*budget) error) {
		t.Helper()
		for rounds := range 100 {
			if err := work(&budget{time.Now().Add(-time.Second), minSteps - 8}); !errors.Is(err, errOutOfTime) {
				must(t, err)
				if rounds < 2 {
					t.Errorf("it took only %d rounds", rounds)
				}
				return
			}
		}
		t.Fatal("it never ends")
	}
	var pieced *project
	since := time.Now()
	inSteps(func(b *budget) (err error) {
		pieced, err = describe(d.stores, "own", since, b)
		return err
	})
	if pieced.Caches != whole.Caches || pieced.State != whole.State || whole.size()/mib != 2 {
		t.Errorf("in pieces %+v, whole %+v", pieced.usage, whole.usage)
	}
	inSteps(func(b *budget) error { return emptyTrash(d.stores, b) })
	if left, _ := os.ReadDir(d.path); len(left) > 0 {
		t.Errorf("left: %v", left)
	}
}
