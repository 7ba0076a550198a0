package sockets

import (
	"encoding/binary"
	"net/netip"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/network/inet"
	"github.com/cordon/cordon/internal/notify"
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
	return notify.ReadWhole(c, at, uint64(size))
}

func (a address) family() int { return inet.Family(a) }

func newAddress(family int) address { return binary.NativeEndian.AppendUint16(nil, uint16(family)) }

// unixAddress takes a path, or an abstract name with its leading NUL.
func unixAddress(name string) address { return append(newAddress(unix.AF_UNIX), name...) }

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

func hasOption(fd, level, name int) bool {
	value, _ := unix.GetsockoptInt(fd, level, name) // then it has not
	return value != 0
}
