package git

import (
	"slices"
	"strings"
)

// Private is a git directory that a sandbox sees through a stand-in. Git
// replaces HEAD and the index by renaming within the directory, and whoever
// may do that may also add a commondir file or outwait a mount on config. So
// the stand-in is the one that is writable: the data folders are bound into
// it, the rest is bound read-only, and a Mirror carries the loose files across.
type Private struct {
	// Dir is the real directory.
	Dir string
	// Worktree is empty if Dir's HEAD and index belong to another working tree.
	Worktree string
	// Common holds the repository's config.
	Common string
}

// Privates returns the directories that committing in r writes to.
func (r *Repo) Privates() []Private {
	own := Private{Dir: r.Dir, Worktree: r.Worktree, Common: r.Common}
	if r.Common == r.Dir {
		return []Private{own}
	}
	return []Private{{Dir: r.Common, Common: r.Common}, own}
}

// DataDirs are the folders of a git directory that hold nothing that git runs.
var DataDirs = []string{"objects", "refs", "logs", "reftable", "lfs", "rr-cache"}

// SealedDirs must be there, and read-only, even if the real directory lacks them.
var SealedDirs = []string{"hooks", "info", "modules", "worktrees"}

// operationDirs hold an unfinished rebase, am or cherry-pick.
var operationDirs = []string{"rebase-merge", "rebase-apply", "sequencer"}

// Carries reports whether the Mirror carries the entry name. The patterns are
// narrow because "CONFIG" is the config on a file system that ignores case.
func (p *Private) Carries(name string) bool {
	if name == packedRefs || name == "shallow" {
		return true
	}
	if p.Worktree == "" || strings.HasSuffix(name, ".lock") {
		return false
	}
	return name == "index" || name == "AUTO_MERGE" || slices.Contains(operationDirs, name) ||
		strings.HasSuffix(name, "HEAD") || strings.HasSuffix(name, "MSG") ||
		strings.HasPrefix(name, "MERGE_") || strings.HasPrefix(name, "BISECT_") || strings.HasPrefix(name, sharedPrefix)
}

// Omits reports whether the real directory's entry name stays out of the
// stand-in altogether: the passing files of a git that runs on the host.
func Omits(name string) bool {
	return strings.HasSuffix(name, ".lock") || strings.HasSuffix(name, ".new") || name == "gc.pid" || name == "gc.log"
}
