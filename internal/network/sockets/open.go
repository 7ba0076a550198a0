package sockets

import (
	"encoding/binary"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/fsat"
)

const (
	typeFlags = unix.SOCK_CLOEXEC | unix.SOCK_NONBLOCK
	// loopbackIndex is that of lo, in every network namespace.
	loopbackIndex = 1
)

// open serves socket(2).
func (n *Network) open(c Call) (number int, err error) {
	family, protocol := int(int32(c.Args[0])), int(int32(c.Args[2]))
	kind, flags := c.socketType()
	if err := n.checkProtocol(family, kind, protocol); err != nil {
		return 0, err
	}
	if !n.makeRoom() {
		return 0, unix.ENFILE
	}
	s := &socket{family: family, kind: kind, isVirtual: !n.Shared && isInet(family)}
	if s.fd, err = unix.Socket(family, realType(family, kind)|flags|unix.SOCK_CLOEXEC, protocol); err != nil {
		return 0, err
	}
	// No packet of this socket can then leave the host, or come from another. Only CAP_NET_RAW could undo that.
	if s.isVirtual {
		err = unix.SetsockoptInt(s.fd, unix.SOL_SOCKET, unix.SO_BINDTOIFINDEX, loopbackIndex)
	}
	var status unix.Stat_t
	if err == nil {
		err = unix.Fstat(s.fd, &status)
	}
	if err == nil {
		number, err = c.Install(s.fd, flags&unix.SOCK_CLOEXEC != 0)
	}
	if err != nil {
		_ = unix.Close(s.fd)
		return 0, err
	}
	s.inode, s.seenAt = status.Ino, c.link(int32(number))
	n.hold(s)
	if isInet(family) {
		n.sweepSoon()
	}
	return number, nil
}

func (c Call) socketType() (kind, flags int) {
	return int(int32(c.Args[1])) &^ typeFlags, int(c.Args[1]) & typeFlags
}

func isInet(family int) bool { return family == unix.AF_INET || family == unix.AF_INET6 }

// checkProtocol refuses as a kernel without that protocol does, so that programs fall back.
func (n *Network) checkProtocol(family, kind, protocol int) error {
	switch {
	case family == unix.AF_UNIX:
	case family != unix.AF_NETLINK && !isInet(family):
		return unix.EAFNOSUPPORT
	case n.Shared:
	case family == unix.AF_NETLINK && protocol == unix.NETLINK_ROUTE: // for getifaddrs
	case isInet(family) && kind == unix.SOCK_STREAM && (protocol == 0 || protocol == unix.IPPROTO_TCP):
	default:
		return unix.EPROTONOSUPPORT
	}
	return nil
}

// isDatagram counts SOCK_RAW, which is another name for it in AF_UNIX.
func isDatagram(kind int) bool { return kind == unix.SOCK_DGRAM || kind == unix.SOCK_RAW }

// realType gives the command no unix datagram socket: see datagram.go.
func realType(family, kind int) int {
	if family == unix.AF_UNIX && isDatagram(kind) {
		return unix.SOCK_SEQPACKET
	}
	return kind
}

// openPair serves socketpair(2). Both ends are connected for good, so neither is held.
func openPair(c Call) error {
	kind, flags := c.socketType()
	if int32(c.Args[0]) != unix.AF_UNIX {
		return unix.EOPNOTSUPP
	}
	ends, err := unix.Socketpair(unix.AF_UNIX, realType(unix.AF_UNIX, kind)|flags|unix.SOCK_CLOEXEC, int(int32(c.Args[2])))
	if err != nil {
		return err
	}
	defer fsat.CloseAll(ends[:])
	var numbers []byte
	for _, end := range ends {
		number, err := c.Install(end, flags&unix.SOCK_CLOEXEC != 0)
		if err != nil {
			return err
		}
		numbers = binary.NativeEndian.AppendUint32(numbers, uint32(number))
	}
	return c.Write(c.Args[3], numbers)
}
