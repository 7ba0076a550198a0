package git

import (
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/fsat"
)

// role is what a path of a git directory is to git. It follows from the spelling, so nothing that the command makes
// or removes can change it, but for what modules.go says. The names are an allow list: any other spelling is control.
type role uint8

const (
	// control can make git run a program, or is unknown.
	control role = iota
	// folder is one whose name git looks for.
	folder
	// plainData is changed in place.
	plainData
	// history is data whose loss cannot be made good.
	history
	// transient is a lock or another file that its maker renames into place.
	transient
	// template is what git init copies. It is data in a git directory that the command made, and otherwise control.
	template
	// hook is a program in the hooks folder.
	hook

	// The files of the remaining roles are vetted.

	indexFile
	sharedIndex
	headFile
	configFile
	stateFile
	// commonFile and backPointer tie a linked worktree's git directory to the repository and to the working tree.
	commonFile
	backPointer
	// pointer is a .git that is a file.
	pointer
)

func (r role) isVetted() bool { return r >= indexFile }

const (
	// repositoryFiles belong to all working trees of a repository, and treeFiles to one.
	repositoryFiles = "packed-refs.new gc.pid gc.log maintenance"
	treeFiles       = `AUTO_MERGE ADD_EDIT.patch addp-hunk-edit.diff EDIT_DESCRIPTION NOTES_MERGE_PARTIAL NOTES_MERGE_REF
		REPLACE_EDITOBJ rebased-patches locked lint-staged_unstaged.patch`
	// vettedState are the files that checkState looks into.
	vettedState = `git-rebase-todo todo merge_rr strategy strategy_opts opts apply-opt autostash merge_autostash
		bisect_start bisect_terms bisect_names`
	capitals = "ABCDEFGHIJKLMNOPQRSTUVWXYZ_"
)

// location is a path, as the innermost git directory that holds it sees it.
type location struct {
	// dir is that directory, and common the one with its config.
	dir, common string
	// name is relative to dir. It is empty for dir itself, and for a folder on the way to a submodule's.
	name string
	role role
	// inModules says that dir lies below the modules folder of another.
	inModules bool
}

func (l location) isLinked() bool { return l.dir != l.common }

// locateIn finds the place of path, which lies in the git directory dir. isFolder says that it is one, or is to be.
func locateIn(dir, common, path string, isFolder bool) location {
	return location{dir: dir, common: common, inModules: isBelowModules(dir)}.descend(path, isFolder)
}

func (l location) descend(path string, isFolder bool) location {
	l.name = strings.TrimPrefix(path[len(l.dir):], "/")
	top, rest, _ := strings.Cut(l.name, "/")
	switch {
	case rest != "" && top == "worktrees" && !l.isLinked():
		id, _, _ := strings.Cut(rest, "/")
		return location{dir: l.dir + "/worktrees/" + id, common: l.dir, inModules: l.inModules}.descend(path, isFolder)
	case rest != "" && top == "modules":
		if module, ok := moduleOf(l.dir+"/modules/", rest, isFolder); ok {
			return location{dir: module, common: module, inModules: true}.descend(path, isFolder)
		}
	case l.inModules && (startsRepository(top, rest) || l.liesInRepository()):
		l.role = control
	default:
		l.role = l.classify()
	}
	return l
}

func (l location) classify() role {
	top, rest, _ := strings.Cut(l.name, "/")
	switch {
	case l.name == "":
		return folder
	case hasShortName(l.name), l.isLinked() && top == "objects":
		return control
	case slices.Contains(DataDirs, top):
		return l.classifyData(top, rest)
	case slices.Contains(operationDirs, top):
		return classifyState(top, rest)
	case rest == "" && oneOf("hooks info branches modules worktrees", top):
		return folder
	case strings.Contains(rest, "/"):
		return control
	case top == "hooks" && !strings.HasSuffix(rest, ".sample"):
		return hook
	case top == "info" && (rest == "refs" || strings.HasPrefix(rest, "refs_")): // git gc lists the refs there
		return plainData
	case top == "hooks", top == "info":
		return template
	case rest != "":
		return control
	}
	return l.classifyFile(top)
}

