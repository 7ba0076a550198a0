package git

import (
	"path"
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/workspace/writes"
)

// Git gc expires the reflogs of every linked worktree, and fails if it cannot. That is all that the command may do in
// the git directory of a tree that it cannot write. Git worktree prune would empty it, if the sandbox hides that tree.

// tableList names the tables that hold a reftable's refs and reflogs.
const tableList = "reftable/tables.list"

// expiresOtherLog reports whether a change is one that an expiry needs: to a lock, or of a reflog through its lock.
func expiresOtherLog(c *writes.Change, at, from site) bool {
	top, _, _ := strings.Cut(at.name, "/")
	switch {
	case !at.otherTree || !at.isLinked() || !oneOf("HEAD.lock logs refs reftable", top):
		return false
	case c.Op == writes.Mkdir:
		return oneOf("logs refs", top)
	case at.role == transient:
		return c.From.Path == "" || from.role == transient && path.Dir(from.path) == path.Dir(at.path)
	}
	return c.Op == writes.Rename && top == "logs" && from.path == at.path+".lock"
}

// expiresOtherTables reports whether an expiry is about to replace another tree's list of tables. A new table could
// change that tree's HEAD too, so the list is dropped, and the reflog stays until the host's git expires it.
// A caller that lies about its name gains nothing.
func (g *Gate) expiresOtherTables(c *writes.Change, at, from site) bool {
	if c.Op != writes.Rename || !at.otherTree || at.name != tableList || from.path != at.path+".lock" {
		return false
	}
	return g.own.is(&c.From) && slices.Contains(c.Caller.Command(), "expire")
}
