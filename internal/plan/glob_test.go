package plan

import (
	"os"
	"strings"
	"testing"

	"github.com/cordon/cordon/internal/fsat"
)

func TestTheWalkStopsAtItsBound(t *testing.T) {
	dir := t.TempDir()
	if err := os.MkdirAll(dir+"/a/b/c", 0o755); err != nil {
		t.Fatal(err)
	}
	for left, fits := range map[int]bool{3: true, 2: false} {
		w := walker{patterns: []pattern{{base: dir, glob: "**/x"}}, matches: make([][]string, 1), walked: maxWalked - left}
		err := w.folder(fsat.Host, dir, dir, []int{0}, 0)
		if fits != (err == nil) || !fits && !strings.Contains(err.Error(), "more than 1000000") {
			t.Errorf("three entries with %d left: %v", left, err)
		}
	}
}
