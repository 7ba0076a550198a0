package udp

import (
	"encoding/binary"
	"net/netip"

	"golang.org/x/sys/unix"
)

// This file reads and writes the structures in a caller's memory. The filter lets only 64-bit programs run.

// Offsets in struct msghdr, and the size of the struct mmsghdr that starts with one.
const (
	offsetNameSize    = 8
	offsetPieces      = 16
	offsetControlSize = 40
	sizeofMmsghdr     = 64
)

// span is a part of the caller's memory.
type span struct{ address, size uint64 }

// message is where a datagram and its address lie.
type message struct {
	name       span
	nameSizeAt uint64
	pieces     []span
}

func read(call request, s span) ([]byte, error) {
	data, _ := call.Read(s.address, make([]byte, s.size)) // then it is short
	if uint64(len(data)) < s.size {
		return nil, unix.EFAULT
	}
	return data, nil
}

func writeInt(call request, address uint64, value int) error {
	return call.Write(address, binary.NativeEndian.AppendUint32(nil, uint32(value)))
}

// writeSized writes as much of data as the int at sizeAt has room for, and then its whole size there.
func writeSized(call request, address, sizeAt uint64, data []byte) error {
	room, err := read(call, span{sizeAt, 4})
	if err == nil {
		err = call.Write(address, data[:min(uint32(len(data)), binary.NativeEndian.Uint32(room))])
	}
	if err != nil {
		return err
	}
	return writeInt(call, sizeAt, len(data))
}

func spanIn(data []byte) span {
	return span{binary.NativeEndian.Uint64(data), binary.NativeEndian.Uint64(data[8:])}
}

// readMessage reads a struct msghdr, less its control messages.
func readMessage(call request, address uint64) (m message, err error) {
	header, err := read(call, span{address, unix.SizeofMsghdr})
	if err != nil {
		return m, err
	}
	m.name, m.nameSizeAt = spanIn(header), address+offsetNameSize
	m.name.size = uint64(uint32(m.name.size))
	list := spanIn(header[offsetPieces:])
	if list.size > maxBatch {
		return m, unix.EMSGSIZE
	}
	pieces, err := read(call, span{list.address, list.size * unix.SizeofIovec})
	for ; len(pieces) > 0; pieces = pieces[unix.SizeofIovec:] {
		m.pieces = append(m.pieces, spanIn(pieces))
	}
	return m, err
}

// finishHeader says in a struct msghdr that no control message came, and whether the datagram was cut.
func finishHeader(call request, address uint64, isCut bool) error {
	var flags uint32
	if isCut {
		flags = unix.MSG_TRUNC
	}
	return call.Write(address+offsetControlSize, binary.NativeEndian.AppendUint32(make([]byte, 8), flags))
}

// size is above maxDatagram if the true size is.
func (m message) size() (total uint64) {
	for _, piece := range m.pieces {
		total += min(piece.size, maxDatagram+1)
	}
	return total
}

func (m message) gather(call request) (data []byte, err error) {
	if m.size() > maxDatagram {
		return nil, unix.EMSGSIZE
	}
	for _, piece := range m.pieces {
		part, err := read(call, piece)
		if err != nil {
			return nil, err
		}
		data = append(data, part...)
	}
	return data, nil
}

func (m message) scatter(call request, data []byte) error {
	for _, piece := range m.pieces {
		size := min(piece.size, uint64(len(data)))
		if err := call.Write(piece.address, data[:size]); err != nil {
			return err
		}
		data = data[size:]
	}
	return nil
}

func (s *socket) family() uint16 {
	if s.is6 {
		return unix.AF_INET6
	}
	return unix.AF_INET
}

// readAddress returns an address that is not valid for AF_UNSPEC.
func (s *socket) readAddress(call request, at span) (addr netip.AddrPort, err error) {
	raw, err := read(call, span{at.address, min(at.size, unix.SizeofSockaddrInet6)})
	if err != nil {
		return addr, err
	}
	return s.decode(raw)
}

func (s *socket) decode(raw []byte) (addr netip.AddrPort, err error) {
	// The last field of a struct sockaddr_in6 may be left out.
	const minInet6 = unix.SizeofSockaddrInet6 - 4
	if len(raw) < 2 {
		return addr, unix.EINVAL
	}
	var ip netip.Addr
	switch family := binary.NativeEndian.Uint16(raw); {
	case family == unix.AF_UNSPEC:
		return addr, nil
	case family != unix.AF_INET && family != s.family():
		return addr, unix.EAFNOSUPPORT
	case family == unix.AF_INET && len(raw) >= unix.SizeofSockaddrInet4:
		ip = netip.AddrFrom4([4]byte(raw[4:]))
	case family == unix.AF_INET6 && len(raw) >= minInet6:
		ip = netip.AddrFrom16([16]byte(raw[8:])).Unmap()
	default:
		return addr, unix.EINVAL
	}
	return netip.AddrPortFrom(ip, binary.BigEndian.Uint16(raw[2:])), nil
}

// encode returns a struct sockaddr of the socket's family. An address that is not valid comes out as all zeros.
func (s *socket) encode(addr netip.AddrPort) []byte {
	raw := binary.BigEndian.AppendUint16(binary.NativeEndian.AppendUint16(nil, s.family()), addr.Port())
	ip := addr.Addr().As16()
	if !s.is6 {
		return append(append(raw, ip[12:]...), make([]byte, 8)...)
	}
	return append(append(append(raw, 0, 0, 0, 0), ip[:]...), 0, 0, 0, 0)
}
