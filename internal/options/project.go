package options

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/fsat"
	"github.com/cordon/cordon/internal/plan"
	"github.com/cordon/cordon/profiles"
)

// surroundings is what lies at and above a workspace. No path holds a link.
type surroundings struct {
	// project is the nearest folder with a .git or a .cordon.json, or else the workspace.
	project string
	// enclosing are the further such folders, the nearest first.
	enclosing []string
	// workingTree is the nearest with a .git, if there is one.
	workingTree string
	holdsHome   bool
}

// survey looks from the workspace upward. It stops below the home, where a repository of dotfiles
// would make one project of everything.
func survey(workspace, home string) (s surroundings) {
	homes := resolveHomes(home)
	holdsHome := func(dir string) bool {
		return dir == "/" || slices.ContainsFunc(homes, func(home string) bool { return fsat.Within(home, dir) })
	}
	start, _ := fsat.Host.Stat(workspace) // the planner refuses one that has gone
	owners := []int{os.Geteuid(), start.UID}
	for dir := workspace; !holdsHome(dir); dir = filepath.Dir(dir) {
		has := func(name string) bool {
			entry, err := fsat.Host.Stat(dir + "/" + name)
			return err == nil && (dir == workspace || slices.Contains(owners, entry.UID) && isOwnFolder(dir, owners))
		}
		hasGit := has(".git")
		if hasGit {
			s.workingTree = cmp.Or(s.workingTree, dir)
		}
		switch {
		case !hasGit && !has(profiles.ProjectFile):
		case s.project == "":
			s.project = dir
		default:
			s.enclosing = append(s.enclosing, dir)
		}
	}
	s.project, s.holdsHome = cmp.Or(s.project, workspace), holdsHome(workspace)
	return s
}

// isOwnFolder is false for a sticky folder such as /tmp, which many share whoever owns it.
func isOwnFolder(dir string, owners []int) bool {
	folder, err := fsat.Host.Stat(dir)
	return err == nil && slices.Contains(owners, folder.UID) && folder.Perm()&unix.S_ISVTX == 0
}

// resolveHomes returns the user's home, and the account's where $HOME names another.
func resolveHomes(home string) (homes []string) {
	for _, spelled := range slices.Compact([]string{home, plan.AccountHome(os.Geteuid())}) {
		if resolved, err := filepath.EvalSymlinks(spelled); err == nil && filepath.IsAbs(resolved) {
			homes = append(homes, resolved)
		}
	}
	return homes
}
