package sockets

import (
	"encoding/binary"
	"net/netip"
	"unsafe"

	"golang.org/x/sys/unix"
)

// address is a struct sockaddr of any family.
type address []byte

// maxAddress is the size of struct sockaddr_storage.
const maxAddress = 128

// readAddress takes two of a call's arguments.
func (c Call) readAddress(at, length uint64) (address, error) {
	size := uint32(length)
	if size < 2 || size > maxAddress {
		return nil, unix.EINVAL
	}
	raw, _ := c.Read(at, make([]byte, size)) // then it is short
	if len(raw) < int(size) {
		return nil, unix.EFAULT
	}
	return raw, nil
}

func (a address) family() int { return int(binary.NativeEndian.Uint16(a)) }

func newAddress(family int) address { return binary.NativeEndian.AppendUint16(nil, uint16(family)) }

// unixAddress takes a path, or an abstract name with its leading NUL.
func unixAddress(name string) address { return append(newAddress(unix.AF_UNIX), name...) }

// inetAddress maps an IPv4 address for an IPv6 socket.
func inetAddress(family int, addr netip.AddrPort) address {
	a, ip := binary.BigEndian.AppendUint16(newAddress(family), addr.Port()), addr.Addr().As16()
	if family == unix.AF_INET {
		return append(append(a, ip[12:]...), make([]byte, 8)...)
	}
	return append(append(append(a, 0, 0, 0, 0), ip[:]...), 0, 0, 0, 0)
}

// inet reads the address as a socket of that family would, and unmaps it.
func (a address) inet(family int) (addr netip.AddrPort, err error) {
	// The last field of a struct sockaddr_in6 may be left out.
	const minInet6 = unix.SizeofSockaddrInet6 - 4
	var ip netip.Addr
	switch {
	case len(a) < unix.SizeofSockaddrInet4, family == unix.AF_INET6 && len(a) < minInet6:
		return addr, unix.EINVAL
	case a.family() != family:
		return addr, unix.EAFNOSUPPORT
	case family == unix.AF_INET:
		ip = netip.AddrFrom4([4]byte(a[4:]))
	default:
		ip = netip.AddrFrom16([16]byte(a[8:])).Unmap()
	}
	return netip.AddrPortFrom(ip, binary.BigEndian.Uint16(a[2:])), nil
}

func bind(fd int, a address) error    { return a.passTo(unix.SYS_BIND, fd) }
func connect(fd int, a address) error { return a.passTo(unix.SYS_CONNECT, fd) }

func (a address) passTo(call uintptr, fd int) error {
	if _, _, errno := unix.Syscall(call, uintptr(fd), uintptr(unsafe.Pointer(&a[0])), uintptr(len(a))); errno != 0 {
		return errno
	}
	return nil
}

// realAddress returns what unix.Getsockname or unix.Getpeername says of a TCP socket. It is not valid if they fail.
func realAddress(get func(int) (unix.Sockaddr, error), fd int) netip.AddrPort {
	raw, _ := get(fd)
	return addrPortOf(raw)
}

func addrPortOf(raw unix.Sockaddr) netip.AddrPort {
	switch raw := raw.(type) {
	case *unix.SockaddrInet4:
		return netip.AddrPortFrom(netip.AddrFrom4(raw.Addr), uint16(raw.Port))
	case *unix.SockaddrInet6:
		return netip.AddrPortFrom(netip.AddrFrom16(raw.Addr).Unmap(), uint16(raw.Port))
	}
	return netip.AddrPort{}
}

// loopbackLike returns the loopback address of the same version of IP.
func loopbackLike(ip netip.Addr) netip.Addr {
	if ip.Is4() {
		return netip.AddrFrom4([4]byte{127, 0, 0, 1})
	}
	return netip.IPv6Loopback()
}

func hasOption(fd, level, name int) bool {
	value, _ := unix.GetsockoptInt(fd, level, name) // then it has not
	return value != 0
}
