package supervisor

import (
	"errors"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/fsat"
	"github.com/cordon/cordon/internal/sandbox/protocol"
	"github.com/cordon/cordon/internal/workspace/broker"
)

// OpenFile is Ask for a protocol.Open. Where the broker decides what is read, init's Landlock rules are not the whole
// truth, so the broker opens the file.
func (s *Sandbox) OpenFile(name string, roots []string) (protocol.Event, []int, error) {
	if !s.Plan.Reads.Brokered {
		return s.Ask(&protocol.Request{Verb: protocol.Open, Name: name, Roots: roots})
	}
	// Given no roots, init opens nothing, and says where the name leads.
	event, _, err := s.Ask(&protocol.Request{Verb: protocol.Open, Name: name})
	path := event.Path
	isInRoots := slices.ContainsFunc(roots, func(root string) bool { return fsat.Within(path, root) })
	if err != nil || event.Step != protocol.StepOutsideRoots || !isInRoots || fsat.Within(path, "/proc") {
		return event, nil, err
	}
	fd, err := s.broker.NewServer(broker.Command{}).Open(path)
	if err != nil {
		errno, _ := errors.AsType[unix.Errno](err)
		return protocol.Event{Kind: protocol.Failed, Text: err.Error(), Errno: errno}, nil, nil
	}
	return protocol.Event{Kind: protocol.Ready}, []int{fd}, nil
}
