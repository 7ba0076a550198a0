package changes

import (
	"path"
	"strings"

	"github.com/cordon/cordon/internal/fsat"
)

// keepsObject reports whether going back over sp would remove git's or LFS's object data from a repository
// that stays. It must not: a branch, a stash or another worktree may have come to need those objects.
// Git's own gc removes the ones that nothing needs. folders says which paths will be folders afterwards.
func (r *reversal) keepsObject(sp span, folders map[string]bool) bool {
	if sp.before.exists() {
		return false
	}
	gitDir, found := objectsOwner(sp.full())
	if isFolder, known := folders[gitDir]; !found || known && !isFolder {
		return false
	}
	if head, changed := r.spans[gitDir+"/HEAD"]; changed {
		return head.before.exists()
	}
	_, err := fsat.Host.Stat(gitDir + "/HEAD")
	return err == nil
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
