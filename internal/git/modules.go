package git

import (
	"path"
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/fsat"
	"github.com/cordon/cordon/internal/workspace/writes"
)

// The host's git takes any folder below modules for the git directory of the submodule with that name, if it holds
// a HEAD and either a commondir, or objects and refs. The command can name any submodule in .gitmodules. So each folder
// there is either judged as a git directory, or kept from becoming one.
//
// A folder's HEAD decides where a name ends, and the command can add or remove the HEAD of a module that it has made.
// So whatever is allowed by one reading of a path must be harmless by the other too.

// mayExist counts a path that cannot be looked at as being there.
func mayExist(hostPath string) bool {
	_, err := fsat.Host.Stat(hostPath)
	return !fsat.Absent(err)
}

// isBelowModules reports whether dir lies in the modules folder of a git directory.
func isBelowModules(dir string) bool {
	for {
		i := strings.LastIndex(dir, "/modules/")
		if i < 0 {
			return false
		}
		if mayExist(dir[:i] + "/HEAD") {
			return true
		}
		dir = dir[:i+1]
	}
}

// moduleOf returns the submodule's git directory at the start of a path below modules, which ends in a slash.
// A name can hold slashes, so it ends before the first part that is one of a git directory's own.
func moduleOf(modules, below string, isFolder bool) (dir string, ok bool) {
	parts := strings.Split(below, "/")
	for i, part := range parts {
		if i > 0 && (isReserved(part) || isKnownName(part)) {
			dir = modules + strings.Join(parts[:i], "/")
			if !mayContinueName(parts[i:], isFolder) || mayExist(dir+"/HEAD") {
				return dir, true
			}
		}
		if hasShortName(part) {
			return "", false
		}
	}
	return modules + below, true
}

func isKnownName(name string) bool { return location{name: name}.classify() != control }

// mayContinueName reports whether the first of the remaining parts can belong to a submodule's name, as in deploy/config.
func mayContinueName(parts []string, isFolder bool) bool {
	switch {
	case len(parts) == 1 && !isFolder, endsName(parts[0]):
		return false
	case len(parts) == 2 && !isFolder && oneOf("hooks info", fsat.Fold(parts[0])):
		// Git init copies its template before it writes HEAD.
		return isKnownName(parts[1]) && !IsHookName(fsat.Fold(parts[1]))
	}
	return true
}

// endsName reports whether a git directory cannot safely lie at this name of a folder that may become one too.
func endsName(part string) bool {
	part = fsat.Fold(part)
	return slices.Contains(DataDirs, part) || slices.Contains(operationDirs, part) ||
		oneOf("head commondir remotes branches modules worktrees", part)
}

// isReserved reports whether a file system may take name for one that means something in a git directory.
func isReserved(name string) bool {
	return endsName(name) || oneOf("config config.worktree index hooks info", fsat.Fold(name))
}

// startsRepository reports whether rest, in the folder top of a submodule's git directory, could make a git directory
// of a folder whose config nobody vets, or be a file of one.
func startsRepository(top, rest string) bool {
	switch first, below, _ := strings.Cut(rest, "/"); {
	case rest == "":
		return false
	case top == "info":
		return !oneOf("exclude attributes grafts sparse-checkout refs", rest) && !strings.HasPrefix(rest, "refs_")
	case top == "lfs" && fsat.MayAlias(first, "HEAD"):
		return true
	case top == "lfs" && first == "objects":
		rest = below
	}
	// The host's git can supply the objects folder too, by fetching a branch of that name from a remote of the command's.
	return slices.ContainsFunc(strings.Split(rest, "/"), func(part string) bool {
		return oneOf("objects commondir config config.worktree hooks", fsat.Fold(part))
	})
}

// liesInRepository reports whether a folder between l.dir and the place has objects of the host's making, and has or
// is to get refs. That is so for a submodule named app/logs which the launch did not find checked out.
func (l location) liesInRepository() bool {
	dir := l.dir
	for parts := strings.Split(l.name, "/"); len(parts) > 1; parts = parts[1:] {
		dir += "/" + parts[0]
		if mayExist(dir+"/objects") && (fsat.MayAlias(parts[1], "refs") || mayExist(dir+"/refs")) {
			return true
		}
	}
	return false
}

// explainModuleRefusal rewords a refusal that is due to the name of a submodule, or of one of its refs.
func explainModuleRefusal(r *writes.Refusal, at site) {
	top, rest, _ := strings.Cut(at.name, "/")
	parent := at.dir + "/" + top
	if at.name == "" {
		parent = path.Dir(at.dir)
	}
	switch owner := path.Dir(parent); {
	case endsName(path.Base(parent)) && isBelowModules(owner) && !mayExist(owner+"/HEAD"):
		r.Rule = "a submodule with " + path.Base(parent) + " in its name cannot be told from another's files; " +
			"initialise it outside the sandbox, or add it with another --name"
	case oneOf("refs logs", top) && startsRepository(top, rest):
		r.Rule = "git on the host could take its folder for a submodule's repository; give the ref another name"
	}
}
