package git

import (
	"bytes"
	"errors"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/fsat"
)

// QuarantineFunc takes name out of dir, where its full path is path, and tells the user why.
type QuarantineFunc func(dir fsat.Dir, name, path, why string) error

const (
	whyProgram = "git would run it, or what it names"
	whyLink    = "git would read or write through this link"
	// maxNesting bounds submodules within submodules.
	maxNesting = 16
)

// Disarm takes from the new repository at worktree all that makes git run a
// program, and leaves its history. dir is worktree, open. No sandbox that can
// write it may be running.
func Disarm(dir fsat.Dir, worktree string, untracked Untracked, take QuarantineFunc) error {
	return disarmer{take, untracked}.worktree(dir, worktree, nil, 0)
}

type disarmer struct {
	take      QuarantineFunc
	untracked Untracked
}

// worktree deals with dir's .git. A .git file may lead only into modules, the
// git directories of the enclosing repository's submodules.
func (d disarmer) worktree(dir fsat.Dir, path string, modules []string, nesting int) error {
	info, err := dir.Stat(".git")
	if fsat.Absent(err) {
		return nil
	}
	gitdir, parent, name := path+"/.git", dir, ".git"
	if info.IsRegular() {
		pointer, _ := dir.ReadFile(".git", unix.PathMax)
		target, _ := strings.CutPrefix(strings.TrimRight(string(pointer), "\r\n"), "gitdir: ")
		target = canonical(relativeTo(path, target))
		if slices.Contains(modules, target) {
			// The pointer may pass through links that a later run could bend.
			relative, _ := filepath.Rel(path, target)
			if replace(dir, ".git", []byte("gitdir: "+relative+"\n")) == nil {
				gitdir, parent, name = target, fsat.Host, target
				info, _ = parent.Stat(name)
			}
		}
	}
	if !info.IsDir() || nesting > maxNesting {
		return d.take(dir, ".git", path+"/.git", whyProgram)
	}
	var found []string
	if err := d.gitdir(parent, name, gitdir, 0, &found); err != nil {
		return d.take(dir, ".git", path+"/.git", "cordon cannot check it: "+err.Error())
	}
	opened, release, err := parent.OpenForce(name)
	if err != nil {
		return err
	}
	defer release()
	index, err := opened.ReadFile("index", maxIndex)
	var links []string
	if _, statErr := opened.Stat("index"); fsat.Absent(statErr) {
		return nil
	} else if err == nil {
		links, err = d.untracked.vetIndex(index, hashSize(configOf(opened, gitdir)), filesOf(opened, ""), path)
	}
	if err == nil {
		err = d.submodules(dir, path, links, found, nesting)
	}
	if err != nil { // with no index, git enters no submodule
		return d.take(opened, "index", gitdir+"/index", err.Error())
	}
	return nil
}

// configOf returns the config of the disarmed git directory at path, which is open as dir.
func configOf(dir fsat.Dir, path string) []setting {
	if _, err := dir.Stat("commondir"); err == nil { // only "../.." has been let stay
		return readConfig(fsat.Host, filepath.Join(path, "../../config"))
	}
	return readConfig(dir, "config")
}

// submodules disarms the repositories at links, and all that lie in the sparse folders among them.
func (d disarmer) submodules(dir fsat.Dir, path string, links, modules []string, nesting int) (err error) {
	for _, link := range links {
		link, sparse := strings.CutSuffix(link, "/")
		full := filepath.Join(path, link)
		sub, release, openErr := dir.OpenPathForce(link)
		if fsat.Absent(openErr) || errors.Is(openErr, unix.ELOOP) {
			continue
		} else if openErr != nil {
			err = errors.Join(err, openErr)
			continue
		}
		if sparse {
			err = errors.Join(err, d.untracked.refuseBelow(full), d.search(sub, ".", full, modules, nesting+1, 0))
		} else {
			err = errors.Join(err, d.worktree(sub, full, modules, nesting+1))
		}
		release()
	}
	return err
}

// search disarms every repository at or below the folder name.
func (d disarmer) search(parent fsat.Dir, name, path string, modules []string, nesting, depth int) error {
	return parent.Each(name, depth, func(dir fsat.Dir, e fsat.Entry) error {
		switch {
		case strings.EqualFold(e.Name, ".git"):
			return d.worktree(dir, path, modules, nesting)
		case e.Type == unix.S_IFDIR:
			return d.search(dir, e.Name, path+"/"+e.Name, modules, nesting, depth+1)
		}
		return nil
	})
}

