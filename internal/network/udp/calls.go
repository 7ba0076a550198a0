package udp

import (
	"encoding/binary"
	"errors"
	"net/netip"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/network/inet"
	"github.com/cordon/cordon/internal/notify"
)

const (
	maxDatagram = 65507
	// maxBatch is the kernel's bound on the messages of a call, and on the pieces of a message.
	maxBatch = 1024
)

// errKernel lets a call continue. It is for calls that the filter allows on any other number,
// so nothing is gained by putting another socket in the stand-in's place.
var errKernel = errors.New("left to the kernel")

// errMustWait ends a receive that is on a worker and finds no datagram. It has had no effect.
var errMustWait = errors.New("the call must wait")

// request is a call on a stand-in.
type request struct {
	Number uint32
	Args   [6]uint64
	caller
	isOnWorker bool
	// stopping, if set, closes when the broker stops.
	stopping <-chan struct{}
}

// caller is the thread that has made one, as notify.Call has it.
type caller interface {
	notify.Memory
	Waiting() bool
	Interruption() error
}

// actFor returns what makes a call on a stand-in, or nil.
func actFor(number uint32) func(*socket, request) (int, error) {
	switch number {
	case unix.SYS_BIND, unix.SYS_CONNECT:
		return (*socket).setAddress
	case unix.SYS_GETSOCKNAME, unix.SYS_GETPEERNAME:
		return (*socket).getAddress
	case unix.SYS_SETSOCKOPT:
		return (*socket).setOption
	case unix.SYS_GETSOCKOPT:
		return (*socket).getOption
	case unix.SYS_SENDTO, unix.SYS_SENDMSG:
		return (*socket).sendOne
	case unix.SYS_SENDMMSG:
		return (*socket).sendSeveral
	case unix.SYS_RECVFROM, unix.SYS_RECVMSG, unix.SYS_RECVMMSG:
		return (*socket).receive
	}
	return nil
}

func (s *socket) setAddress(call request) (int, error) {
	addr, err := s.readAddress(call, span{call.Args[1], uint64(uint32(call.Args[2]))})
	if err != nil {
		return 0, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case call.Number == unix.SYS_CONNECT && !addr.IsValid():
		s.peer = addr
		return 0, nil
	case call.Number == unix.SYS_CONNECT:
		return 0, s.connect(addr)
	case !addr.IsValid():
		return 0, unix.EAFNOSUPPORT
	}
	return 0, s.bind(addr)
}

func (s *socket) getAddress(call request) (int, error) {
	s.mu.Lock()
	addr, peer := s.local, s.peer
	s.mu.Unlock()
	switch {
	case call.Number == unix.SYS_GETPEERNAME && !peer.IsValid():
		return 0, unix.ENOTCONN
	case call.Number == unix.SYS_GETPEERNAME:
		addr = peer
	case peer.IsValid():
		addr = netip.AddrPortFrom(inet.Loopback(peer.Addr().Is6()), addr.Port())
	}
	return 0, notify.WriteSized(call, call.Args[1], call.Args[2], s.encode(addr))
}

// setOption accepts the options of IP, to no effect.
func (s *socket) setOption(call request) (int, error) {
	switch level, name := int32(call.Args[1]), int32(call.Args[2]); {
	case level == unix.IPPROTO_IP, level == unix.IPPROTO_IPV6, level == unix.SOL_SOCKET && name == unix.SO_REUSEPORT:
		return 0, nil
	case level == unix.SOL_SOCKET:
		return 0, errKernel
	}
	return 0, unix.ENOPROTOOPT
}

func (s *socket) getOption(call request) (int, error) {
	var value uint32
	switch level, name := int32(call.Args[1]), int32(call.Args[2]); {
	case level == unix.IPPROTO_IP, level == unix.IPPROTO_IPV6:
	case level != unix.SOL_SOCKET:
		return 0, unix.ENOPROTOOPT
	case name == unix.SO_TYPE:
		value = unix.SOCK_DGRAM
	case name == unix.SO_DOMAIN:
		value = uint32(s.family())
	case name == unix.SO_PROTOCOL:
		value = unix.IPPROTO_UDP
	default:
		return 0, errKernel
	}
	return 0, notify.WriteSized(call, call.Args[3], call.Args[4], binary.NativeEndian.AppendUint32(nil, value))
}

