package pid1

import (
	"runtime"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/sandbox/protocol"
	"github.com/cordon/cordon/internal/wire"
)

// bindSocket serves a Bind request. Only the thread that forks commands is under Landlock, and this is another.
func bindSocket(request *protocol.Request, fds []int) {
	defer closeAll(fds[1:])
	// The thread takes a folder and a umask of its own, and so must end with this goroutine.
	runtime.LockOSThread()
	socket, dir, answer := fds[0], fds[1], wire.Conn(fds[2])
	err := unix.Unshare(unix.CLONE_FS)
	if err == nil {
		unix.Umask(request.Command.Umask)
		err = unix.Fchdir(dir)
	}
	if err == nil {
		err = bindPath(socket, request.Name)
	}
	_ = unix.Close(socket) // before the caller goes on, whose close must be the last
	event := &protocol.Event{Kind: protocol.Ready}
	if err != nil {
		event = failed(err)
	}
	_ = answer.Send(event) // the supervisor may have given up on it
}

// bindPath does not use unix.Bind, which takes a leading @ for an abstract name, and refuses a path of the full length.
func bindPath(socket int, path string) error {
	address := unix.RawSockaddrUnix{Family: unix.AF_UNIX}
	n := copy(unsafe.Slice((*byte)(unsafe.Pointer(&address.Path)), len(address.Path)), path)
	if n < len(path) {
		return unix.ENAMETOOLONG
	}
	size := unsafe.Offsetof(address.Path) + uintptr(n)
	if _, _, errno := unix.Syscall(unix.SYS_BIND, uintptr(socket), uintptr(unsafe.Pointer(&address)), size); errno != 0 {
		return errno
	}
	return nil
}
