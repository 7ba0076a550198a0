package broker

import (
	"github.com/cordon/cordon/internal/observe"
	"github.com/cordon/cordon/seccomp"
)

// filterKey is all that the filters of one sandbox's commands can differ by.
type filterKey struct {
	base        string
	level       observe.Level
	seesRenames bool
}

// Filter returns the program that hands the command's calls over, and otherwise does as base, which may be empty.
// The caller must not change it: a session's later commands get the same.
func (s *Server) Filter(base seccomp.Program) (seccomp.Program, error) {
	forSockets, err := s.socketTraps(base)
	if err != nil {
		return nil, err
	}
	key := filterKey{string(base), s.Observer.Level(), s.BeforeRename != nil}
	s.filtersMu.Lock()
	defer s.filtersMu.Unlock()
	if s.filters[key] == nil {
		s.filters[key], err = base.Watching(append(s.traps(key), forSockets...), key.level > observe.Nothing)
	}
	return s.filters[key], err
}

func (s *Server) traps(key filterKey) []seccomp.Trap {
	wanted := func(f *form) bool {
		// A descriptor was opened under watch, so a report needs no call on one.
		return s.plan.Writes.Brokered() || f.kind == rename && key.seesRenames ||
			key.level > observe.Nothing && f.kind != landlock && (f.args[0] != fd || f.kind == bind)
	}
	inPlace := s.plan.Writes.InPlace && s.plan.Writes.Brokered()
	list := append(traps(wanted, key.level == observe.Everything, inPlace), s.Observer.Traps()...)
	if key.level < observe.Everything {
		list = append(list, s.readTraps()...)
	}
	if inPlace {
		list = append(append(list, peerTrap), s.signalTraps()...)
	}
	return list
}
