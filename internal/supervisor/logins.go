package supervisor

import (
	"slices"

	"github.com/cordon/cordon/internal/logins"
)

// lendLogins gives the agent's folders their files of stand-ins, after carrySettings.
func (s *Sandbox) lendLogins() error {
	a := s.Profile.Agent
	if a == nil {
		return nil
	}
	var done []string
	for _, l := range a.Logins {
		if l.Variable != "" || slices.Contains(done, l.Path) {
			continue
		}
		done = append(done, l.Path)
		holder, name, _ := a.Folder(l.Path)
		folder := s.Plan.Agent.Folders[slices.Index(a.State, holder)]
		lent := slices.DeleteFunc(slices.Clone(s.Plan.Logins), func(other logins.Login) bool {
			return !other.Lent() || other.Variable != "" || other.Path != l.Path
		})
		if len(lent) == 0 {
			if err := folder.RemoveLogin(name); err != nil {
				return err
			}
			continue
		}
		standIns, err := logins.StandInFile(lent)
		if err != nil {
			return err
		}
		lock, err := folder.PutLogin(name, standIns)
		if err != nil {
			return err
		}
		s.privateLocks = append(s.privateLocks, lock)
	}
	return nil
}
