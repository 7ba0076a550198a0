package mounts

import (
	"fmt"
	"runtime"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"
)

// Remap returns a detached mount of source, inode number inode, in which the
// files of uid and gid look like root's and the other way round. What root
// writes through it belongs to them. It runs on the host, as root.
func Remap(source string, inode uint64, uid, gid int) (int, error) {
	userns, err := swappedIDs(uid, gid)
	if err != nil {
		return -1, fmt.Errorf("make an id mapping: %w", err)
	}
	defer closeFD(userns)
	host, err := unix.Open("/", unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		return -1, err
	}
	b := builder{host: newRoot(host)}
	defer b.host.close()
	op := &Op{Source: source, Flags: SameInode, ID: inode}
	dir, err := b.sourceDir(op)
	if err != nil {
		return -1, err
	}
	mount, err := clone(dir, leaf(source))
	if err != nil {
		return -1, err
	}
	if err = verify(op, mount); err == nil {
		// The clone would otherwise stay a peer of the host's mount.
		err = unix.MountSetattr(mount, "", unix.AT_EMPTY_PATH|unix.AT_RECURSIVE, &unix.MountAttr{
			Attr_set: unix.MOUNT_ATTR_IDMAP, Userns_fd: uint64(userns), Propagation: unix.MS_PRIVATE,
		})
	}
	if err != nil {
		closeFD(mount)
		return -1, err
	}
	return mount, nil
}

// swappedIDs returns a user namespace that carries the mapping. A namespace
// needs a process to be born with; tracing stops that one before it runs.
func swappedIDs(uid, gid int) (int, error) {
	runtime.LockOSThread() // the tracer is a thread
	defer runtime.UnlockOSThread()
	pid, err := syscall.ForkExec("/proc/self/exe", []string{"cordon-idmap"}, &syscall.ProcAttr{Sys: &syscall.SysProcAttr{
		Cloneflags: unix.CLONE_NEWUSER, UidMappings: swap(uid), GidMappings: swap(gid),
		Ptrace: true, Pdeathsig: unix.SIGKILL,
	}})
	if err != nil {
		return -1, err
	}
	fd, err := unix.Open("/proc/"+strconv.Itoa(pid)+"/ns/user", unix.O_RDONLY|unix.O_CLOEXEC, 0)
	_ = unix.Kill(pid, unix.SIGKILL) // cannot fail: it is our unreaped child
	for {
		var status unix.WaitStatus
		_, waitErr := unix.Wait4(pid, &status, 0, nil)
		if waitErr != unix.EINTR && !status.Stopped() {
			return fd, err
		}
	}
}

// swap exchanges id with 0 and maps the other ids to themselves, since the
// kernel lets nobody replace or remove a file whose owner has no mapping.
func swap(id int) []syscall.SysProcIDMap {
	maps := []syscall.SysProcIDMap{{ContainerID: id, HostID: 0, Size: 1}}
	if id > 0 {
		maps = append(maps, syscall.SysProcIDMap{ContainerID: 0, HostID: id, Size: 1})
	}
	if id > 1 {
		maps = append(maps, syscall.SysProcIDMap{ContainerID: 1, HostID: 1, Size: id - 1})
	}
	if id < lastID {
		maps = append(maps, syscall.SysProcIDMap{ContainerID: id + 1, HostID: id + 1, Size: lastID - id})
	}
	return maps
}

const lastID = 1<<32 - 2