// gitdir cleans one git directory, and adds those that it finds below it to found.
func (d disarmer) gitdir(parent fsat.Dir, name, path string, depth int, found *[]string) error {
	return parent.Each(name, depth, func(dir fsat.Dir, e fsat.Entry) error {
		child, isDir := path+"/"+e.Name, e.Type == unix.S_IFDIR
		// On a file system that ignores case, git finds these under any spelling.
		switch lower := strings.ToLower(e.Name); {
		case e.Type == unix.S_IFLNK:
			return d.take(dir, e.Name, child, whyLink)
		case lower == "config", lower == "config.worktree":
			return d.config(dir, e.Name, child)
		case lower == "commondir":
			if data, _ := dir.ReadFile(e.Name, 16); string(data) == "../..\n" &&
				filepath.Base(filepath.Dir(path)) == "worktrees" && depth > 0 {
				return replace(dir, e.Name, data)
			}
			return d.take(dir, e.Name, child, whyProgram)
		case lower == "hooks" && !isDir:
			return d.take(dir, e.Name, child, whyProgram)
		case lower == "hooks":
			return dir.Each(e.Name, depth+1, func(hooks fsat.Dir, hook fsat.Entry) error {
				if strings.HasSuffix(hook.Name, ".sample") && hook.Type == unix.S_IFREG {
					return nil
				}
				return d.take(hooks, hook.Name, child+"/"+hook.Name, whyProgram)
			})
		case isDir && (lower == "remotes" || lower == "branches"):
			// Files here define remotes as the config does, so their URLs could name a helper.
			return dir.Each(e.Name, depth+1, func(remotes fsat.Dir, remote fsat.Entry) error {
				return d.take(remotes, remote.Name, child+"/"+remote.Name, whyProgram)
			})
		case isDir && slices.Contains(operationDirs, lower):
			return d.operation(dir, e.Name, child, depth+1)
		case isState(e.Name):
			return d.stateFile(dir, e.Name, child, e.Name)
		case isDir && (lower == "modules" || lower == "worktrees"):
			return d.container(dir, e.Name, child, depth+1, found)
		case isDir:
			return d.data(dir, e.Name, child, depth+1)
		}
		return d.part(dir, e.Name, child)
	})
}

// container walks down to the git directories in modules/, whose names may hold slashes.
func (d disarmer) container(parent fsat.Dir, name, path string, depth int, found *[]string) error {
	return parent.Each(name, depth, func(dir fsat.Dir, e fsat.Entry) error {
		child := path + "/" + e.Name
		if e.Type == unix.S_IFLNK {
			return d.take(dir, e.Name, child, whyLink)
		} else if e.Type != unix.S_IFDIR {
			return nil
		}
		if _, err := dir.Stat(e.Name + "/HEAD"); fsat.Absent(err) {
			return d.container(dir, e.Name, child, depth+1, found)
		}
		*found = append(*found, child)
		return d.gitdir(dir, e.Name, child, depth+1, found)
	})
}

// operation cleans the folder of an unfinished rebase, am or cherry-pick.
func (d disarmer) operation(parent fsat.Dir, name, path string, depth int) error {
	err := parent.Each(name, depth, func(dir fsat.Dir, e fsat.Entry) error {
		return d.stateFile(dir, e.Name, path+"/"+e.Name, name+"/"+e.Name)
	})
	if fsat.Absent(err) { // the operation has just ended
		return nil
	}
	return err
}

// stateFile takes a file of an unfinished operation unless it is harmless. key is its path in the git directory.
func (d disarmer) stateFile(dir fsat.Dir, name, path, key string) error {
	data, err := dir.ReadFile(name, maxIndex)
	if fsat.Absent(err) {
		return nil
	} else if err == nil {
		err = vetState(key, data)
	}
	if err != nil {
		return d.take(dir, name, path, err.Error())
	}
	return d.part(dir, name, path)
}

// data takes the links from a folder of git's data.
func (d disarmer) data(parent fsat.Dir, name, path string, depth int) error {
	err := parent.Each(name, depth, func(dir fsat.Dir, e fsat.Entry) error {
		switch e.Type {
		case unix.S_IFLNK:
			return d.take(dir, e.Name, path+"/"+e.Name, whyLink)
		case unix.S_IFDIR:
			return d.data(dir, e.Name, path+"/"+e.Name, depth+1)
		}
		return nil
	})
	switch {
	case errors.Is(err, fsat.ErrTooDeep):
		return d.take(parent, name, path, err.Error())
	case fsat.Absent(err): // git removes the folders that it has emptied
		return nil
	}
	return err
}

func (d disarmer) config(dir fsat.Dir, name, path string) error {
	data, readErr := dir.ReadFile(name, maxConfig)
	settings, syntaxErr := parseConfig(data)
	kept := slices.DeleteFunc(slices.Clone(settings), func(s setting) bool { return !s.inert() })
	// Git writes core.worktree for every submodule and does without it, so that is no news.
	dropped := slices.ContainsFunc(settings, func(s setting) bool { return !s.inert() && s.key != "worktree" })
	if dropped || readErr != nil || syntaxErr != nil {
		if err := d.take(dir, name, path, whyConfig(settings)); errors.Is(err, ErrUsersConfig) {
			return nil
		} else if err != nil {
			return err
		}
	} else if len(kept) == len(settings) && bytes.Equal(data, formatConfig(kept)) {
		return d.part(dir, name, path)
	}
	// Written anew, so that git cannot read it otherwise than cordon did.
	return replace(dir, name, formatConfig(kept))
}

// whyConfig names the first setting that is not kept. Its subsection and value may hold a secret.
func whyConfig(settings []setting) string {
	for _, s := range settings {
		if !s.inert() && s.key != "worktree" {
			return "its " + s.section + "." + s.key + " is not known to be harmless; the harmless settings were kept"
		}
	}
	return "git or cordon cannot read all of it; the harmless settings were kept"
}

// part gives a file an inode of its own. A hard link in the working tree would
// let a later run write it, though the git directory is read-only by then.
func (d disarmer) part(dir fsat.Dir, name, path string) error {
	info, _ := dir.Stat(name)
	if info.Links <= 1 || !info.IsRegular() {
		return nil
	}
	if data, err := dir.ReadFile(name, maxIndex); err == nil && place(dir, name, contents{data: data, modified: info.Modified}, nil) == nil {
		return nil
	}
	return d.take(dir, name, path, "it has another name, through which it could be changed")
}
