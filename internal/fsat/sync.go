package fsat

import (
	"errors"
	"io/fs"

	"golang.org/x/sys/unix"
)

// maxSingleSyncs is where one syncfs(2) becomes cheaper than an fsync(2) for each path.
// Below it, syncfs is the worse choice: it also waits for every other program's data.
const maxSingleSyncs = 64

// Sync puts on disk the files and directories at paths, which must be on d's file system. For a directory,
// that covers the names in it, and not the files that they lead to. Paths that lead nowhere are passed over.
func (d Dir) Sync(paths ...string) error {
	if len(paths) > maxSingleSyncs {
		return d.SyncAll()
	}
	var open []int
	defer func() {
		for _, fd := range open {
			Dir(fd).Close()
		}
	}()
	for _, path := range paths {
		fd, err := d.Open(path, unix.O_RDONLY|unix.O_NONBLOCK|unix.O_NOCTTY, 0)
		if Absent(err) || errors.Is(err, unix.ELOOP) {
			continue
		}
		if err != nil { // its owner may not read it, or the path is too long
			return d.SyncAll()
		}
		open = append(open, fd)
		// With all the writing started first, one journal commit serves every file. fsync reports any failure.
		_ = unix.SyncFileRange(fd, 0, 0, unix.SYNC_FILE_RANGE_WRITE)
	}
	for _, fd := range open {
		// EINVAL is the answer for a FIFO, and for a directory on some network file systems.
		if err := unix.Fsync(fd); err != nil && !errors.Is(err, unix.EINVAL) {
			return &fs.PathError{Op: "sync", Path: paths[0], Err: err}
		}
	}
	return nil
}

// SyncAll puts on disk all that has been written to d's file system.
func (d Dir) SyncAll() error {
	err := unix.Syncfs(int(d))
	if errors.Is(err, unix.EBADF) { // an O_PATH descriptor, of a directory that may not be read
		unix.Sync()
		return nil
	}
	return err
}
