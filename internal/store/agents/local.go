package agents

import (
	"path"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/fsat"
)

// Kept is a folder, such as a worktree, that the agent takes for a part of the project.
type Kept struct {
	// Inside is where the agent sees it, and Host where it is.
	Inside, Host string
}

// Kept returns the folders in the agent's local entries.
func (s *State) Kept() (kept []Kept) {
	const most = 1000
	for _, f := range s.Folders {
		for _, inside := range f.Local {
			host := f.Source + "/" + path.Base(inside)
			entries, _ := fsat.Host.ListPath(host, most) // it may be missing, or a file
			for _, e := range entries {
				if e.Type == unix.S_IFDIR {
					kept = append(kept, Kept{inside + "/" + e.Name, host + "/" + e.Name})
				}
			}
		}
	}
	return kept
}
