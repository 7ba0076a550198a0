package git

import (
	"errors"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/workspace/writes"
)

// The rules, as they complete "refused to write PATH: ".
var (
	errReadOnly  = errors.New("the repository is read-only")
	errControl   = errors.New("it is none of git's data, and could make git on the host run a program")
	errOtherTree = errors.New("it belongs to another working tree; do this there, or outside the sandbox")
	errLink      = errors.New("git on the host would read or write through a link there")
	errSpecial   = errors.New("git keeps no such kind of file there")
	errMove      = errors.New("a folder cannot be moved into, out of or within a git directory")
	errCrossing  = errors.New("a file is copied into or out of a git directory, not moved")
	errHistory   = errors.New("it is part of the repository's history, which only git may remove or overwrite")
	errNeeded    = errors.New("git on the host needs it as it is")
	errInPlace   = errors.New("it may be replaced only as git does, through its lock file")
	errPointer   = errors.New("it would lead git on the host to a repository that the command chose")
	errUntie     = errors.New("it ties a working tree to its repository; git submodule deinit or git worktree remove removes it")
	errForeign   = errors.New("another git holds it, or has left it behind; if none runs, remove it outside the sandbox")
	errTooMany   = errors.New("the command holds too many of git's locks")
)

var allow = writes.Decision{Allow: true}

func refuse(hostPath string, why error) writes.Decision {
	r := refusal(hostPath, why)
	switch why {
	case errReadOnly:
		r.Fix = fixCommit
	case errForeign, errTooMany, errOtherTree:
		r.Fix = nil
	case errCrossing:
		r.Errno = unix.EXDEV // on which mv copies
	}
	return writes.Decision{Refusal: r}
}

func (g *Gate) judge(c *writes.Change, at, from site) writes.Decision {
	switch {
	case !at.guarded && !from.guarded:
		return writes.Decision{Refusal: g.checkMove(c)}
	case !at.guarded && c.Protected, !from.guarded && c.From.Protected:
		return writes.Decision{}
	case at.store != "":
		return judgeStore(c, at, from)
	case g.expiresOtherTables(c, at, from):
		return writes.Decision{Instead: func() (int, error) { return -1, unix.Unlinkat(int(c.From.Dir), c.From.Name, 0) }}
	case expiresOtherLog(c, at, from):
		at.otherTree, from.otherTree = false, false
	}
	for _, s := range []site{at, from} {
		switch {
		case !s.guarded:
		case !s.open && s.store == "" && (c.Protected || c.From.Protected):
			return writes.Decision{} // the plan refuses, and finds the fix
		case !s.open && s.checkName() == nil:
			return refuse(s.path, errReadOnly)
		case s.role == hook && s.made && c.Op == writes.Create:
			return judgeNewHook(c, s)
		case s.role == hook && s.made && c.Op == writes.Unlink:
		case s.checkName() != nil:
			return refuse(s.path, s.checkName())
		}
	}
	var err error
	if at.role == pointer && c.Op == writes.Mkdir {
		err = g.checkNewCheckout(at.checkout, Future(at.checkout))
	} else if at.role == pointer {
		err = g.checkMayPoint(at)
	}
	if err != nil {
		return refuse(at.path, err)
	}
	switch c.Op {
	case writes.Link:
		return judgeLink(c, at, from)
	case writes.Rename, writes.Exchange:
		return g.judgeRename(c, at, from)
	case writes.Create, writes.Open:
		return g.judgeOpen(c, at)
	}
	if err := g.checkEntry(c, at); err != nil {
		return refuse(at.path, err)
	}
	return allow
}

// checkName refuses a place at which nothing may change.
func (s site) checkName() error {
	isSettled := s.role == template || s.role == configFile && s.name != "config"
	switch {
	case s.role == control, s.role == hook, isSettled && !s.made:
		return errControl
	case s.otherTree:
		return errOtherTree
	}
	return nil
}

