package git

import (
	"errors"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/fsat"
)

// Snapshot is a git directory as it was before a run that has no broker. Such a run changes the real files unseen,
// so Audit vets them afterwards.
type Snapshot struct {
	Directory
	// Head is what HEAD held, and Links are the index's submodules and sparse folders.
	Head  string
	Links []string
	// Taken is in nanoseconds. What has not changed since then is the user's.
	Taken int
}

// Snapshot describes p as it is now.
func (p Directory) Snapshot() Snapshot {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_REALTIME_COARSE, &now) // every kernel has this clock, by which it dates files
	s := Snapshot{Directory: p, Head: readLine(p.Dir + "/HEAD"), Taken: int(now.Nano())}
	s.Links, _ = gitlinks(filesOf(fsat.Host, p.Dir+"/"), hashSize(readConfig(fsat.Host, p.Common+"/config")))
	return s
}

// Audit gives take what the Gate would have refused, and the mounts could not.
func (s Snapshot) Audit(untracked Untracked, take QuarantineFunc) error {
	handle, err := fsat.Host.Open(s.Dir, unix.O_PATH|unix.O_DIRECTORY, 0)
	if fsat.Absent(err) || errors.Is(err, unix.ELOOP) {
		return nil
	} else if err != nil {
		return err
	}
	defer fsat.Dir(handle).Close()
	// Git passes by a repository that it cannot enter, so the rights that these give back stay.
	dir, _, err := fsat.Dir(handle).ReopenForce()
	if err != nil {
		return err
	}
	defer dir.Close()
	for _, name := range []string{"objects", "refs"} {
		if sub, _, err := dir.OpenForce(name); err == nil {
			sub.Close()
		}
	}
	d := disarmer{take, untracked}
	err = dir.Each(".", 0, func(dir fsat.Dir, e fsat.Entry) error { return s.auditEntry(d, dir, e) })
	return errors.Join(err, s.auditHead(d, dir), s.auditIndex(d, dir))
}

func (s Snapshot) hasChanged(dir fsat.Dir, name string) bool {
	info, err := dir.Stat(name)
	since := int64(s.Taken)
	if info.Changed%int64(time.Second) == 0 { // a file system may keep only even seconds
		since -= 2 * int64(time.Second)
	}
	return err == nil && info.Changed >= since
}

func (s Snapshot) auditEntry(d disarmer, dir fsat.Dir, e fsat.Entry) error {
	hostPath, lower := s.Dir+"/"+e.Name, strings.ToLower(e.Name)
	switch isDir := e.Type == unix.S_IFDIR; {
	case isDir && (lower == "logs" || lower == "rr-cache"): // git writes these in place
		return d.data(dir, e.Name, hostPath, 0)
	case isDir && slices.Contains(operationDirs, lower):
		err := dir.Each(e.Name, 0, func(sub fsat.Dir, file fsat.Entry) error {
			if !s.hasChanged(dir, e.Name) && !s.hasChanged(sub, file.Name) {
				return nil
			}
			return d.stateFile(sub, file.Name, hostPath+"/"+file.Name, e.Name+"/"+file.Name)
		})
		if fsat.Absent(err) { // the operation has just ended
			return nil
		}
		return err
	case !s.hasChanged(dir, e.Name):
		return nil
	case e.Type == unix.S_IFLNK:
		return d.take(dir, e.Name, hostPath, whyLink)
	case isState(e.Name) && !strings.HasSuffix(e.Name, ".lock"):
		return d.stateFile(dir, e.Name, hostPath, e.Name)
	}
	return nil
}

func (s Snapshot) auditHead(d disarmer, dir fsat.Dir) error {
	head, err := dir.ReadFile("HEAD", unix.PathMax)
	if err == nil {
		err = vetHead(head)
	}
	if err == nil || s.Head == "" {
		return d.part(dir, "HEAD", s.Dir+"/HEAD")
	}
	if !fsat.Absent(err) {
		if err := d.take(dir, "HEAD", s.Dir+"/HEAD", "it names no branch or commit; the one from before the run is back"); err != nil {
			return err
		}
	}
	return replace(dir, "HEAD", []byte(s.Head+"\n"))
}

func (s Snapshot) auditIndex(d disarmer, dir fsat.Dir) error {
	index, err := dir.ReadFile("index", maxIndex)
	if fsat.Absent(err) {
		return nil
	}
	var links []string
	if err == nil {
		size := hashSize(readConfig(fsat.Host, s.Common+"/config"))
		links, err = d.untracked.vetIndex(index, size, filesOf(dir, ""), s.Worktree)
	}
	links = without(links, s.Links)
	if err == nil && len(links) > 0 && s.Worktree != "" {
		var worktree fsat.Dir
		if worktree, err = fsat.Host.Sub(s.Worktree); err == nil {
			err = d.submodules(worktree, s.Worktree, links, nil, 0)
			worktree.Close()
		}
	}
	if err != nil { // with no index, git enters no submodule
		return d.take(dir, "index", s.Dir+"/index", err.Error())
	}
	return d.part(dir, "index", s.Dir+"/index")
}
