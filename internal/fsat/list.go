package fsat

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"

	"golang.org/x/sys/unix"
)

// Entry is a name in a directory, and its S_IF* bits.
type Entry struct {
	Name string
	Type uint32
}

// ErrTooMany is returned by List for a directory over its limit.
var ErrTooMany = errors.New("too many entries")

// NoLimit lets List return a directory of any size.
const NoLimit = 1 << 62

// List returns up to limit entries of d. It takes their types from the
// directory, so it does not touch a mount point, whose server may be dead.
func (d Dir) List(limit int) ([]Entry, error) {
	if _, err := unix.Seek(int(d), 0, io.SeekStart); err != nil {
		return nil, err
	}
	return d.list(limit)
}

func (d Dir) list(limit int) ([]Entry, error) {
	var entries []Entry
	var buf [4096]byte
	for {
		n, err := unix.Getdents(int(d), buf[:])
		if errors.Is(err, unix.EINTR) {
			continue
		}
		if err != nil || n == 0 {
			return entries, err
		}
		// struct linux_dirent64: inode, offset, record length at 16, type at 18, name at 19.
		for rest := buf[:n]; len(rest) > 0; rest = rest[binary.NativeEndian.Uint16(rest[16:]):] {
			entry := Entry{string(rest[19 : 19+bytes.IndexByte(rest[19:], 0)]), uint32(rest[18]) << 12}
			if entry.Name == "." || entry.Name == ".." {
				continue
			}
			if entry.Type == 0 {
				info, _ := d.Stat(entry.Name) // a vanished file keeps no type
				entry.Type = info.Type()
			}
			entries = append(entries, entry)
		}
		if len(entries) > limit {
			return nil, ErrTooMany
		}
	}
}

// ListPath is List for a directory below d.
func (d Dir) ListPath(path string, limit int) ([]Entry, error) {
	sub, err := d.Sub(path)
	if err != nil {
		return nil, err
	}
	defer sub.Close()
	return sub.list(limit)
}
