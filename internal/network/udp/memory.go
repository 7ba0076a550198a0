package udp

import (
	"encoding/binary"
	"net/netip"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/network/inet"
	"github.com/cordon/cordon/internal/notify"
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

func (s span) read(call request) ([]byte, error) { return notify.ReadWhole(call, s.address, s.size) }

func writeInt(call request, address uint64, value int) error {
	return call.Write(address, binary.NativeEndian.AppendUint32(nil, uint32(value)))
}

func spanIn(data []byte) span {
	return span{binary.NativeEndian.Uint64(data), binary.NativeEndian.Uint64(data[8:])}
}

// readMessage reads a struct msghdr, less its control messages.
func readMessage(call request, address uint64) (m message, err error) {
	header, err := span{address, unix.SizeofMsghdr}.read(call)
	if err != nil {
		return m, err
	}
	m.name, m.nameSizeAt = spanIn(header), address+offsetNameSize
	m.name.size = uint64(uint32(m.name.size))
	list := spanIn(header[offsetPieces:])
	if list.size > maxBatch {
		return m, unix.EMSGSIZE
	}
	pieces, err := span{list.address, list.size * unix.SizeofIovec}.read(call)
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
		part, err := piece.read(call)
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

func (s *socket) family() int {
	if s.is6 {
		return unix.AF_INET6
	}
	return unix.AF_INET
}

// readAddress returns an address that is not valid for AF_UNSPEC.
func (s *socket) readAddress(call request, at span) (addr netip.AddrPort, err error) {
	raw, err := span{at.address, min(at.size, unix.SizeofSockaddrInet6)}.read(call)
	if err != nil {
		return addr, err
	}
	return s.decode(raw)
}

// decode takes an address of IPv4 on either socket, as the kernel's UDP does.
func (s *socket) decode(raw []byte) (addr netip.AddrPort, err error) {
	if len(raw) < 2 {
		return addr, unix.EINVAL
	}
	switch family := inet.Family(raw); family {
	case unix.AF_UNSPEC:
		return addr, nil
	case unix.AF_INET, s.family():
		return inet.Decode(family, raw)
	}
	return addr, unix.EAFNOSUPPORT
}

func (s *socket) encode(addr netip.AddrPort) []byte { return inet.Encode(s.family(), addr) }