func (s *socket) sendOne(call request) (int, error) {
	if call.Number == unix.SYS_SENDTO {
		name := span{call.Args[4], uint64(uint32(call.Args[5]))}
		return s.sendMessage(call, message{name: name, pieces: []span{{call.Args[1], call.Args[2]}}})
	}
	m, err := readMessage(call, call.Args[1])
	if err != nil {
		return 0, err
	}
	return s.sendMessage(call, m)
}

func (s *socket) sendSeveral(call request) (sent int, err error) {
	for ; sent < int(min(uint32(call.Args[2]), maxBatch)); sent++ {
		header, size := call.Args[1]+uint64(sent)*sizeofMmsghdr, 0
		var m message
		if m, err = readMessage(call, header); err == nil {
			size, err = s.sendMessage(call, m)
		}
		if err == nil {
			err = writeInt(call, header+unix.SizeofMsghdr, size)
		}
		if err != nil {
			break
		}
	}
	if sent > 0 {
		return sent, nil
	}
	return 0, err
}

func (s *socket) sendMessage(call request, m message) (size int, err error) {
	var to netip.AddrPort
	if m.name.address != 0 && m.name.size != 0 {
		if to, err = s.readAddress(call, m.name); err != nil {
			return 0, err
		}
	}
	data, err := m.gather(call)
	if err != nil {
		return 0, err
	} else if !call.Waiting() {
		return 0, unix.ESRCH
	}
	return len(data), s.send(data, to)
}

// receive gives recvmmsg one datagram at a time.
func (s *socket) receive(call request) (result int, err error) {
	m := message{name: span{address: call.Args[4]}, nameSizeAt: call.Args[5], pieces: []span{{call.Args[1], call.Args[2]}}}
	header, flags := call.Args[1], call.Args[3]
	if call.Number == unix.SYS_RECVMSG {
		flags = call.Args[2]
	}
	if call.Number == unix.SYS_RECVMMSG && uint32(call.Args[2]) == 0 {
		return 0, nil
	}
	if call.Number != unix.SYS_RECVFROM {
		if m, err = readMessage(call, header); err != nil {
			return 0, err
		}
	}
	if flags&unix.MSG_ERRQUEUE != 0 {
		return 0, unix.EAGAIN
	}
	data := make([]byte, min(m.size(), maxDatagram))
	size, from, err := s.await(call, data, flags)
	if err != nil {
		return 0, err
	}
	data = data[:min(size, len(data))]
	if err = m.scatter(call, data); err == nil && m.name.address != 0 {
		err = notify.WriteSized(call, m.name.address, m.nameSizeAt, s.encode(from))
	}
	if err == nil && call.Number != unix.SYS_RECVFROM {
		err = finishHeader(call, header, size > len(data))
	}
	if flags&unix.MSG_TRUNC == 0 {
		size = len(data)
	}
	if err == nil && call.Number == unix.SYS_RECVMMSG {
		return 1, writeInt(call, header+unix.SizeofMsghdr, size)
	}
	return size, err
}

// await takes a datagram, and waits for one as the kernel would.
func (s *socket) await(call request, into []byte, flags uint64) (size int, from netip.AddrPort, err error) {
	for began := time.Now(); ; {
		size, from, err = s.take(into, flags&unix.MSG_PEEK != 0)
		if err != unix.EAGAIN || flags&unix.MSG_DONTWAIT != 0 {
			return size, from, err
		}
		blocks, timeout := s.waitRule()
		if !blocks || timeout > 0 && time.Since(began) >= timeout {
			return 0, from, unix.EAGAIN
		}
		if call.isOnWorker {
			return 0, from, errMustWait
		}
		select {
		case <-call.stopping:
			return 0, from, unix.ESRCH
		default:
		}
		if err := call.Interruption(); err != nil {
			return 0, from, err
		}
		withFD(s.theirs, func(fd int) { poll(fd, unix.POLLIN, int(notify.SignalPoll.Milliseconds())) })
	}
}

// waitRule reads what the command has set on its end. A timeout of 0 is none.
func (s *socket) waitRule() (blocks bool, timeout time.Duration) {
	blocks = true // if our copy has just gone, take says so
	withFD(s.theirs, func(fd int) {
		status, _ := unix.FcntlInt(uintptr(fd), unix.F_GETFL, 0) // neither fails on a socket
		limit, _ := unix.GetsockoptTimeval(fd, unix.SOL_SOCKET, unix.SO_RCVTIMEO)
		blocks, timeout = status&unix.O_NONBLOCK == 0, time.Duration(limit.Nano())
	})
	return blocks, timeout
}
