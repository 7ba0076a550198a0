package netns

import (
	"errors"
	"fmt"
	"math"
	"net/netip"

	"golang.org/x/sys/unix"
)

// Loopbacks returns the two addresses of localhost, IPv4 first.
func Loopbacks() []netip.Addr {
	return []netip.Addr{netip.AddrFrom4([4]byte{127, 0, 0, 1}), netip.IPv6Loopback()}
}

// LacksIPv6 reports whether making or binding an IPv6 socket failed because the
// kernel has no IPv6, or has it turned off.
func LacksIPv6(err error) bool {
	return errors.Is(err, unix.EAFNOSUPPORT) || errors.Is(err, unix.EADDRNOTAVAIL)
}

// RaiseLoopback brings up the loopback device of the calling thread's namespace.
func RaiseLoopback() error {
	if err := raiseLoopback(); err != nil {
		return fmt.Errorf("cannot bring up the sandbox's loopback: %w", err)
	}
	return nil
}

func raiseLoopback() error {
	fd, err := newSocket(unix.AF_INET, unix.SOCK_DGRAM)
	if err != nil {
		return err
	}
	defer closeFD(fd)
	request, err := unix.NewIfreq("lo")
	if err != nil {
		return err
	}
	request.SetUint16(unix.IFF_UP)
	return unix.IoctlIfreq(fd, unix.SIOCSIFFLAGS, request)
}

// listen avoids net.Listen, which reads /proc while init may be pivoting. In a
// new namespace, a socket on :: takes IPv4 as well.
func listen(kind int, at netip.AddrPort) (int, error) {
	family, addr := sockaddr(at)
	fd, err := newSocket(family, kind)
	if err != nil {
		return -1, err
	}
	if err = unix.Bind(fd, addr); err == nil && kind == unix.SOCK_STREAM {
		err = unix.Listen(fd, math.MaxUint16) // the kernel lowers it to somaxconn
	}
	if err != nil {
		closeFD(fd)
		return -1, err
	}
	return fd, nil
}

func newSocket(family, kind int) (int, error) {
	return unix.Socket(family, kind|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, 0)
}

func sockaddr(at netip.AddrPort) (family int, addr unix.Sockaddr) {
	if at.Addr().Is4() {
		return unix.AF_INET, &unix.SockaddrInet4{Addr: at.Addr().As4(), Port: int(at.Port())}
	}
	return unix.AF_INET6, &unix.SockaddrInet6{Addr: at.Addr().As16(), Port: int(at.Port())}
}

func closeFD(fd int) { _ = unix.Close(fd) }
