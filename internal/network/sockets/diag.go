package sockets

import (
	"encoding/binary"
	"net/netip"

	"golang.org/x/sys/unix"
)

// diag asks the kernel which TCP socket has a pair of addresses. Reading /proc/net/tcp takes a thousand times as long.
type diag struct {
	fd     int
	isOpen bool
	// isMissing says that the kernel has no inet_diag, once isTried is set.
	isTried, isMissing bool
}

// works asks about a listener of its own, on which the command has no influence.
func (d *diag) works() bool {
	if !d.isTried {
		fd, addr, err := listenOnLoopback()
		if err != nil {
			return false
		}
		d.isTried, d.isMissing = true, d.find(addr, netip.AddrPortFrom(addr.Addr(), 0)).state != unix.BPF_TCP_LISTEN
		_ = unix.Close(fd)
	}
	return !d.isMissing
}

// tcpSocket is zero if there is no such socket. inode is 0 for one that is not accepted yet, or has been closed.
type tcpSocket struct {
	family int
	state  uint8
	inode  uint64
}

// diagRequest is a struct inet_diag_req_v2 behind its netlink header.
type diagRequest struct {
	Header              unix.NlMsghdr
	Family, Protocol    uint8
	_                   [6]byte
	LocalPort, PeerPort [2]byte
	Local, Peer         [16]byte
	Device              uint32
	Cookie              [2]uint32
}

// find returns the socket that would get a packet from peer to local on the loopback device. That may be a listener.
func (d *diag) find(local, peer netip.AddrPort) tcpSocket {
	// Offsets in struct inet_diag_msg.
	const family, state, inode, size = 0, 1, 68, 72
	if !d.isOpen {
		fd, err := unix.Socket(unix.AF_NETLINK, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, unix.NETLINK_SOCK_DIAG)
		if err != nil {
			return tcpSocket{}
		}
		d.fd, d.isOpen = fd, true
	}
	request := diagRequest{Family: unix.AF_INET6, Protocol: unix.IPPROTO_TCP, Device: loopbackIndex, Cookie: [2]uint32{^uint32(0), ^uint32(0)}}
	request.Header = unix.NlMsghdr{Len: uint32(binary.Size(request)), Type: unix.SOCK_DIAG_BY_FAMILY, Flags: unix.NLM_F_REQUEST}
	if local.Addr().Is4() {
		request.Family = unix.AF_INET
	}
	binary.BigEndian.PutUint16(request.LocalPort[:], local.Port())
	binary.BigEndian.PutUint16(request.PeerPort[:], peer.Port())
	copy(request.Local[:], local.Addr().AsSlice())
	copy(request.Peer[:], peer.Addr().AsSlice())
	message, _ := binary.Append(nil, binary.NativeEndian, request) // its size is fixed
	if _, err := unix.Write(d.fd, message); err != nil {
		return tcpSocket{}
	}
	// The kernel has answered by the time that the write returns.
	var reply [unix.SizeofNlMsghdr + size]byte
	if n, _ := unix.Read(d.fd, reply[:]); n < len(reply) || binary.NativeEndian.Uint16(reply[4:]) != unix.SOCK_DIAG_BY_FAMILY {
		return tcpSocket{}
	}
	found := reply[unix.SizeofNlMsghdr:]
	return tcpSocket{int(found[family]), found[state], uint64(binary.NativeEndian.Uint32(found[inode:]))}
}

func (d *diag) close() {
	if d.isOpen {
		_ = unix.Close(d.fd)
	}
	d.isOpen = false
}
