package supervisor

import "github.com/cordon/cordon/internal/git"

// openGit makes the gate for git directories. All of the sandbox's commands share it, as one's job may hold a lock
// that the next one removes.
func (s *Sandbox) openGit() {
	if p := s.Plan; p.Writes.Brokered() && len(p.Git.Checkouts) > 0 {
		s.git = git.NewGate(p.Git, git.Options{Roots: p.Writes.Roots, User: p.GitUser(), LockDir: s.Host.StatePath})
	}
}
