package guard

import (
	"errors"
	"os"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	"github.com/cordon/cordon/internal/fsat"
	"github.com/cordon/cordon/internal/store/state"
)

// BenchmarkWitness reports how long starting one holds up a launch that guards 50 names.
func BenchmarkWitness(b *testing.B) {
	dir, err := filepath.EvalSymlinks(b.TempDir())
	store, openErr := state.Open(dir + "/state")
	info, statErr := fsat.Host.Stat(dir)
	if err := errors.Join(err, openErr, statErr); err != nil {
		b.Fatal(err)
	}
	defer store.Close()
	root := Root{Path: dir, Inode: info.Inode}
	for i := range 50 {
		root.Entries = append(root.Entries, Entry{Path: strconv.Itoa(i), Action: Protected})
	}
	var spent time.Duration
	for b.Loop() {
		g, err := Begin(store, "run", WatchList{Roots: []Root{root}}, nil)
		if err != nil {
			b.Fatal(err)
		}
		began := time.Now()
		g.StartWitness(os.Getpid())
		spent += time.Since(began)
		if _, err := g.End(); err != nil || g.witness == nil {
			b.Fatal("no witness: ", err)
		}
	}
	b.ReportMetric(float64(spent.Microseconds())/float64(b.N), "µs/witness")
}
