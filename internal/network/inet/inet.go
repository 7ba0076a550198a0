// Package inet has what the broker's TCP and UDP sockets share: the kernel's form of an address, and its defaults.
package inet

import (
	"encoding/binary"
	"net/netip"

	"golang.org/x/sys/unix"
)

// FirstFreePort and LastFreePort are the range from which the kernel chooses by default.
const FirstFreePort, LastFreePort = 32768, 60999

// Loopback returns that address of a version of IP.
func Loopback(is6 bool) netip.Addr {
	if is6 {
		return netip.IPv6Loopback()
	}
	return netip.AddrFrom4([4]byte{127, 0, 0, 1})
}

// Wildcard returns the unspecified address of a version of IP.
func Wildcard(is6 bool) netip.Addr {
	if is6 {
		return netip.IPv6Unspecified()
	}
	return netip.IPv4Unspecified()
}

// Encode returns a struct sockaddr. It maps an IPv4 address for AF_INET6, and gives zeros for one that is not valid.
func Encode(family int, addr netip.AddrPort) []byte {
	raw := binary.BigEndian.AppendUint16(binary.NativeEndian.AppendUint16(nil, uint16(family)), addr.Port())
	ip := addr.Addr().As16()
	if family == unix.AF_INET {
		return append(append(raw, ip[12:]...), make([]byte, 8)...)
	}
	return append(append(append(raw, 0, 0, 0, 0), ip[:]...), 0, 0, 0, 0)
}

// Family returns that of a struct sockaddr, which has at least two bytes.
func Family(raw []byte) int { return int(binary.NativeEndian.Uint16(raw)) }

// Decode reads a struct sockaddr of AF_INET or AF_INET6, with the kernel's errors, and unmaps the address.
func Decode(family int, unsafeRaw []byte) (addr netip.AddrPort, err error) {
	// The last field of a struct sockaddr_in6 may be left out.
	const minInet6 = unix.SizeofSockaddrInet6 - 4
	var ip netip.Addr
	switch {
	case len(unsafeRaw) < unix.SizeofSockaddrInet4, family == unix.AF_INET6 && len(unsafeRaw) < minInet6:
		return addr, unix.EINVAL
	case Family(unsafeRaw) != family:
		return addr, unix.EAFNOSUPPORT
	case family == unix.AF_INET:
		ip = netip.AddrFrom4([4]byte(unsafeRaw[4:]))
	default:
		ip = netip.AddrFrom16([16]byte(unsafeRaw[8:])).Unmap()
	}
	return netip.AddrPortFrom(ip, binary.BigEndian.Uint16(unsafeRaw[2:])), nil
}
