package notify

import (
	"bytes"
	"io"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// Read fills as much of buf as is mapped at an address of the caller's.
func (c *Call) Read(address uint64, buf []byte) ([]byte, error) {
	if len(buf) == 0 {
		return nil, nil
	}
	local := unix.Iovec{Base: &buf[0]}
	local.SetLen(len(buf))
	n, err := unix.ProcessVMReadv(int(c.tid), []unix.Iovec{local},
		[]unix.RemoteIovec{{Base: uintptr(address), Len: len(buf)}}, 0)
	return buf[:max(n, 0)], err
}

func (c *Call) scratch() []byte {
	if c.buffer == nil {
		c.buffer = make([]byte, unix.PathMax)
	}
	return c.buffer
}

// String reads a C string of the caller's. It fails as the kernel would for a path.
func (c *Call) String(address uint64) (string, error) {
	// Most paths are short, and the kernel's work grows with the length asked for.
	for _, size := range []int{256, unix.PathMax} {
		data, err := c.Read(address, c.scratch()[:size])
		if err != nil {
			return "", err
		}
		if text, _, ended := bytes.Cut(data, []byte{0}); ended {
			return string(text), nil
		}
		if len(data) < size {
			return "", unix.EFAULT
		}
	}
	return "", unix.ENAMETOOLONG
}

// Absolute starts a path at one of the caller's descriptors, or at AT_FDCWD.
// The links by which a process names its own folders are replaced, as they would
// mean something else to the supervisor.
func (c *Call) Absolute(dirfd int32, unsafePath string) (string, error) {
	link := "fd/" + strconv.Itoa(int(dirfd))
	switch {
	case unsafePath == "":
		return "", unix.ENOENT
	case unsafePath[0] == '/':
		var found bool
		link, unsafePath, found = cutOwnLink(unsafePath)
		if !found {
			return unsafePath, nil
		}
	case dirfd == unix.AT_FDCWD:
		link = "cwd"
	}
	dir, err := os.Readlink(c.Proc(link))
	if err == nil && !strings.HasPrefix(dir, "/") {
		err = unix.ENOTDIR
	}
	return dir + "/" + unsafePath, err
}

func cutOwnLink(path string) (link, rest string, found bool) {
	for _, own := range [][2]string{{"/proc/self/fd/", "fd/"}, {"/proc/thread-self/fd/", "fd/"}, {"/dev/fd/", "fd/"}} {
		if after, ok := strings.CutPrefix(path, own[0]); ok {
			number, rest, below := strings.Cut(after, "/")
			if _, err := strconv.Atoi(number); err == nil && below {
				return own[1] + number, rest, true
			}
		}
	}
	if rest, ok := strings.CutPrefix(path, "/proc/self/cwd/"); ok {
		return "cwd", rest, true
	}
	return "", path, false
}

// Proc returns the path of a file in the caller's folder of /proc.
func (c *Call) Proc(name string) string { return "/proc/" + strconv.Itoa(int(c.tid)) + "/" + name }

// IsInSession reports whether the caller belongs to the session with this id.
func (c *Call) IsInSession(id int) bool {
	own, err := unix.Getsid(int(c.tid))
	return err == nil && own == id
}

// Command returns the start of the caller's command line, and at least one word.
func (c *Call) Command() []string {
	var line []byte
	if file, err := os.Open(c.Proc("cmdline")); err == nil {
		line, _ = io.ReadAll(io.LimitReader(file, 4096)) // a caller that has gone has none
		_ = file.Close()
	}
	return strings.Split(string(line), "\x00")
}

// Protocol returns the kernel's name for the protocol of one of the caller's
// sockets, such as TCP or UDPv6, or "".
func (c *Call) Protocol(fd int32) string {
	name := make([]byte, 32)
	if _, err := unix.Getxattr(c.Proc("fd/"+strconv.Itoa(int(fd))), "system.sockprotoname", name); err != nil {
		return ""
	}
	return unix.ByteSliceToString(name)
}
