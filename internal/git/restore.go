package git

import (
	"bytes"
	"errors"
	"fmt"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/fsat"
)

// IsConfig reports whether name in dir is a repository's config file.
func IsConfig(dir fsat.Dir, name string) bool {
	file, _ := dir.Stat(name)
	head, _ := dir.Stat("HEAD")
	return (name == "config" || name == "config.worktree") && file.IsRegular() && head.IsRegular()
}

// RestoreSettings gives the config name in dir the settings back that Disarm took from it.
// The file as it was before is oldName in oldDir. whole says that name is now a copy of that file;
// if it has been edited since, the edits stay and win.
func RestoreSettings(dir fsat.Dir, name string, oldDir fsat.Dir, oldName string) (whole bool, err error) {
	old, err := oldDir.ReadFile(oldName, maxConfig)
	if err != nil {
		return false, err
	}
	// Git's own lock, so that no change of a git that runs now is lost.
	lockName := name + ".lock"
	lock, err := dir.Create(lockName, 0o600)
	if errors.Is(err, unix.EEXIST) {
		return false, fmt.Errorf("git is changing it, or has left %s behind", lockName)
	} else if err != nil {
		return false, err
	}
	info, statErr := dir.Stat(name)
	current, err := dir.ReadFile(name, maxConfig)
	if err = errors.Join(statErr, err); err == nil {
		var data []byte
		data, whole = withSettingsOf(old, current)
		_, err = lock.Write(data)
		err = errors.Join(err, unix.Fchmod(int(lock.Fd()), info.Perm()&0o777), giveToOwner(dir, lockName), lock.Sync())
	}
	if err = errors.Join(err, lock.Close()); err == nil {
		err = unix.Renameat(int(dir), lockName, int(dir), name)
	}
	if err != nil {
		return false, errors.Join(err, dir.RemoveAll(lockName))
	}
	return whole, nil
}

func withSettingsOf(old, current []byte) (data []byte, whole bool) {
	before, _ := parseConfig(old) // Disarm too went by what came before an error
	now, _ := parseConfig(current)
	var kept, missing []setting
	for _, s := range before {
		if s.inert() {
			kept = append(kept, s)
		} else if !slices.Contains(now, s) {
			missing = append(missing, s)
		}
	}
	if bytes.Equal(current, formatConfig(kept)) || bytes.Equal(current, old) {
		return old, true
	}
	// Git takes the last value of a key, and a byte order mark only at the start.
	return append(formatConfig(missing), bytes.TrimPrefix(current, []byte("\xef\xbb\xbf"))...), false
}
