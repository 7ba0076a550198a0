package logins

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/internal/fsat"
)

const (
	// A folder that serves as a lock is touched while it is held. One that has not been for staleAfter is a dead program's.
	touchEvery, staleAfter = 2 * time.Second, time.Minute
	lockPause, lockTimeout = 20 * time.Millisecond, staleAfter + 10*time.Second
)

// DirVariable starts each of a login's Locks.
const DirVariable = "$DIR"

var errHeld = errors.New("held")

// lock takes cordon's own lock, which is on the file's folder, and then the agent's.
// It never waits for one of those while it holds another, so their order cannot lead to a deadlock.
func (l *Login) lock(ctx context.Context, dir fsat.Dir) (unlock func(), err error) {
	ctx, cancel := context.WithTimeout(ctx, lockTimeout)
	defer cancel()
	for {
		unlock, name, err := l.tryLocks(dir)
		if err == nil {
			return unlock, nil
		} else if !errors.Is(err, errHeld) {
			return nil, fault.WithFix(fmt.Errorf("cannot lock %s: %w", name, withoutPath(err)), "make its folder writable")
		}
		select {
		case <-ctx.Done():
			return nil, fault.New("another program holds the lock on "+name, "end the agent that hangs, and try again")
		case <-time.After(lockPause):
		}
	}
}

// tryLocks takes all the locks or none. name is that of the one that failed.
func (l *Login) tryLocks(dir fsat.Dir) (unlock func(), name string, err error) {
	if err := tryFlock(int(dir)); err != nil {
		return nil, path.Dir(l.File), err
	}
	releases := []func(){func() { _ = unix.Flock(int(dir), unix.LOCK_UN) }}
	unlock = func() {
		for _, release := range slices.Backward(releases) {
			release()
		}
	}
	for _, text := range l.Locks {
		name, isFolder := strings.CutSuffix(l.Dir+strings.TrimPrefix(text, DirVariable), "/")
		try := tryFile
		if isFolder {
			try = tryFolder
		}
		release, err := try(name)
		if err != nil {
			unlock()
			return nil, name, err
		}
		releases = append(releases, release)
	}
	return unlock, "", nil
}

func tryFlock(fd int) error {
	err := unix.Flock(fd, unix.LOCK_EX|unix.LOCK_NB)
	if errors.Is(err, unix.EWOULDBLOCK) || errors.Is(err, unix.EINTR) {
		return errHeld
	}
	return err
}

// tryFile leaves the file, as the agent does: removing it would let two hold it.
func tryFile(name string) (release func(), err error) {
	fd, err := fsat.Host.Open(name, unix.O_RDWR|unix.O_CREAT|unix.O_NONBLOCK, 0o600)
	if err != nil {
		return nil, err
	}
	release = func() { _ = unix.Close(fd) }
	if err := tryFlock(fd); err != nil {
		release()
		return nil, err
	}
	return release, nil
}

// tryFolder follows the protocol of npm's proper-lockfile.
func tryFolder(name string) (release func(), err error) {
	err = unix.Mkdir(name, 0o777)
	switch {
	case errors.Is(err, unix.EEXIST):
		if info, err := os.Lstat(name); err == nil && time.Since(info.ModTime()).Abs() > staleAfter {
			_ = unix.Rmdir(name)
		}
		return nil, errHeld
	case errors.Is(err, unix.EACCES), errors.Is(err, unix.EROFS):
		return func() {}, nil // nor can the agent take it
	case err != nil:
		return nil, err
	}
	released := make(chan struct{})
	go func() {
		for {
			select {
			case <-released:
				return
			case now := <-time.After(touchEvery):
				_ = os.Chtimes(name, now, now)
			}
		}
	}()
	return func() {
		close(released)
		_ = unix.Rmdir(name)
	}, nil
}
