//go:build e2e

package main

import (
	"fmt"
	"unsafe"

	"golang.org/x/sys/unix"
)

func init() {
	acts["change-file"] = changeFile
	// The access mode 3 allows neither reading nor writing, and so takes no right of Landlock's.
	acts["control-terminal"] = func(args []string) error {
		fd, err := unix.Open(args[0], unix.O_ACCMODE|unix.O_NOCTTY, 0)
		if err != nil {
			fd, err = unix.Openat2(unix.AT_FDCWD, args[0], &unix.OpenHow{Flags: unix.O_ACCMODE | unix.O_NOCTTY})
		}
		if err == nil {
			_, err = unix.IoctlGetTermios(fd, unix.TCGETS)
		}
		return err
	}
	acts["undumpable"] = func(args []string) error {
		if err := unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0); err != nil {
			return err
		}
		return acts[args[0]](args[1:])
	}
}

// changeFile tries each way to change a file that takes no descriptor for writing, and prints those that succeed.
// The file has the attribute user.old. It ends by linking and renaming it to new names in the current folder.
func changeFile(args []string) error {
	path, past := args[0], []unix.Timespec{{Sec: 1}, {Sec: 1}}
	// A hidden file can be opened in this mode too.
	fd, err := unix.Open(path, unix.O_RDONLY, 0)
	if err != nil {
		fd, _ = unix.Open(path, unix.O_ACCMODE, 0) // or else those acts fail
	}
	handle, _ := unix.Open(path, unix.O_PATH, 0)
	byHandle := fmt.Sprint("/proc/self/fd/", handle)
	report := func(name string, err error) {
		if err == nil {
			fmt.Println(name)
		}
	}
	report("chmod", unix.Chmod(path, 0o755))
	report("chmod-by-proc", unix.Chmod(byHandle, 0o750))
	report("fchmod", unix.Fchmod(fd, 0o700))
	report("chown", unix.Chown(path, unix.Getuid(), unix.Getgid()))
	report("fchown", unix.Fchown(fd, unix.Getuid(), -1))
	report("chown-by-handle", unix.Fchownat(handle, "", -1, unix.Getgid(), unix.AT_EMPTY_PATH))
	report("utimes", unix.UtimesNano(path, past))
	report("futimens", callAt(unix.SYS_UTIMENSAT, fd, nil, unsafe.Pointer(&past[0]), 0))
	report("setxattr", unix.Setxattr(path, "user.new", []byte("x"), 0))
	report("fsetxattr", unix.Fsetxattr(fd, "user.newer", []byte("x"), 0))
	report("fremovexattr", unix.Fremovexattr(fd, "user.old"))
	report("truncate", unix.Truncate(path, 1))
	_, err = unix.Open(path, unix.O_RDONLY|unix.O_TRUNC, 0)
	report("empty", err)
	_, err = unix.Open(byHandle, unix.O_WRONLY, 0)
	report("reopen", err)
	report("link", unix.Link(path, "linked"))
	report("link-by-proc", unix.Linkat(unix.AT_FDCWD, byHandle, unix.AT_FDCWD, "linked-by-proc", unix.AT_SYMLINK_FOLLOW))

	const noDump, noDumpInAttributes, sysFileSetattr = 0x40, 0x80, 469
	flags, _ := unix.IoctlGetUint32(fd, unix.FS_IOC_GETFLAGS) // then setting them fails too
	report("chattr", unix.IoctlSetPointerInt(fd, unix.FS_IOC_SETFLAGS, int(flags|noDump)))
	attributes, name := [3]uint64{noDumpInAttributes}, append([]byte(path), 0)
	report("file_setattr",
		callAt(sysFileSetattr, unix.AT_FDCWD, unsafe.Pointer(&name[0]), unsafe.Pointer(&attributes), unsafe.Sizeof(attributes)))
	report("rename", unix.Rename(path, "renamed"))
	return nil
}

func callAt(number uintptr, dir int, path, data unsafe.Pointer, last uintptr) error {
	_, _, errno := unix.Syscall6(number, uintptr(dir), uintptr(path), uintptr(data), last, 0, 0)
	if errno != 0 {
		return errno
	}
	return nil
}
