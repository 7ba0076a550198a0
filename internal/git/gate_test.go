package git

import (
	"testing"
	"time"

	"github.com/cordon/cordon/internal/fsat"
	"github.com/cordon/cordon/internal/workspace/writes"
)

func TestWaitingMoveDoesNotStallADraft(t *testing.T) {
	root := canonical(t.TempDir())
	dir, err := fsat.Host.Sub(root)
	if err != nil {
		t.Fatal(err)
	}
	defer dir.Close()
	g := NewGate(Rules{}, Options{LockDir: root})
	move := &writes.Change{Op: writes.Exchange, Place: writes.Place{Dir: dir, Name: "a", Path: root + "/a", Root: root}}
	done := make(chan error)

	g.mu.Lock() // as for publishing a draft
	go func() {
		err := g.Before(move)
		g.After(move, false)
		done <- err
	}()
	time.Sleep(50 * time.Millisecond) // for the move to get as far as it can
	if err := g.holdSubmodules(); err != nil {
		t.Errorf("the draft got no lock: %v", err)
	}
	g.releaseSubmodules()
	g.mu.Unlock()
	if err := <-done; err != nil {
		t.Errorf("the move failed: %v", err)
	}
}
