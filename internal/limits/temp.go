package limits

import (
	"os"
	"strconv"

	"golang.org/x/sys/unix"
)

// tempSpace is the sandbox's temporary file system, held open so that it can
// be asked after the sandbox has gone.
type tempSpace struct{ fd int }

// Ready says that the sandbox's mounts stand. Without it a full temporary
// folder is as bounded, but no Reading tells of it.
func (g *Group) Ready() {
	if g == nil || g.want.TmpSize == 0 || !g.sandbox.Namespaces {
		return
	}
	root, err := unix.Open("/proc/"+strconv.Itoa(g.sandbox.Init)+"/root", unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		return
	}
	defer func() { _ = unix.Close(root) }()
	g.mu.Lock()
	defer g.mu.Unlock()
	// The user may have given the command the host's own in place of some.
	for _, dir := range []string{"dev/shm", "tmp", "var/tmp"} {
		fd, err := unix.Openat2(root, dir,
			&unix.OpenHow{Flags: unix.O_PATH | unix.O_CLOEXEC, Resolve: unix.RESOLVE_IN_ROOT | unix.RESOLVE_NO_SYMLINKS})
		if err != nil {
			continue
		}
		var st unix.Statfs_t
		if unix.Fstatfs(fd, &st) == nil && st.Type == unix.TMPFS_MAGIC &&
			int64(st.Blocks) == (g.want.TmpSize-1)/int64(os.Getpagesize())+1 {
			g.temp.close()
			g.temp = &tempSpace{fd}
			return
		}
		_ = unix.Close(fd)
	}
}

func (t *tempSpace) full() bool {
	var st unix.Statfs_t
	return t != nil && unix.Fstatfs(t.fd, &st) == nil && (st.Bavail == 0 || st.Ffree == 0)
}

func (t *tempSpace) close() {
	if t != nil {
		_ = unix.Close(t.fd)
	}
}