// checkEntry judges the changes that give a file no contents.
func (g *Gate) checkEntry(c *writes.Change, at site) error {
	if at.role == transient && c.Info.Exists() && !g.own.is(&c.Place) {
		// An editor on the host leaves its backup of a rebase's list, and git must clear the folder.
		if c.Op != writes.Unlink || !strings.HasSuffix(c.Name, "~") {
			return errForeign
		}
	}
	switch c.Op {
	case writes.Mkdir:
		top, _, _ := strings.Cut(at.name, "/")
		isData := at.role != transient && slices.Contains(DataDirs, top)
		if at.role == folder || at.role == pointer || isData {
			return nil
		}
		return errSpecial
	case writes.Symlink:
		if isProbe(at.name) && c.Target == "testing" {
			return nil
		}
		return errLink
	case writes.SetMode, writes.SetAttributes:
		return checkMetadata(c, at)
	case writes.Unlink, writes.Rmdir:
		return g.checkRemoval(c, at, &c.Place)
	}
	return errSpecial
}

// isEssential reports whether git passes the repository by if it cannot read this.
// It would then take whatever looks like a repository in the working tree, or above it.
func (s site) isEssential() bool {
	return s.role == headFile || s.role == folder && oneOf(". objects refs", path.Clean(s.name))
}

func checkMetadata(c *writes.Change, at site) error {
	needed := uint32(0o400)
	if c.Info.IsDir() {
		needed = 0o700
	}
	switch {
	case c.Op == writes.SetMode && c.Mode&needed == needed && c.Mode&^c.Info.Perm()&0o002 == 0:
		return nil
	case c.Op == writes.SetMode:
		return errNeeded
	case at.role == sharedIndex: // git touches it
		return nil
	case at.role == folder && !at.made, at.role.isVetted(): // an ACL changes the mode too
		return errNeeded
	}
	return nil
}

// checkRemoval judges the loss of what is at p, by any means.
func (g *Gate) checkRemoval(c *writes.Change, at site, p *writes.Place) error {
	switch {
	case at.made, at.role == plainData, at.role == transient, at.role == stateFile:
		return nil
	case at.role == sharedIndex && restsOn(p, at):
		return errNeeded
	case at.name == "" && c.Op == writes.Rmdir: // git tries this on the folders above whatever it removes
		return nil
	case at.role == folder && (at.isEssential() && !at.isLinked() || !p.Info.IsDir()):
		return errNeeded
	case at.role == configFile, at.role == headFile && !at.isLinked():
		return errNeeded
	case p.Info.IsDir(): // it is empty
		return nil
	case g.holdsLockOf(at), isGit(c.Caller):
		return nil
	case at.role == pointer && g.mayRemovePointer(at.checkout):
		return nil
	case at.role == pointer:
		return errUntie
	}
	return errHistory
}

// holdsLockOf reports whether the command has locked a ref, as every git library does to delete it or its log.
func (g *Gate) holdsLockOf(at site) bool {
	return at.role == history && g.own.has(at.dir+"/"+strings.TrimPrefix(at.name, "logs/")+".lock")
}

// isGit tells git gc from rm -rf. It is no wall: a hostile command could as well have git expire and prune everything.
func isGit(caller writes.Caller) bool {
	name := path.Base(caller.Command()[0])
	return name == "git" || strings.HasPrefix(name, "git-")
}

func (g *Gate) judgeOpen(c *writes.Change, at site) writes.Decision {
	var err error
	switch isNew := c.Op == writes.Create; {
	case at.role == folder:
		err = errSpecial
	case at.role == transient && isNew && g.own.isFull():
		err = errTooMany
	case at.role == transient && !isNew && !g.own.is(&c.Place):
		err = errForeign
	case at.role == history && !isNew && c.Flags&(unix.O_APPEND|unix.O_TRUNC) != unix.O_APPEND:
		err = g.checkRemoval(c, at, &c.Place)
	case at.role == history && c.Flags&unix.O_EXCL != 0 && mayBeStray(at.name):
		// An editor's temporary file, which it could not remove again. Git would take it for a ref, or a bad object.
		err = g.checkRemoval(c, at, &c.Place)
	case !at.role.isVetted():
	case at.role == stateFile, at.role == pointer, at.role == backPointer, isNew && at.made && at.role > sharedIndex:
		return writes.Decision{Instead: func() (int, error) { return g.openDraft(c, at) }}
	default:
		err = errInPlace
	}
	if err != nil {
		return refuse(at.path, err)
	}
	return allow
}

