package supervisor

import (
	"os"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/wire"
)

// polledConn waits for a connection's next message in the Go runtime's poller. A goroutine that blocks in a system call
// keeps one of the runtime's processors for up to 10 ms. The broker has one, so on two CPUs the proxy would have none.
//
// Only speed depends on it: the zero polledConn does not wait, and Receive then does.
type polledConn struct{ file *os.File }

// newPolledConn must be called while nothing else uses conn. close must follow.
func newPolledConn(conn wire.Conn) polledConn {
	fd, err := unix.FcntlInt(uintptr(conn), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return polledConn{}
	}
	// NewFile gives the poller only a descriptor that does not block, and the copy shares that flag with conn.
	_ = unix.SetNonblock(fd, true) // neither can fail on a socket
	file := os.NewFile(uintptr(fd), "events")
	_ = unix.SetNonblock(fd, false)
	return polledConn{file}
}

// wait returns when a Receive would not block for long.
func (c polledConn) wait() {
	if raw, err := c.file.SyscallConn(); err == nil {
		_ = raw.Read(func(fd uintptr) bool {
			ready, _ := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, 0)
			return ready != 0
		})
	}
}

func (c polledConn) close() { _ = c.file.Close() } // it may be nil
