// Package tmpfiles knows which files in the host's /tmp, /var/tmp and /dev/shm a sandbox has made, where it has no
// such folders of its own, and removes them at its end. It runs on the host.
//
// It goes by each file's inode and birth time, never by its name or its folder: another program may replace a file,
// or put its own in a folder that the sandbox made first.
package tmpfiles

import (
	"errors"
	"fmt"
	"slices"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/fsat"
)

// maxFiles bounds the memory, and the journal. Beyond it, making a file fails with ENOSPC.
const maxFiles = 1 << 20

// maxRemoved is how many removed files are remembered at the least, since the command may still have one open.
const maxRemoved = 4096

// ErrNoBirthTime is returned for a file that could not be told from a later one with its inode.
var ErrNoBirthTime = errors.New("its file system keeps no birth times, by which cordon knows the command's own files")

// key names a file. folder is an index of Set.folders.
type key struct {
	folder int
	fsat.Identity
}

// Set holds one sandbox's files. Any number of threads may use it. Paths are absolute, and hold no link.
type Set struct {
	folders []string

	// mu guards the rest.
	mu      sync.Mutex
	journal journal
	// slots has each file's place in the journal.
	slots map[key]int
	// removed has the files that lost their last name lately, and before that.
	removed    [2]map[key]bool
	lastFolder string
	ended      bool
}

// New opens nothing. The journal is made with the first file, in journalDir, where Recover finds it.
func New(folders []string, journalDir string) *Set {
	return &Set{folders: folders, journal: journal{dir: journalDir}, slots: map[key]int{}}
}

func (s *Set) keyOf(path string, info fsat.Info) key {
	return key{slices.IndexFunc(s.folders, func(folder string) bool { return fsat.Within(path, folder) }), info.Identity}
}

// LastFolder returns the one in which the sandbox last made a file, or "".
func (s *Set) LastFolder() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.lastFolder
}

// Has reports whether the sandbox made the file at path, which info describes.
func (s *Set) Has(path string, info fsat.Info) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	k := s.keyOf(path, info)
	_, has := s.slots[k]
	// A file with a name is another's, which has got the inode within the same tick of the clock.
	return has || info.Links == 0 && (s.removed[0][k] || s.removed[1][k])
}

// Make calls create, which gives the free name in dir to a file of the sandbox's, and records that file.
func (s *Set) Make(dir fsat.Dir, name, path string, create func() error) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ended || len(s.slots) == maxFiles {
		return unix.ENOSPC
	}
	if err := s.journal.announce(s.folders, path); err != nil {
		return err
	}
	defer s.journal.withdraw()
	if err := create(); err != nil {
		return err
	}
	info, err := dir.Stat(name)
	if err != nil {
		return nil // another program has removed it already
	}
	if err = s.add(s.keyOf(path, info)); err != nil {
		_ = remove(dir, name, info) // the caller learns of the first failure
	}
	return err
}

func (s *Set) add(k key) error {
	if k.Born == 0 {
		return ErrNoBirthTime
	}
	if _, has := s.slots[k]; has { // one more hard link
		return nil
	}
	slot, err := s.journal.add(k)
	if err == nil {
		s.slots[k], s.lastFolder = slot, s.folders[k.folder]
	}
	return err
}

// Unlinked follows the removal of a name. info describes its file as it was before.
func (s *Set) Unlinked(path string, info fsat.Info) {
	s.mu.Lock()
	defer s.mu.Unlock()
	k := s.keyOf(path, info)
	slot, has := s.slots[k]
	if !has || !info.IsDir() && info.Links > 1 {
		return
	}
	delete(s.slots, k)
	s.journal.clear(slot)
	s.addRemoved(k)
}

// Disown leaves what is at or below a path to the user, who has granted it since. End enters only the sandbox's own folders.
func (s *Set) Disown(path string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	info, _ := fsat.Host.Stat(path) // then no file has its key
	top := s.keyOf(path, info)
	for k, slot := range s.slots {
		if k == top || fsat.Within(s.folders[k.folder], path) {
			delete(s.slots, k)
			s.journal.clear(slot)
		}
	}
}

// AddUnnamed records a file that was made in a folder with O_TMPFILE.
func (s *Set) AddUnnamed(folder string, info fsat.Info) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if info.Born != 0 {
		s.addRemoved(s.keyOf(folder, info))
	}
}

func (s *Set) addRemoved(k key) {
	if s.removed[0] == nil || len(s.removed[0]) == maxRemoved {
		s.removed = [2]map[key]bool{{}, s.removed[0]}
	}
	s.removed[0][k] = true
}

// End removes the sandbox's files. It can make no more.
func (s *Set) End() (err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.ended = true
	defer s.journal.close()
	if len(s.slots) == 0 {
		return nil
	}
	for i, folder := range s.folders {
		err = errors.Join(err, s.sweep(i, folder))
	}
	return err
}

func (s *Set) sweep(folder int, path string) error {
	dir, err := fsat.Host.Sub(path)
	if fsat.Absent(err) {
		return nil
	} else if err != nil {
		return err
	}
	defer dir.Close()
	entries, err := dir.List(fsat.NoLimit)
	for _, e := range entries {
		err = errors.Join(err, s.removeOwn(folder, dir, e.Name, 0))
	}
	if err != nil {
		return fmt.Errorf("remove the command's files from %s: %w", path, err)
	}
	return nil
}

// removeOwn leaves other programs' files, and the folders that hold them.
func (s *Set) removeOwn(folder int, dir fsat.Dir, name string, depth int) error {
	info, _ := dir.Stat(name) // then it has gone
	if _, has := s.slots[key{folder, info.Identity}]; !has {
		return nil
	}
	if !info.IsDir() {
		return remove(dir, name, info)
	}
	visited := false
	err := dir.Each(name, depth, func(sub fsat.Dir, e fsat.Entry) error {
		visited = true
		return s.removeOwn(folder, sub, e.Name, depth+1)
	})
	if errors.Is(err, fsat.ErrTooDeep) && !visited {
		return dir.RemoveAll(name) // no other program keeps a file that deep
	} else if err != nil && !fsat.Absent(err) {
		return err
	}
	return remove(dir, name, info)
}

func remove(dir fsat.Dir, name string, info fsat.Info) error {
	flags := 0
	if info.IsDir() {
		flags = unix.AT_REMOVEDIR
	}
	if err := unix.Unlinkat(int(dir), name, flags); err != nil && !fsat.Absent(err) && err != unix.ENOTEMPTY {
		return fmt.Errorf("%s: %w", name, err)
	}
	return nil
}
