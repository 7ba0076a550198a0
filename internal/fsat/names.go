package fsat

import (
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/sys/unix"
)

// Names is a directory's listing, for ruling out many names at the cost of one. The nil Names rules out none.
type Names map[string]bool

// maxNames is about where a listing costs as much as the hundred lookups that it is to save.
const maxNames = 256

// listsEveryName are the file systems on which a lookup finds nothing that a listing leaves out.
// That is not so on FUSE or autofs, nor for the snapshot folders of ZFS and of NFS servers.
var listsEveryName = []uint32{
	unix.EXT4_SUPER_MAGIC, unix.XFS_SUPER_MAGIC, unix.BTRFS_SUPER_MAGIC, unix.TMPFS_MAGIC, unix.OVERLAYFS_SUPER_MAGIC,
}

// Names lists the directory at path. It returns nil wherever a listing cannot stand for lookups.
func (d Dir) Names(path string) Names {
	// Through ".", which takes the right to search as well as to read.
	sub, err := d.Sub(path + "/.")
	if err != nil {
		return nil
	}
	defer sub.Close()
	var fs unix.Statfs_t
	if unix.Fstatfs(int(sub), &fs) != nil || !slices.Contains(listsEveryName, uint32(fs.Type)) {
		return nil
	}
	entries, err := sub.list(maxNames)
	if err != nil {
		return nil
	}
	// The directory may ignore case. Beyond ASCII, only its own tables say which names are the same.
	names := make(Names, len(entries))
	for _, e := range entries {
		if !isASCII(e.Name) {
			return nil
		}
		names[strings.ToLower(e.Name)] = true
	}
	return names
}

// Lacks reports whether a lookup of name would surely have failed.
func (n Names) Lacks(name string) bool { return n != nil && isASCII(name) && !n[strings.ToLower(name)] }

func isASCII(name string) bool {
	return !strings.ContainsFunc(name, func(r rune) bool { return r >= utf8.RuneSelf })
}