func (l location) classifyData(top, rest string) role {
	if rest == "" || l.name == "objects/info" || l.name == "lfs/objects" {
		return folder
	}
	isTemporary := false
	for part := range strings.SplitSeq(strings.TrimPrefix(rest, "objects/"), "/") {
		// Git moves all of a temporary object folder into the real one.
		if top == "objects" && (fsat.MayAlias(part, "alternates") || fsat.MayAlias(part, "http-alternates")) {
			return control
		}
		isTemporary = isTemporary || strings.HasPrefix(part, "tmp") || strings.HasPrefix(part, ".tmp")
	}
	switch {
	case strings.HasSuffix(rest, ".lock"):
		return transient
	case top == "objects" && isTemporary, top == "rr-cache", top == "lfs" && !strings.HasPrefix(rest, "objects/"):
		return plainData
	}
	return history
}

func classifyState(top, name string) role {
	switch lower := strings.ToLower(name); {
	case name == "":
		return folder
	case strings.Contains(name, "/") || !isPlain(name):
		return control
	case isKnownState(top + "/" + lower):
		return stateRole(lower)
	case madeOf(letters+"-_", name) && name == lower && !strings.HasPrefix(name, "sed"):
		return control // a later git's, perhaps
	}
	return transient // a lock, or an editor's
}

func stateRole(lower string) role {
	if oneOf(vettedState, lower) {
		return stateFile
	}
	return plainData
}

// classifyFile gives the role of a name at the top of a git directory.
func (l location) classifyFile(name string) role {
	if base, isLock := strings.CutSuffix(name, ".lock"); isLock {
		if r := l.classifyFile(base); r == control || r == template {
			return control
		}
		return transient
	}
	switch isCapital := madeOf(capitals, name); {
	case name == "HEAD":
		return headFile
	case name == "index":
		return indexFile
	case name == "config" && !l.isLinked(), name == "config.worktree":
		return configFile
	case name == "commondir" && l.isLinked():
		return commonFile
	case name == "gitdir" && l.isLinked():
		return backPointer
	case name == "description":
		return template
	case name == "packed-refs", name == "shallow":
		return history
	case strings.HasPrefix(name, sharedPrefix) && isObjectName(name[len(sharedPrefix):]):
		return sharedIndex
	case isCapital && isKnownState(strings.ToLower(name)):
		return stateRole(strings.ToLower(name))
	case name == "gc.pid", name == "packed-refs.new": // the host's git must not find those of a run that has ended
		return transient
	case isCapital && (strings.HasSuffix(name, "_HEAD") || strings.HasSuffix(name, "MSG")),
		oneOf(repositoryFiles, name), oneOf(treeFiles, name):
		return plainData
	case isTemporaryName(name):
		return transient
	}
	return control
}

func isTemporaryName(name string) bool {
	for _, prefix := range []string{"index.stash.", "next-index-", "sharedindex_", "shallow_", "index_"} {
		if rest, ok := strings.CutPrefix(name, prefix); ok {
			return madeOf(letters+digits, rest)
		}
	}
	// The swap and backup files of an editor that has a commit message open.
	return isProbe(name) || name == "4913" || strings.Contains(name, "MSG") && isPlain(name)
}

// isProbe reports whether git init could have chosen name to try a symbolic link out.
func isProbe(name string) bool {
	return len(name) == len("tXXXXXX") && name[0] == 't' && madeOf(letters+digits, name)
}

// isPlain reports whether no file system takes name for another, but for its case.
func isPlain(name string) bool {
	return madeOf(letters+digits+"-_.~#+@=,", name) && !strings.HasSuffix(name, ".") && !hasShortName(name)
}

// hasShortName reports whether FAT or NTFS could take a part of path for the short form of a longer name.
func hasShortName(path string) bool {
	for _, after := range strings.Split(path, "~")[1:] {
		if after != "" && strings.Contains(digits, after[:1]) {
			return true
		}
	}
	return false
}

// belongsToTree reports whether the path is one that each working tree has for itself.
// Git gc locks the HEAD of every tree, to expire its log.
func (l location) belongsToTree() bool {
	top, _, _ := strings.Cut(l.name, "/")
	base := strings.TrimSuffix(top, ".lock")
	return !slices.Contains(DataDirs, top) && top != "HEAD.lock" && !oneOf(repositoryFiles, base) &&
		!oneOf("config packed-refs shallow info worktrees", base) && !strings.HasPrefix(top, "shallow_")
}
