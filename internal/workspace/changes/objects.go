package changes

import (
	"path"
	"strings"

	"github.com/cordon/cordon/internal/fsat"
)

// Undo and redo remove no git or LFS object from a repository that stays: a branch, a stash or another
// worktree may have come to need it. Git's own gc removes the ones that nothing needs.

// isLastingObject reports whether full is such an object, or a folder of them. folders says which paths will be folders.
func (r *reversal) isLastingObject(full string, folders map[string]bool) bool {
	gitDir, found := objectsOwner(full)
	if isFolder, known := folders[gitDir]; !found || known && !isFolder {
		return false
	}
	if head, changed := r.spans[gitDir+"/HEAD"]; changed {
		return head.before.exists()
	}
	_, err := fsat.Host.Stat(gitDir + "/HEAD")
	return err == nil
}

// isDepartingObject reports whether full is an object of a repository that the turns made.
// An earlier undo may have left it there. A commit of the host's shows in the refs or the index as well.
func (r *reversal) isDepartingObject(full string) bool {
	gitDir, found := objectsOwner(full)
	_, changed := r.spans[gitDir+"/HEAD"]
	return found && changed
}

// objectsOwner returns the git directory in which full would be an object, a pack, or a folder of those.
func objectsOwner(full string) (gitDir string, found bool) {
	if path.Base(full) == "lfs" {
		return path.Dir(full), true
	}
	i := strings.LastIndex(full+"/", "/objects/")
	if i < 0 {
		return "", false
	}
	gitDir, rest := full[:i], strings.TrimPrefix(full[i+len("/objects"):], "/")
	// Packs have an index and other files beside them. The multi-pack-index and info/ are mere summaries.
	isPack := rest == "pack" || strings.HasPrefix(rest, "pack/") && !strings.HasPrefix(rest, "pack/multi-pack-index")
	isHashed := strings.Trim(rest, "0123456789abcdef/") == ""
	return strings.TrimSuffix(gitDir, "/lfs"), isPack || isHashed
}
