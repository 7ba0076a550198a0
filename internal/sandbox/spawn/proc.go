package spawn

import (
	"errors"
	"fmt"
	"slices"
	"strconv"

	"golang.org/x/sys/unix"
)

// OpenProc opens /proc, if it is a procfs.
func OpenProc() (int, error) {
	proc, err := unix.Open("/proc", unix.O_PATH|unix.O_DIRECTORY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return -1, fmt.Errorf("open /proc: %w", err)
	}
	var fs unix.Statfs_t
	if err := unix.Fstatfs(proc, &fs); err != nil || fs.Type != unix.PROC_SUPER_MAGIC {
		_ = unix.Close(proc)
		return -1, errors.New("/proc is not procfs")
	}
	return proc, nil
}

// WriteProc writes text to a file below what OpenProc gave.
func WriteProc(what string, proc int, name, text string) []Call {
	// NO_XDEV proves that no mount redirects the write (runc's CVE-2025-52881).
	how := &unix.OpenHow{
		Flags:   unix.O_WRONLY | unix.O_CLOEXEC,
		Resolve: unix.RESOLVE_BENEATH | unix.RESOLVE_NO_XDEV | unix.RESOLVE_NO_MAGICLINKS,
	}
	return []Call{
		Must(what, unix.SYS_OPENAT2, Int(proc), Text(name), Ref(how), Int(unix.SizeofOpenHow)).Keep(),
		Must(what, unix.SYS_WRITE, Kept, Text(text), Int(len(text))),
		Try(unix.SYS_CLOSE, Kept),
	}
}

// MapIDs maps one uid and one gid, and nothing else, in the user namespace that the process has just made.
func MapIDs(proc, uid, outerUID, gid, outerGID int) []Call {
	line := func(inner, outer int) string { return strconv.Itoa(inner) + " " + strconv.Itoa(outer) + " 1\n" }
	// Programs that call bwrap match these words.
	return slices.Concat(
		WriteProc("setting up uid map", proc, "self/uid_map", line(uid, outerUID)),
		// Without "deny" a process could shed a group that is there to keep it out.
		WriteProc("error writing to setgroups", proc, "self/setgroups", "deny"),
		WriteProc("setting up gid map", proc, "self/gid_map", line(gid, outerGID)))
}
