package report

import (
	"fmt"
	"os"
	"path"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/internal/fsat"
)

// OpenLog opens a regular file for appending, and creates it if need be. hostile is as for Reserve.
func OpenLog(name string, hostile ...string) (*os.File, error) {
	file, err := openLog(name, hostile)
	if err != nil {
		return nil, withUsualFix(fmt.Errorf("cannot write the log to %s: %w", name, err))
	}
	return file, nil
}

func openLog(name string, hostile []string) (*os.File, error) {
	if _, ok := descriptor(name); ok || path.Base(name) == "-" {
		return nil, fault.New("it is a descriptor, and cordon can protect only a file", "name a file, and follow it with tail -f")
	}
	var place File
	if err := place.locate(name, hostile); err != nil {
		return nil, err
	}
	resolved := path.Join(place.dir, place.name)
	// A FIFO that a sandbox has left there would block.
	fd, err := fsat.Host.Open(resolved, unix.O_RDWR|unix.O_APPEND|unix.O_CREAT|unix.O_NONBLOCK|unix.O_NOCTTY, 0o600)
	var info unix.Stat_t
	if err == nil {
		err = unix.Fstat(fd, &info)
	} else if unix.Lstat(resolved, &info) != nil || info.Mode&unix.S_IFMT == unix.S_IFREG {
		return nil, err
	}
	file := os.NewFile(uintptr(fd), name) // nil if the open has failed
	switch {
	case info.Mode&unix.S_IFMT == unix.S_IFLNK:
		err = fault.New("it is a link, which a sandboxed command could have made", "name the file itself")
	case info.Mode&unix.S_IFMT != unix.S_IFREG:
		err = fault.New("it is not a regular file", "name a file, and follow it with tail -f")
	case info.Nlink > 1:
		err = fault.New("it has another hard link, by which a command could change it", "name a new file")
	case info.Size > 0:
		err = endLine(file, info.Size)
	}
	if err != nil {
		_ = file.Close()
		return nil, err
	}
	return file, nil
}

// endLine keeps the next line apart from one that a full disk or a power cut has cut short.
func endLine(file *os.File, size int64) error {
	last := make([]byte, 1)
	_, err := file.ReadAt(last, size-1)
	if err == nil && last[0] != '\n' {
		_, err = file.WriteString("\n")
	}
	return err
}
