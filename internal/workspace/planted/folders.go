package planted

import (
	"errors"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/fsat"
)

// maxMoved bounds the entries of a renamed folder that has to be looked through.
const maxMoved = 500_000

// errMustCopy is for a folder whose files have to be recorded one by one.
var errMustCopy = errors.New("the folder cannot be moved whole")

// errSkip is a visitor's answer for a folder that is not to be entered.
var errSkip = errors.New("skip the folder")

// walk calls visit for all that lies below the folder name, whose path is folder. It passes over what has
// gone, what belongs to somebody else, and what lies too deep for any tool to look.
func walk(parent fsat.Dir, name, folder string, visit func(dir fsat.Dir, e fsat.Entry, path string) error) error {
	var stopped error
	var enter func(parent fsat.Dir, name, folder string, depth int)
	enter = func(parent fsat.Dir, name, folder string, depth int) {
		_ = parent.EachToRead(name, depth, func(dir fsat.Dir, e fsat.Entry) error {
			if stopped != nil {
				return stopped
			}
			file := folder + "/" + e.Name
			switch err := visit(dir, e, file); {
			case err == nil && e.Type == unix.S_IFDIR:
				enter(dir, e.Name, file, depth+1)
			case !errors.Is(err, errSkip):
				stopped = err
			}
			return nil
		})
	}
	enter(parent, name, strings.TrimSuffix(folder, "/"), 0)
	return stopped
}

// holdsDependencies reports whether what lies in the folder at a site is in a dependency folder.
func (n *names) holdsDependencies(s site) bool {
	return s.inDependency || n.marks[strings.ToLower(s.name)] == dependencyMark
}

// givesMeaning reports whether what lies in the folder at a site can matter because of that.
func (s site) givesMeaning() bool {
	return s.class != ordinary && s.class != pointer || isNamedLikeHooks(s.name)
}

// moveFolder records the names below a folder that come to mean something else. What has an entry
// already needs nothing, and neither do repositories, which are the same anywhere.
func (rec *recording) moveFolder(from, to site) error {
	n := rec.names()
	if !n.AnyGit && movesLinkedGitDir(from) {
		return errMustCopy
	}
	exposed := !n.holdsDependencies(to)
	bendsLinks := strings.Count(from.path, "/") != strings.Count(to.path, "/") || n.rootOf(from.path) != n.rootOf(to.path)
	renames := from.givesMeaning() || to.givesMeaning()
	entersOrLeavesDependencies := n.holdsDependencies(from) == exposed
	if !renames && !entersOrLeavesDependencies && (!exposed || !bendsLinks) {
		return nil
	}
	if to.givesMeaning() {
		// Another sandbox may have added to it meanwhile.
		rec.steps = append(rec.steps, func() { _ = rec.lookThrough(from, to, to) }) // it has just been within the limits
	}
	return rec.lookThrough(from, to, from)
}

// movesLinkedGitDir reports whether a folder is a linked worktree's git directory, or the folder of those.
// Such a directory finds its config by a relative path, so elsewhere it would have another.
func movesLinkedGitDir(at site) bool {
	// A folder that the command has closed may be one, if it lies where they do.
	isLinked := func(folder string, isInPlace bool) bool {
		_, err := at.dir.Stat(folder + "/commondir")
		return err == nil || isInPlace && errors.Is(err, unix.EACCES)
	}
	if isLinked(at.name, strings.EqualFold(path.Base(path.Dir(at.path)), "worktrees")) {
		return true
	} else if !strings.EqualFold(at.name, "worktrees") {
		return false
	}
	entries, err := at.dir.ListPath(at.name, maxMoved)
	return err != nil || slices.ContainsFunc(entries, func(e fsat.Entry) bool { return isLinked(at.name+"/"+e.Name, true) })
}

// lookThrough goes through a folder that moves, and now lies at one of its two sites.
func (rec *recording) lookThrough(from, to, now site) error {
	n, count, isMade := rec.names(), 0, now.path == to.path
	renames := from.givesMeaning() || to.givesMeaning()
	return walk(now.dir, now.name, "", func(dir fsat.Dir, e fsat.Entry, below string) error {
		count++
		switch isDir := e.Type == unix.S_IFDIR; {
		case count > maxMoved:
			return errMustCopy
		case isDir && !renames && n.marks[strings.ToLower(e.Name)] == dependencyMark:
			return errSkip
		case isDir:
			return nil
		}
		before, err := n.classify(from.dir, path.Dir(from.path), from.path+below, rec.isKnownGitDir)
		after, afterErr := n.classify(to.dir, path.Dir(to.path), to.path+below, rec.isKnownGitDir)
		if err = errors.Join(err, afterErr); err != nil || before.class == ordinary && after.class == ordinary && e.Type != unix.S_IFLNK {
			return err
		}
		before.dir, after.dir = dir, dir
		file, err := dir.Stat(e.Name)
		if err != nil {
			return nil
		}
		losesMeaning := from.givesMeaning() && before.class != pointer || after.isExempt()
		if !isMade && (losesMeaning || before.class == ordinary) {
			if err := rec.remove(before, file); err != nil {
				return err
			}
			isPlanted := before.class != ordinary && !before.isExempt() && rec.entries[before.keyOf(file)] != nil
			rec.movesPlanted = rec.movesPlanted || isPlanted && before.class != vetted
		}
		if !n.becomesSuspect(before, after, to, file) {
			return nil
		}
		return rec.arrive(after, file, isMade)
	})
}

// becomesSuspect reports whether moving a folder to a site makes the command answerable for a file in it.
func (n *names) becomesSuspect(before, after, folder site, file fsat.Info) bool {
	exposed := before.inDependency && !after.inDependency
	switch {
	case after.class != ordinary && after.class != pointer && (folder.givesMeaning() || exposed),
		after.class == settings && before.class != settings:
		return true
	case !file.IsLink() || after.inDependency:
		return false
	case exposed:
		return true
	}
	target, _ := before.dir.Readlink(before.name)
	if path.IsAbs(target) || !strings.Contains(target, "..") {
		return false
	}
	// One that led out before is the user's own, or has its entry.
	return n.dangerOf(before.path, n.destinationOf(path.Dir(before.path)+"/"+target, nil)) == ""
}

// arrive records a file that comes to a site with its folder.
func (rec *recording) arrive(at site, file fsat.Info, isMade bool) error {
	e := at.newEntry(file, rec.removed[at.path].original)
	if known := rec.entries[e.key]; known != nil && e.original == 0 && known.path == e.path {
		e.original = known.original
	}
	if isMade {
		rec.confirm(e, at.class)
		return nil
	}
	return rec.announce(e)
}
