package git

import (
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/fsat"
)

// Directory is a git directory that --git commit lets the command change.
type Directory struct {
	Dir string
	// Worktree is empty if Dir's HEAD and index belong to another working tree.
	Worktree string
	// Common holds the repository's config.
	Common string
}

// Directories returns the directories that committing in r writes to.
func (r *Repo) Directories() []Directory {
	own := Directory{Dir: r.Dir, Worktree: r.Worktree, Common: r.Common}
	if r.Common == r.Dir {
		return []Directory{own}
	}
	return []Directory{{Dir: r.Common, Common: r.Common}, own}
}

// LinkedPointers returns the .git files of r's linked worktrees. Each names its git directory in turn.
func (r *Repo) LinkedPointers() (files []string) {
	const most = 256
	entries, _ := fsat.Host.ListPath(r.Common+"/worktrees", most) // it may have none
	for _, e := range entries {
		dir := r.Common + "/worktrees/" + e.Name
		tree := linkedTree(dir)
		text, _ := fsat.Host.ReadFile(tree+"/.git", unix.PathMax) // then it names nothing
		if target, ok := strings.CutPrefix(strings.TrimSpace(string(text)), "gitdir: "); ok && canonical(relativeTo(tree, target)) == dir {
			files = append(files, tree+"/.git")
		}
	}
	return files
}

// DataDirs are the folders of a git directory that hold nothing that git runs.
var DataDirs = []string{"objects", "refs", "logs", "reftable", "lfs", "rr-cache"}

// SealedDirs hold what git runs or obeys.
var SealedDirs = []string{"hooks", "info", "modules", "worktrees"}

// ControlPaths are those of a git directory's files and folders that most need a read-only mount.
var ControlPaths = []string{
	"hooks", "config", "config.worktree", "commondir", "gitdir", "remotes", "branches", "objects/info/alternates",
	"info/attributes", "info/exclude", "info/grafts", "info/sparse-checkout",
}

// operationDirs hold an unfinished rebase, am or cherry-pick.
var operationDirs = []string{"rebase-merge", "rebase-apply", "sequencer"}

// IsStageable reports whether a staged run may change the entry name, beside the DataDirs. The patterns are
// narrow because "CONFIG" is the config on a file system that ignores case.
func (p *Directory) IsStageable(name string) bool {
	if name == "packed-refs" || name == "shallow" {
		return true
	}
	if p.Worktree == "" || strings.HasSuffix(name, ".lock") {
		return false
	}
	return name == "index" || name == "AUTO_MERGE" || slices.Contains(operationDirs, name) ||
		strings.HasSuffix(name, "HEAD") || strings.HasSuffix(name, "MSG") ||
		strings.HasPrefix(name, "MERGE_") || strings.HasPrefix(name, "BISECT_") || strings.HasPrefix(name, sharedPrefix)
}

// IsPassing reports whether the entry name is a passing file of a git that runs, which is never applied from a stage.
func IsPassing(name string) bool {
	return strings.HasSuffix(name, ".lock") || strings.HasSuffix(name, ".new") || name == "gc.pid" || name == "gc.log"
}
