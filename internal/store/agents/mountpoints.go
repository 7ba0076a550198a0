package agents

import (
	"errors"
	"path"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/fsat"
	"github.com/cordon/cordon/internal/store/state"
)

// A mount needs a folder to go on, and goes when that is removed. So where a project lacks one, cordon makes an empty
// one for as long as an agent runs. Each has a record with its path, on which the runs hold a shared lock.
// Whoever makes or removes one holds the lock on the folder of the records.
const mountPointsDir = topDir + "/mountpoints"

// MountPoint is a folder of the project on which one of the agent's is mounted.
type MountPoint struct {
	// Path holds no link.
	Path string
	// Missing says that the plan did not find it, and so mounts nothing there.
	Missing bool
}

// HoldMountPoints makes those that are missing, and says whether the plan is out of date.
// The caller gives the locks to ReleaseMountPoints, after a failure too.
func (s *State) HoldMountPoints(store state.Dir) (locks []int, changed bool, err error) {
	if len(s.MountPoints) == 0 {
		return nil, false, nil
	}
	if err := errors.Join(store.Mkdir(topDir), store.Mkdir(mountPointsDir)); err != nil {
		return nil, false, err
	}
	records, err := lockRecords(store)
	if err != nil {
		return nil, false, err
	}
	defer state.Release(records)
	for _, point := range s.MountPoints {
		name := state.Key(point.Path)
		_, err := fsat.Host.Stat(point.Path)
		if fsat.Absent(err) {
			if err := records.WriteFile(name, []byte(point.Path), 0o600); err != nil && !errors.Is(err, unix.EEXIST) {
				return locks, changed, err
			}
			// If cordon cannot make it, neither could the agent.
			_ = inParent(point.Path, func(dir int, name string) error { return unix.Mkdirat(dir, name, 0o777) })
		}
		changed = changed || point.Missing || err != nil
		if fd, err := records.Open(name, unix.O_RDONLY, 0); err == nil { // with no record, it is the user's
			locks = append(locks, fd)
			if err := state.Lock(fsat.Dir(fd), unix.LOCK_SH); err != nil {
				return locks, changed, err
			}
		}
	}
	return locks, changed, nil
}

// ReleaseMountPoints removes those that no run needs any more, those of killed runs too.
func ReleaseMountPoints(store state.Dir, locks []int) {
	for _, fd := range locks {
		state.Release(fsat.Dir(fd))
	}
	records, err := lockRecords(store)
	if err != nil {
		return // none was ever made
	}
	defer state.Release(records)
	entries, _ := records.List(fsat.NoLimit) // the next run looks again
	for _, e := range entries {
		fd, err := records.Open(e.Name, unix.O_RDONLY, 0)
		if err != nil {
			continue
		}
		if state.Lock(fsat.Dir(fd), unix.LOCK_EX|unix.LOCK_NB) == nil {
			made, _ := records.ReadFile(e.Name, unix.PathMax)
			// One that the user has put something in is theirs now.
			_ = inParent(string(made), func(dir int, name string) error { return unix.Unlinkat(dir, name, unix.AT_REMOVEDIR) })
			_ = records.RemoveAll(e.Name)
		}
		state.Release(fsat.Dir(fd))
	}
}

func lockRecords(store state.Dir) (fsat.Dir, error) {
	records, err := store.Sub(mountPointsDir)
	if err != nil {
		return -1, err
	}
	if err := state.Lock(records, unix.LOCK_EX); err != nil {
		records.Close()
		return -1, err
	}
	return records, nil
}

// inParent calls act with the folder that holds an absolute path, to which no link is followed.
func inParent(absolute string, act func(dir int, name string) error) error {
	if !path.IsAbs(absolute) {
		return unix.EINVAL
	}
	dir, err := fsat.Host.Open(path.Dir(absolute), unix.O_PATH|unix.O_DIRECTORY, 0)
	if err != nil {
		return err
	}
	defer fsat.Dir(dir).Close()
	return act(dir, path.Base(absolute))
}
