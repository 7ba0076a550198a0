package udp

import (
	"net/netip"
	"os"
	"slices"

	"golang.org/x/sys/unix"
)

// maxQueued is more datagrams than a socket's buffer holds.
const maxQueued = 1024

// socket is one stand-in.
type socket struct {
	*Network
	// theirs is a copy of the command's end, from which a receive is made for it. ours is the other end.
	theirs, ours *os.File
	inode        uint64
	// link, in /proc, is where the command was given it.
	link string
	is6  bool

	// usedAt is the link of the last call, which differs once a server has forked.
	usedAt string
	// isServer says that the command has chosen its port.
	isServer bool
	// local and peer are not valid before a bind and a connect. No address here is IPv4 mapped into IPv6.
	local, peer netip.AddrPort
	// queued describes each datagram that waits in an unconnected socket.
	queued []datagram
}

type datagram struct {
	from netip.AddrPort
	size int
}

func newSocket(n *Network, is6, nonBlocking bool) (*socket, error) {
	fds, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_SEQPACKET|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	// None of these fails on a socket. os.NewFile polls only what does not block, which is to be ours alone.
	var info unix.Stat_t
	_ = unix.Fstat(fds[0], &info)
	_ = unix.SetNonblock(fds[1], true)
	s := &socket{Network: n, inode: info.Ino, is6: is6}
	s.theirs, s.ours = os.NewFile(uintptr(fds[0]), "stand-in"), os.NewFile(uintptr(fds[1]), "stand-in's peer")
	_ = unix.SetNonblock(fds[0], nonBlocking)
	return s, nil
}

func (s *socket) close() {
	_ = s.theirs.Close() // it may be closed already
	_ = s.ours.Close()
}

// isClosed reports whether no process has the command's end any more. Our copy would keep that open, so it goes once
// the descriptor has left both places. If the command still has another, the kernel serves its receives from then on.
func (s *socket) isClosed(search func() map[uint64]string) (closed bool) {
	if socketAt(s.link) == s.inode || socketAt(s.usedAt) == s.inode {
		return false
	}
	// A daemon binds, forks and lets its parent end, maybe long before its first receive.
	if s.isServer && search()[s.inode] != "" {
		s.usedAt = search()[s.inode]
		return false
	}
	_ = s.theirs.Close() // it may be closed already
	withFD(s.ours, func(fd int) { closed = poll(fd, 0, 0)&unix.POLLHUP != 0 })
	return closed
}

// forwardWrites sends on what the command writes with a call that is not trapped. It ends with the socket.
func (s *socket) forwardWrites() {
	raw, _ := s.ours.SyscallConn() // which fails only for nil
	for {
		var data []byte
		err := raw.Read(func(fd uintptr) bool {
			size, _, err := unix.Recvfrom(int(fd), nil, unix.MSG_PEEK|unix.MSG_TRUNC)
			if err == unix.EAGAIN {
				return false
			}
			// An empty datagram reads like the end.
			if size > 0 || err == nil && poll(int(fd), unix.POLLRDHUP, 0) == 0 {
				data = make([]byte, max(size, 1))
				size, _ = unix.Read(int(fd), data)
				data = data[:max(size, 0)]
			}
			return true
		})
		if err != nil || data == nil {
			return
		}
		_ = s.send(data, netip.AddrPort{}) // the write has succeeded already
	}
}

// deliver queues a datagram for the command, or drops it as UDP would. It needs the lock.
func (s *socket) deliver(data []byte, from netip.AddrPort) {
	if s.peer.IsValid() && s.peer.Port() != from.Port() {
		return
	}
	err := os.ErrClosed
	withFD(s.ours, func(fd int) { err = unix.Send(fd, data, unix.MSG_NOSIGNAL) })
	if err == nil && !s.peer.IsValid() {
		s.queued = append(s.queued[max(len(s.queued)-maxQueued, 0):], datagram{from, len(data)})
	}
}

// take receives a datagram for the command without waiting. size is its whole length.
func (s *socket) take(into []byte, peek bool) (size int, from netip.AddrPort, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	flags := unix.MSG_DONTWAIT | unix.MSG_TRUNC
	if peek {
		flags |= unix.MSG_PEEK
	}
	err = errKernel
	withFD(s.theirs, func(fd int) {
		s.forgetTaken(fd)
		size, _, err = unix.Recvfrom(fd, into, flags)
	})
	if err != nil || len(s.queued) == 0 {
		return size, s.peer, err
	}
	from = s.queued[0].from
	if !peek {
		s.queued = s.queued[1:]
	}
	return size, from, nil
}

// forgetTaken drops the datagrams that the command has taken with a call that is not trapped. It needs the lock.
func (s *socket) forgetTaken(fd int) {
	waiting, _ := unix.IoctlGetInt(fd, unix.SIOCINQ) // it does not fail on a connected socket
	for i, d := range slices.Backward(s.queued) {
		waiting -= d.size
		if waiting < 0 {
			s.queued = s.queued[i+1:]
			return
		}
	}
}

// withFD does not call use if the file is closed.
func withFD(file *os.File, use func(fd int)) {
	if raw, err := file.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { use(int(fd)) })
	}
}

func poll(fd int, events int16, millis int) int16 {
	fds := []unix.PollFd{{Fd: int32(fd), Events: events}}
	_, _ = unix.Poll(fds, millis) // then there is no event
	return fds[0].Revents
}
