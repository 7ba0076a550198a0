//go:build e2e

package main

import (
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

func stat(fd int) (info unix.Statx_t) {
	check(unix.Statx(fd, "", unix.AT_EMPTY_PATH, unix.STATX_BASIC_STATS, &info))
	return info
}

func procPath(fd int) string { return fmt.Sprint("/proc/self/fd/", fd) }

// describe returns what two runs must agree on of a file's metadata.
func describe(fd int) string {
	info := stat(fd)
	text := fmt.Sprintf("mode=%#o owner=%d:%d", info.Mode, info.Uid, info.Gid)
	if info.Mode&unix.S_IFMT == unix.S_IFDIR {
		return text
	}
	return text + fmt.Sprintf(" links=%d size=%d", info.Nlink, info.Size)
}

// describeTime tells only the times that a call has chosen.
func describeTime(t unix.StatxTimestamp) string {
	if t.Sec > 1e9 {
		return "now"
	}
	return fmt.Sprint(t.Sec, ".", t.Nsec)
}

// dump prints a file, given by an O_PATH descriptor, and all below it.
func dump(fd int, path string) {
	info, buffer := stat(fd), make([]byte, 1<<16)
	fmt.Fprint(out, "file ", brief(path), " ", describe(fd))
	// Access times are left out, since the broker reads a folder that is renamed, and a file that a link is to replace.
	// In a folder it makes a file and removes it again, if the caller turns out to have no free descriptor.
	if info.Mode&unix.S_IFMT != unix.S_IFDIR {
		fmt.Fprint(out, " modified=", describeTime(info.Mtime))
	}
	if info.Mode&0o500 != 0o500 {
		_ = unix.Chmod(procPath(fd), uint32(info.Mode|0o500)) // if it is another user's, what follows says so
	}
	size, _ := unix.Listxattr(procPath(fd), buffer)
	for _, name := range slices.Sorted(strings.FieldsFuncSeq(string(buffer[:max(size, 0)]), func(r rune) bool { return r == 0 })) {
		size, _ := unix.Getxattr(procPath(fd), name, buffer)
		fmt.Fprintf(out, " %s=%x", brief(name), buffer[:max(size, 0)])
	}
	var names []string
	switch fileType := info.Mode & unix.S_IFMT; fileType {
	case unix.S_IFLNK:
		fmt.Fprint(out, " -> ", brief(string(buffer[:must(unix.Readlinkat(fd, "", buffer))])))
	case unix.S_IFREG, unix.S_IFDIR:
		file := must(unix.Open(procPath(fd), unix.O_RDONLY|unix.O_LARGEFILE, 0))
		if fileType == unix.S_IFDIR {
			_, _, names = unix.ParseDirent(buffer[:must(unix.ReadDirent(file, buffer))], -1, nil)
		} else {
			fmt.Fprintf(out, " %q", buffer[:must(unix.Read(file, buffer[:32]))])
		}
		check(unix.Close(file))
	}
	fmt.Fprintln(out)
	for _, name := range slices.Sorted(slices.Values(names)) {
		entry := must(unix.Openat(fd, name, unix.O_PATH|unix.O_NOFOLLOW, 0))
		dump(entry, path+"/"+name)
		check(unix.Close(entry))
	}
}
