package limits

import (
	"io/fs"
	"os"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// write sets a kernel file, which it never creates.
func write(path, value string) error {
	fd, err := unix.Open(path, unix.O_WRONLY|unix.O_CLOEXEC, 0)
	if err == nil {
		_, err = unix.Write(fd, []byte(value))
		_ = unix.Close(fd) // the write has had its effect
	}
	if err != nil {
		return &fs.PathError{Op: "write " + strconv.Quote(value) + " to", Path: path, Err: err}
	}
	return nil
}

// readFields returns the words of a kernel file, or none if it is missing.
func readFields(path string) []string {
	data, _ := os.ReadFile(path)
	return strings.Fields(string(data))
}

// readNumber returns the number after key in a file, or its first if key is empty.
// It is zero if there is none, and for "max".
func readNumber(path, key string) int64 {
	list := readFields(path)
	i := slices.Index(list, key) + 1
	if i == len(list) || i == 0 && key != "" {
		return 0
	}
	n, _ := strconv.ParseInt(list[i], 10, 64)
	return n
}

func exists(path string) bool { return unix.Access(path, unix.F_OK) == nil }

// children returns the paths of the cgroups directly below dir.
func children(dir string) (paths []string) {
	entries, _ := os.ReadDir(dir) // one that is gone has none
	for _, entry := range entries {
		if entry.IsDir() {
			paths = append(paths, dir+"/"+entry.Name())
		}
	}
	return paths
}
