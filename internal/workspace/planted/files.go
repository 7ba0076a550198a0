package planted

import (
	"bytes"
	"os"
	"path"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/fsat"
	"github.com/cordon/cordon/internal/git"
	"github.com/cordon/cordon/internal/store/state"
)

// file deals with a fileEntry, by what its name means where it lies now.
func (c *cleanUp) file(dir fsat.Dir, f located, info fsat.Info, destination string) error {
	at, err := c.classify(dir, path.Dir(f.now), f.now, func(fsat.Identity) bool { return false })
	if err != nil {
		return err
	}
	original := c.originals[f.original]
	// A link of any name may stand in for the folder of hooks, or for one above that.
	if at.class == ordinary && info.IsLink() && !at.inDependency && !c.AnyGit {
		asScript := at
		asScript.class, asScript.top = script, at.path
		if !c.isGranted(asScript) && c.isControl(at.path, c.controls) {
			at = asScript
		}
	}
	if at.class != ordinary && !at.isExempt() && (at.class != script || c.isControl(at.path, c.controls)) {
		v, err := readVersion(dir, at.name)
		if err == nil && f.settled && !bytes.Equal(v.summary(fileEntry), f.written) {
			return nil // the user has saved it since
		}
		if why := c.objection(at, f.entry, original); why != "" {
			return c.take(at, why, original)
		}
		return nil
	}
	if !info.IsLink() {
		return nil
	}
	if f.now != f.path && c.leadsOutFrom(f.now, original) {
		original = nil
	}
	if v, err := readVersion(dir, at.name); err == nil && v.actsLike(original) {
		return nil // the user's own link is back in its place
	}
	if destination == "" { // its folder was closed
		destination = c.destinationOf(f.now, nil)
	}
	why := c.dangerOf(at.path, destination)
	if why != "" && !at.inDependency {
		at.class = ordinary
		return c.take(at, why, original)
	}
	if target, _ := fsat.Host.Stat(destination); why != "" || target.IsDir() {
		c.bridges[at.path] = true
	}
	return nil
}

// leadsOutFrom reports whether a version is a relative link that would be a danger at another path than its own.
func (c *cleanUp) leadsOutFrom(link string, v *version) bool {
	if v == nil || v.mode&unix.S_IFMT != unix.S_IFLNK || path.IsAbs(string(v.data)) {
		return false
	}
	return c.dangerOf(link, c.destinationOf(path.Dir(link)+"/"+string(v.data), nil)) != ""
}

// objection says why the command's file cannot stay at a site, or returns "".
func (c *cleanUp) objection(at site, e *entry, original *version) string {
	why := "git would run it, or what it names, and the command wrote it"
	if at.class == settings {
		why = "an agent would obey it, and the command wrote it"
	}
	isHarmless := func() bool {
		v, err := readVersion(at.dir, at.name)
		switch {
		case err != nil:
			return false
		case at.class == pointer:
			return v.actsLike(original) || c.isSoundPointer(at, v)
		}
		return v.actsLike(original) || c.isCopyOfRoots(at, v) || c.isCheckedOut(at, e, v)
	}
	// Asked again once nothing else can write it.
	if isHarmless() && detach(at.dir, at.name) == nil && isHarmless() {
		return ""
	}
	return why
}

func (c *cleanUp) isCheckedOut(at site, e *entry, v *version) bool {
	switch {
	case at.class == hook || v.mode&unix.S_IFMT != unix.S_IFREG:
		return false
	case c.IsCommitted == nil:
		return e.committed && at.path == e.path && bytes.Equal(v.summary(fileEntry), e.written)
	}
	return c.IsCommitted(at.path, v.mode&0o100 != 0, v.data)
}

// isCopyOfRoots reports whether a file is the same as the protected one at the top of its root, as in a new working tree.
func (c *cleanUp) isCopyOfRoots(at site, v *version) bool {
	if at.class != settings && at.class != script {
		return false
	}
	root := c.rootOf(at.path)
	for top := path.Dir(at.top); len(top) > len(root); top = path.Dir(top) {
		other := path.Join(root, at.path[len(top):])
		if !isWithinAny(other, c.Closed) {
			continue
		}
		own, err := readVersion(fsat.Host, other)
		if err == nil && v.actsLike(own) && (v.mode&unix.S_IFMT == unix.S_IFREG || c.leadsToSettingsIn(top, at.path)) {
			return true
		}
	}
	return false
}

// leadsToSettingsIn reports whether a link leads to other settings of the tree at top, which are judged themselves.
func (c *cleanUp) leadsToSettingsIn(top, link string) bool {
	destination := c.destinationOf(link, nil)
	at, _ := c.classify(-1, "", destination, nil)
	return fsat.Within(destination, top) && at.class == settings && !at.isExempt()
}

// isSoundPointer is true of a .git file that git ignores, or that leads straight to a git directory made for it.
// Any git directory in a root is the user's, or is disarmed.
func (c *cleanUp) isSoundPointer(at site, v *version) bool {
	if v.mode&unix.S_IFMT != unix.S_IFREG {
		return false
	}
	if !bytes.HasPrefix(v.data, []byte("gitdir:")) {
		return true
	}
	repo := git.Open(path.Dir(at.path))
	if repo == nil || c.rootOf(repo.Dir) == "" && !isWithinAny(repo.Dir, c.GitDirs) || !git.IsGitDir(fsat.Host, repo.Dir) {
		return false
	}
	isStraight := true // a later run could bend a link on the way
	c.destinationOf(repo.Named(), func(string) { isStraight = false })
	info, _ := fsat.Host.Stat(repo.Dir)
	isNew := c.entries[key{Identity: info.Identity}] != nil
	return isStraight && (repo.Confirmed || isNew || strings.Contains(repo.Dir, "/modules/"))
}

// isControl reports whether the config of the repository around a file makes git run it, or follow it to a program.
// cache is by working tree.
func (n *names) isControl(file string, cache map[string][]string) bool {
	repo := git.Enclosing(path.Dir(file))
	if repo == nil {
		return false
	}
	controls, known := cache[repo.Worktree]
	if !known {
		user := git.User{Home: n.Home, ConfigHome: state.XDG("XDG_CONFIG_HOME", n.Home, ".config"), Getenv: os.Getenv}
		for _, control := range repo.Controls(user) {
			destination := n.destinationOf(control, func(link string) { controls = append(controls, link) })
			controls = append(controls, destination)
		}
		cache[repo.Worktree] = controls
	}
	return isWithinAny(file, controls)
}
