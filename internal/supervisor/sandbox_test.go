package supervisor

import (
	"strings"
	"testing"

	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/internal/sandbox/protocol"
	"github.com/cordon/cordon/internal/wire"
)

// Init loads its filter after it has said that it is ready, so it may be gone before it is asked anything.
func TestSendingToAnInitThatHasGone(t *testing.T) {
	for want, last := range map[string]*protocol.Event{
		"cannot set up the sandbox: load the filter": {Kind: protocol.Failed, Text: "load the filter"},
		"init died": nil,
	} {
		ours, theirs, err := wire.Pair()
		if err != nil {
			t.Fatal(err)
		}
		defer ours.Close()
		s := &Sandbox{control: ours}
		if err := s.send(&protocol.Request{Verb: protocol.Terminal}); err != nil {
			t.Fatalf("while init lives: %v", err)
		}
		if last != nil {
			if err := theirs.Send(last); err != nil {
				t.Fatal(err)
			}
		}
		theirs.Close()
		err = s.send(&protocol.Request{Verb: protocol.Run})
		if err == nil || !strings.Contains(err.Error(), want) || fault.Fix(err) == "" {
			t.Errorf("got %v with the fix %q, want %q and a fix", err, fault.Fix(err), want)
		}
	}
}
