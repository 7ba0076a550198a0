package planted

import (
	"bytes"
	"cmp"
	"errors"
	"path"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/fsat"
	"github.com/cordon/cordon/internal/git"
)

// gitFile deals with a gitFileEntry, whichever inode has that name now.
func (c *cleanUp) gitFile(gitDir fsat.Dir, f located) error {
	at := site{dir: gitDir, name: path.Base(f.name), path: f.now + "/" + f.name, class: vetted}
	if folder := path.Dir(f.name); folder != "." {
		dir, release, err := gitDir.OpenPathForce(folder)
		if err != nil {
			return err
		}
		defer release()
		at.dir = dir
	}
	original := c.originals[f.original]
	if git.RoleOf(strings.ToLower(f.name), true) == git.ConfigRole {
		at.class = config
		return c.config(at, f.entry, original)
	}
	if info, err := at.dir.Stat(at.name); err != nil || info.IsDir() {
		return err
	}
	err := detach(at.dir, at.name)
	if original != nil && err == nil {
		if v, err := readVersion(at.dir, at.name); err == nil && v.actsLike(original) {
			return nil
		}
	}
	if why := cmp.Or(err, git.VetFile(gitDir, f.now, f.name)); why != nil {
		return c.take(at, why.Error(), original)
	}
	return nil
}

func (c *cleanUp) config(at site, e *entry, original *version) error {
	err := detach(at.dir, at.name)
	current, readErr := readVersion(at.dir, at.name)
	switch {
	case fsat.Absent(readErr):
		return nil
	case readErr == nil && err == nil && current.actsLike(original):
		return nil
	case readErr != nil || err != nil || current.mode&unix.S_IFMT != unix.S_IFREG:
		return c.take(at, "cordon cannot check it, and the command wrote it", original)
	}
	c.cleanConfigs[at.path] = true
	written := current.data
	if e.settled {
		written = e.written
	}
	clean := *current
	if original != nil && original.mode&unix.S_IFMT == unix.S_IFREG {
		clean.mode = original.mode
	} else {
		original = nil
	}
	var why string
	clean.data, why = git.CleanConfig(original.contents(), written, current.data)
	switch {
	case why != "":
		return c.take(at, why, &clean)
	case bytes.Equal(clean.data, current.data):
		return nil
	}
	return clean.replace(at.dir, at.name)
}

// repository disarms a git directory that the command completed.
func (c *cleanUp) repository(parent, gitDir fsat.Dir, f located) error {
	for _, name := range []string{"config", "config.worktree", "index"} {
		_ = detach(gitDir, name) // one that is too large for that is taken, as it cannot be read either
	}
	take := func(dir fsat.Dir, name, file, why string) error {
		if c.cleanConfigs[file] {
			return git.ErrUsersConfig
		}
		info, _ := dir.Stat(name)
		// The host's git writes a config or an index anew, with what the command had put in it.
		lower := strings.ToLower(name)
		isRewritten := git.RoleOf(lower, true) == git.ConfigRole || lower == "index"
		if info.Born > f.since && !isRewritten {
			return nil
		}
		return c.take(site{dir: dir, name: name, path: file, class: hook}, why, nil)
	}
	name := path.Base(f.now)
	err := git.DisarmGitDir(parent, name, f.now, take)
	if err == nil || fsat.Absent(err) {
		return nil
	}
	// Without these git does not take the folder for a repository.
	why := "cordon cannot check its repository: " + err.Error()
	err = nil
	for _, name := range []string{"HEAD", "worktrees"} {
		if info, _ := gitDir.Stat(name); info.Exists() {
			err = errors.Join(err, c.take(site{dir: gitDir, name: name, path: f.now + "/" + name, class: hook}, why, nil))
		}
	}
	return err
}