// mayBeStray reports whether a name is among the refs, or among the loose objects without being one.
func mayBeStray(name string) bool {
	folder, base := path.Split(name)
	isLoose := strings.HasPrefix(folder, "objects/") && len(folder) == len("objects/xx/")
	return strings.HasPrefix(name, "refs/") || strings.HasPrefix(name, "logs/") || isLoose && strings.Trim(base, "0123456789abcdef") != ""
}

// judgeNewHook lets git init copy the hooks of the user's template, under a name that git does not run.
// That name is NAME.untrusted.sample. Git writes HEAD only afterwards.
func judgeNewHook(c *writes.Change, at site) writes.Decision {
	if head, _ := c.Dir.Stat("../HEAD"); head.Exists() {
		return refuse(at.path, errControl)
	}
	return writes.Decision{Instead: func() (int, error) {
		return c.Dir.Open(c.Name+".untrusted.sample", unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL, c.Mode&^c.Caller.Umask())
	}}
}

// judgeLink allows the links by which git files an object, and by which a local clone shares one.
func judgeLink(c *writes.Change, at, from site) writes.Decision {
	for _, s := range []site{at, from} {
		isObject := strings.HasPrefix(s.name, "objects/") || strings.HasPrefix(s.name, "lfs/")
		if s.guarded && (!isObject || s.role != plainData && s.role != history || !c.From.Info.IsRegular()) {
			return refuse(s.path, errLink)
		}
	}
	return allow
}

func (g *Gate) judgeRename(c *writes.Change, at, from site) writes.Decision {
	guarded := at
	if !at.guarded {
		guarded = from
	}
	switch {
	case movesFolder(c):
		return refuse(guarded.path, errMove)
	case c.From.Info.IsLink():
		return refuse(guarded.path, errLink)
	case !c.From.Info.IsRegular(), at.role == folder:
		return refuse(guarded.path, errSpecial)
	case !at.guarded || !from.guarded:
		// Outside, another sandbox could put a link in the file's place before it is moved.
		return refuse(guarded.path, errCrossing)
	case from.role == transient && !g.own.is(&c.From):
		return refuse(from.path, errForeign)
	case from.role.isVetted() && from.role != stateFile:
		return refuse(from.path, errNeeded)
	}
	if err := g.checkRemoval(c, from, &c.From); err != nil {
		return refuse(from.path, err)
	}
	switch {
	case at.role.isVetted():
		return g.judgeReplacement(c, at, from)
	case at.role == transient:
		return g.judgeTransientRename(c, at, from)
	case at.role == history && c.Info.Exists() && from.role != transient && from.role != plainData:
		if err := g.checkRemoval(c, at, &c.Place); err != nil {
			return refuse(at.path, err)
		}
	}
	return allow
}

// judgeTransientRename serves a hook that changes the index while git holds it as index.lock, and editors' backups.
func (g *Gate) judgeTransientRename(c *writes.Change, at, from site) writes.Decision {
	switch {
	case from.role != transient && path.Dir(from.path) != path.Dir(at.path):
		return refuse(at.path, errCrossing)
	case g.own.is(&c.Place):
		return allow
	case c.Info.Exists():
		return refuse(at.path, errForeign)
	}
	// The host's git may take the lock at this moment, and would install what replaced it.
	return writes.Decision{Instead: func() (int, error) { return -1, c.From.Dir.Rename(c.From.Name, c.Dir, c.Name) }}
}

func (g *Gate) judgeReplacement(c *writes.Change, at, from site) writes.Decision {
	// The index and the config are judged by what changes, so they must stand still meanwhile.
	if (at.role == indexFile || at.role == configFile) && from.path != at.path+".lock" || at.role == commonFile {
		return refuse(at.path, errInPlace)
	}
	return writes.Decision{Instead: func() (int, error) { return -1, g.installCopy(c, at) }}
}
