package client

import (
	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/fault"
)

// refuseLogAmong refuses a log that is also one of the command's descriptors, through which it could forge lines.
func refuseLogAmong(fds []int, path string) error {
	var log, stream unix.Stat_t
	if path == "" || unix.Stat(path, &log) != nil || log.Mode&unix.S_IFMT != unix.S_IFREG {
		return nil // the supervisor creates it, or says why not
	}
	for _, fd := range fds {
		if unix.Fstat(fd, &stream) == nil && stream.Dev == log.Dev && stream.Ino == log.Ino {
			return fault.New("the log "+path+" is also one of the command's streams, so the command could change it",
				"give --log a file of its own")
		}
	}
	return nil
}
