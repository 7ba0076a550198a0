package guard

import (
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/internal/fsat"
	"github.com/cordon/cordon/internal/git"
)

// unchanged is the quick check, which may say no for a folder that it cannot enter.
func (r root) unchanged(e Entry) bool {
	if !strings.Contains(e.Path, "/") { // no link can be in the way
		info, err := r.dir.Stat(e.Path)
		return info.Identity == e.Was && (err == nil || fsat.Absent(err))
	}
	fd, err := r.dir.Open(e.Path, unix.O_PATH|unix.O_NOFOLLOW, 0)
	if err != nil {
		return fsat.Absent(err) && e.Was == fsat.Identity{}
	}
	defer fsat.Dir(fd).Close()
	info, _ := fsat.Dir(fd).Stat("")
	return info.Identity == e.Was
}

// foundFile is what stands at an entry's path, or the link that stands in its way.
type foundFile struct {
	dir        fsat.Dir
	name, path string
	info       fsat.Info
}

// ifChanged calls act if the entry is no longer what it was.
func (r root) ifChanged(e Entry, act func(foundFile) error) error {
	if r.unchanged(e) {
		return nil
	}
	dir, release, err := r.dir.ReopenForce()
	if err != nil {
		return fmt.Errorf("look into %s: %w", r.Path, err)
	}
	defer release()
	return descend(dir, r.Path, e.Path, func(s foundFile) error {
		if s.info.Identity == e.Was {
			return nil
		}
		return act(s)
	})
}

func descend(dir fsat.Dir, dirPath, path string, act func(foundFile) error) error {
	name, rest, more := strings.Cut(path, "/")
	info, err := dir.Stat(name)
	if err != nil && !fsat.Absent(err) {
		return err
	}
	s := foundFile{dir, name, filepath.Join(dirPath, name), info}
	switch {
	case !more || info.IsLink():
		return act(s)
	case !info.IsDir():
		s.info = fsat.Info{}
		return act(s)
	}
	sub, release, err := dir.OpenForce(name)
	if err != nil {
		return err
	}
	defer release()
	return descend(sub, s.path, rest, act)
}

// isEmptyFolder reports whether one has appeared at an entry's path.
func (r root) isEmptyFolder(e Entry) (isEmpty bool) {
	_ = r.ifChanged(e, func(s foundFile) error { // then checkEntry meets the same error
		if s.info.IsDir() {
			entries, err := s.dir.ListPath(s.name, 1)
			isEmpty = err == nil && len(entries) == 0
		}
		return nil
	})
	return isEmpty
}

// checkEntry deals with one entry while the command runs. An error ends the run.
func (g *Guard) checkEntry(r root, e Entry) error {
	err := r.ifChanged(e, func(s foundFile) error {
		switch {
		case e.Unwritable && !s.info.Exists():
			return nil // there is nothing to read
		case e.Action == Stop && e.Hides:
			return exposedError(filepath.Join(r.Path, e.Path), e)
		case e.Action == Stop || e.Action == StopAndQuarantine:
			return fault.WithFix(
				fmt.Errorf("ended the run: %s was replaced or removed, which lifts its protection",
					filepath.Join(r.Path, e.Path)),
				"check that file, which the command could reach for an instant, and run again")
		case e.Action == Repository && s.info.IsDir():
			return nil
		}
		return g.takeLive(s, e.Action)
	})
	// The command may move things as we look; each move brings another scan.
	if fsat.Absent(err) || errors.Is(err, unix.ELOOP) {
		return nil
	}
	return err
}

// exposedError ends a run that could read a hidden file of the user's, which no mask covers.
func exposedError(path string, e Entry) error {
	happened := "was replaced or removed"
	if e.Was == (fsat.Identity{}) {
		happened = "was created"
	}
	return fault.New(fmt.Sprintf("ended the run: the hidden path %s %s on the host, which lifts its mask", path, happened),
		"run again, which hides it anew; cordon has left it alone, but the command could read it for an instant")
}

// finishEntry deals with one entry for the last time.
func (g *Guard) finishEntry(r root, e Entry) error {
	if e.Action == Stop {
		return nil
	}
	err := r.ifChanged(e, func(s foundFile) error {
		switch {
		case !s.info.Exists(), g.bornLater(s.dir, s.info):
			return nil
		case e.Action == Repository && s.info.IsDir():
			return git.Disarm(s.dir, filepath.Dir(s.path), g.untracked, g.quarantineFromNewRepository)
		}
		return g.take(s, e.Action)
	})
	if fsat.Absent(err) { // another run's guard was quicker
		return nil
	}
	return err
}

// quarantineFromNewRepository spares the hooks that the user has added since a kill. Git's other files
// cannot be spared so: git writes each anew, with what the command had put in it.
func (g *Guard) quarantineFromNewRepository(dir fsat.Dir, name, path, why string) error {
	info, _ := dir.Stat(name)
	if strings.HasSuffix(filepath.Dir(path), "/.git/hooks") && g.bornLater(dir, info) {
		return nil
	}
	return g.takeFromGit(dir, name, path, why)
}
