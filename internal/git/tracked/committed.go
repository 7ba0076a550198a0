package tracked

import (
	"path"
	"strings"

	"github.com/cordon/cordon/internal/git"
	"github.com/cordon/cordon/internal/git/objects"
)

// IsCommitted reports whether a commit that existed at launch has these contents for the regular file at a host path.
// That may lie in a linked working tree within the repository's own. A nil Repositories has no commits.
func (all *Repositories) IsCommitted(file string, isExecutable bool, data []byte) bool {
	if all == nil {
		return false
	}
	all.mu.Lock()
	defer all.mu.Unlock()
	var t target
	t.repo, t.name = all.holding(file)
	if t.repo == nil {
		return false
	}
	if tree := git.Enclosing(path.Dir(file)); tree != nil {
		t.name = strings.TrimPrefix(file, tree.Worktree+"/")
	}
	mode := objects.File
	if isExecutable {
		mode = objects.Executable
	}
	defer t.repo.history().Release()
	return t.isKnown(t.repo.versionsOf(mode, data)...)
}
