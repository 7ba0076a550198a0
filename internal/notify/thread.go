package notify

import (
	"bytes"
	"errors"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// thread holds what has been opened of one caller, or -1. Each descriptor stays with that thread, and fails
// once it has ended, so none can reach a later thread with the same number.
type thread struct{ folder, status, pidfd int }

// maxThreads bounds the descriptors that are kept for callers who may call again.
const maxThreads = 16

func (t *thread) close() {
	for _, fd := range []*int{&t.folder, &t.status, &t.pidfd} {
		if *fd >= 0 {
			_ = unix.Close(*fd)
			*fd = -1
		}
	}
}

// Close releases what is kept of the callers.
func (c *Call) Close() {
	for _, t := range c.threads {
		t.close()
	}
	clear(c.threads)
}

// withThread calls use, and once more with fresh descriptors if those that were kept are of a thread that has ended.
func (c *Call) withThread(use func(*thread) (int, error)) (int, error) {
	t, known := c.threads[c.tid]
	if !known {
		if len(c.threads) >= maxThreads {
			c.Close()
		} else if c.threads == nil {
			c.threads = map[uint32]*thread{}
		}
		t = &thread{-1, -1, -1}
		c.threads[c.tid] = t
	}
	result, err := use(t)
	if known && (errors.Is(err, unix.ESRCH) || errors.Is(err, unix.ENOENT)) {
		t.close()
		return use(t)
	}
	return result, err
}

func (c *Call) openIn(t *thread, name string, flags int) (fd int, err error) {
	if t.folder < 0 {
		if t.folder, err = unix.Open(c.Proc(""), unix.O_PATH|unix.O_DIRECTORY|unix.O_CLOEXEC, 0); err != nil {
			return -1, err
		}
	}
	return unix.Openat(t.folder, name, flags|unix.O_CLOEXEC, 0)
}

// OpenLink returns an O_PATH descriptor of the caller's "cwd", "root" or "exe".
func (c *Call) OpenLink(name string) (int, error) {
	return c.withThread(func(t *thread) (int, error) { return c.openIn(t, name, unix.O_PATH) })
}

// Descriptor returns a copy of one of the caller's. /proc/PID/fd would not do: it is closed if the caller is not dumpable.
func (c *Call) Descriptor(number int32) (int, error) {
	const pidfdThread = unix.O_EXCL
	if c.ByLink {
		return c.descriptorByLink(number)
	}
	return c.withThread(func(t *thread) (_ int, err error) {
		if t.pidfd < 0 {
			if t.pidfd, err = unix.PidfdOpen(int(c.tid), pidfdThread); err != nil {
				return c.descriptorOfProcess(number)
			}
		}
		return unix.PidfdGetfd(t.pidfd, int(number), 0)
	})
}

// descriptorOfProcess serves before Linux 6.9, where a pidfd can stand only for a whole process.
func (c *Call) descriptorOfProcess(number int32) (int, error) {
	pidfd, err := unix.PidfdOpen(int(c.tid), 0)
	if err != nil {
		process, _ := strconv.Atoi(c.status().field("Tgid"))
		// The first thread may have ended, or this one have descriptors of its own.
		const kcmpFiles = 2
		differ, _, errno := unix.Syscall(unix.SYS_KCMP, uintptr(process), uintptr(c.tid), kcmpFiles)
		if errno == 0 && differ != 0 {
			return c.descriptorByLink(number)
		}
		if pidfd, err = unix.PidfdOpen(process, 0); err != nil {
			return -1, err
		}
	}
	defer func() { _ = unix.Close(pidfd) }()
	return unix.PidfdGetfd(pidfd, int(number), 0)
}

// descriptorByLink returns only an O_PATH descriptor of the file.
func (c *Call) descriptorByLink(number int32) (int, error) {
	fd, err := c.OpenLink("fd/" + strconv.Itoa(int(number)))
	if err == unix.ENOENT {
		err = unix.EBADF
	}
	return fd, err
}

// DescriptorFlags returns the flags of one of the caller's descriptors, if that still is the file with this mount id and inode.
func (c *Call) DescriptorFlags(number int32, mount, inode uint64) (flags uint32, ok bool) {
	info := c.descriptorInfo(number)
	parsed, err := strconv.ParseUint(info.field("flags"), 8, 32)
	isSame := info.field("mnt_id") == strconv.FormatUint(mount, 10) && info.field("ino") == strconv.FormatUint(inode, 10)
	return uint32(parsed), err == nil && isSame
}

// TerminalNumber returns the N of /dev/pts/N, if one of the caller's descriptors is that terminal's master.
func (c *Call) TerminalNumber(master int32) (number uint32, ok bool) {
	parsed, err := strconv.ParseUint(c.descriptorInfo(master).field("tty-index"), 10, 32)
	return uint32(parsed), err == nil
}

// descriptorInfo is valid until the next read of the caller.
func (c *Call) descriptorInfo(number int32) status {
	fd, err := c.withThread(func(t *thread) (int, error) {
		return c.openIn(t, "fdinfo/"+strconv.Itoa(int(number)), unix.O_RDONLY)
	})
	if err != nil {
		return nil
	}
	defer func() { _ = unix.Close(fd) }()
	n, _ := unix.Read(fd, c.scratch()) // it may have been closed, and then has no fields
	return c.scratch()[:max(n, 0)]
}

// status is the text of /proc/PID/status. It is empty if the caller has gone.
type status []byte

func (s status) field(name string) string {
	_, rest, _ := bytes.Cut(s, []byte("\n"+name+":\t"))
	value, _, _ := bytes.Cut(rest, []byte("\n"))
	return string(value)
}

// status is valid until the next read of the caller.
func (c *Call) status() status {
	buffer := c.scratch()
	n, _ := c.withThread(func(t *thread) (_ int, err error) {
		if t.status < 0 {
			if t.status, err = c.openIn(t, "status", unix.O_RDONLY); err != nil {
				return 0, err
			}
		}
		return unix.Pread(t.status, buffer, 0)
	})
	return buffer[:max(n, 0)]
}

// Umask returns the caller's.
func (c *Call) Umask() uint32 {
	mask, err := strconv.ParseUint(c.status().field("Umask"), 8, 12)
	if err != nil {
		return 0o077 // it has gone
	}
	return uint32(mask)
}

// OwnIDs returns the caller's process and thread ids in its own pid namespace.
func (c *Call) OwnIDs() (pid, tid string) {
	s := c.status()
	last := func(ids string) string { return ids[strings.LastIndexByte(ids, '\t')+1:] }
	return last(s.field("NStgid")), last(s.field("NSpid"))
}

// ExceedsFileLimit reports whether the caller may not make a file that large. If so it gets the signal for that.
func (c *Call) ExceedsFileLimit(size int64) bool {
	var limit unix.Rlimit
	if unix.Prlimit(int(c.tid), unix.RLIMIT_FSIZE, nil, &limit) != nil || uint64(size) <= limit.Cur {
		return false
	}
	if process, err := strconv.Atoi(c.status().field("Tgid")); err == nil && c.Waiting() {
		_ = unix.Tgkill(process, int(c.tid), unix.SIGXFSZ) // it may have just ended
	}
	return true
}
