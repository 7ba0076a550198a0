// Package state finds the folders in which cordon keeps things between runs.
// It runs on the host, and trusts the caller's environment and what the folders hold: no sandbox can see them.
package state

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/internal/fsat"
)

// XDG returns the base directory that variable names, or its default in home.
// The specification says to ignore a relative value.
func XDG(variable, home, fallback string) string {
	if dir := os.Getenv(variable); filepath.IsAbs(dir) {
		return filepath.Clean(dir)
	}
	return filepath.Join(home, fallback)
}

// Config returns the folder of the user's settings and profiles.
func Config(home string) string { return XDG("XDG_CONFIG_HOME", home, ".config") + "/cordon" }

// Fallback is the state folder of a user whose home is not theirs to write: a
// service account, or root with somebody else's $HOME.
func Fallback() string { return "/tmp/cordon-" + strconv.Itoa(os.Geteuid()) }

// Path returns the state folder, which need not exist yet.
func Path(home string) string {
	path := XDG("XDG_STATE_HOME", home, ".local/state") + "/cordon"
	for dir := path; dir != "/"; dir = filepath.Dir(dir) {
		var st unix.Stat_t
		if err := unix.Stat(dir, &st); fsat.Absent(err) {
			continue
		} else if err == nil && int(st.Uid) == os.Geteuid() && unix.Access(dir, unix.W_OK|unix.X_OK) == nil {
			return path
		}
		break
	}
	return Fallback()
}

// Dir is the open state folder.
type Dir struct {
	fsat.Dir
	// Path holds no symbolic link.
	Path string
}

// Open makes the state folder at path if need be, and opens it.
func Open(path string) (Dir, error) {
	dir, err := fsat.Host.Sub(path)
	if err != nil {
		if _, err := os.Stat(path); err != nil {
			defer func() { syncParents(path) }()
		}
		// Anybody can put a link in /tmp, so the fallback folder is taken only as it is.
		if err = os.MkdirAll(path, 0o700); err == nil && path != Fallback() {
			path, err = filepath.EvalSymlinks(path)
		}
		if err == nil {
			dir, err = fsat.Host.Sub(path)
		}
	}
	if err == nil {
		if info, _ := dir.Stat(""); info.UID == os.Geteuid() && info.Perm()&0o002 == 0 {
			return Dir{dir, path}, nil
		}
		dir.Close()
		err = fmt.Errorf("%s is open to another user", path)
	}
	// Every run comes here first. Before Linux 6.2 an outer sandbox's broker answers openat2 so.
	if errors.Is(err, unix.ENOSYS) {
		return Dir{}, fault.New("cannot use the state folder: the system call openat2 is not available",
			"use Linux 5.6 or later; inside another cordon, give that one --seccomp nested, or --writes watched if this one starts no sandbox")
	}
	return Dir{}, fault.WithFix(fmt.Errorf("cannot use the state folder: %w", err),
		"set XDG_STATE_HOME to a folder of your own")
}

// syncParents puts a new state folder's name on disk, or a power cut could take all that is later synced in it.
func syncParents(path string) {
	for path != "/" {
		path = filepath.Dir(path)
		if parent, err := fsat.Host.Sub(path); err == nil { // one that cannot be read was not made just now
			_ = parent.Sync(".") // a failing disk also fails the first sync of what is stored
			parent.Close()
		}
	}
}

// Key turns any text into a file name that an attacker cannot make collide.
func Key(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:16])
}

// WriteCache stores data that can be worked out again, so a failure is no error.
func (d Dir) WriteCache(folder, name string, data []byte) {
	dir, err := d.Make(folder)
	if err != nil {
		return
	}
	defer dir.Close()
	draft := name + "." + strconv.Itoa(os.Getpid())
	if dir.WriteFile(draft, data, 0o600) != nil || unix.Renameat(int(dir), draft, int(dir), name) != nil {
		_ = dir.RemoveAll(draft)
	}
}

// Lock takes flock(2) on d, waiting out signals.
func Lock(d fsat.Dir, how int) error {
	for {
		if err := unix.Flock(int(d), how); err != unix.EINTR {
			return err
		}
	}
}

// Abandoned describes the journal at name, if no run holds its lock.
// It asks with a shared lock, so that one who asks is not taken for the run itself.
func Abandoned(dir fsat.Dir, name string) (info fsat.Info, ok bool) {
	fd, err := dir.Open(name, unix.O_RDONLY|unix.O_NONBLOCK, 0)
	if err != nil {
		return info, false
	}
	defer fsat.Dir(fd).Close()
	if Lock(fsat.Dir(fd), unix.LOCK_SH|unix.LOCK_NB) != nil {
		return info, false
	}
	info, _ = fsat.Dir(fd).Stat("")
	return info, info.Links > 0 // its run may just have replaced or removed it
}

// Release unlocks and closes. Closing alone would not do while a child that has yet to execute shares the descriptor.
func Release(d fsat.Dir) {
	_ = Lock(d, unix.LOCK_UN)
	d.Close()
}
