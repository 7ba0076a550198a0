package sockets

import (
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/notify"
)

// This file has recvfrom tell who sent a unix datagram, so that a server can reply. No safety depends on it.

// maxSenders is more messages than a socket's default buffer holds.
const maxSenders = 1024

// senders are those of the messages that wait in the command's socket, and of some that it has taken with read.
type senders struct {
	// mu is held around each send to that socket, and each receive from it.
	mu     sync.Mutex
	queued []sent
	bytes  int
}

type sent struct {
	from address
	size int
}

func (q *senders) push(m sent) {
	q.queued, q.bytes = append(q.queued, m), q.bytes+m.size
	if len(q.queued) > maxSenders {
		q.pop()
	}
}

func (q *senders) pop() { q.queued, q.bytes = q.queued[1:], q.bytes-q.queued[0].size }

// receive takes a message from the command's socket without waiting. size is its whole length.
func (q *senders) receive(fd int, into []byte, flags int) (size int, from address, err error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	waiting, _ := unix.IoctlGetInt(fd, unix.SIOCINQ) // it is connected
	if size, _, err = unix.Recvfrom(fd, into, flags&unix.MSG_PEEK|unix.MSG_DONTWAIT|unix.MSG_TRUNC); err != nil {
		return 0, nil, err
	}
	for len(q.queued) > 0 && (q.bytes > waiting || q.queued[0].size != size) {
		q.pop()
	}
	if len(q.queued) > 0 {
		from = q.queued[0].from
		if flags&unix.MSG_PEEK == 0 {
			q.pop()
		}
	}
	return size, from, nil
}

// shownSender returns the address by which the command knows a datagram's sender. It is empty for one with no name.
func (n *Network) shownSender(from unix.Sockaddr) address {
	name := unixNameOf(from)
	if name == "" {
		return nil
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	if own := n.datagramNames[name]; own != nil {
		return own
	}
	return shownUnix(name)
}

func unixNameOf(raw unix.Sockaddr) string {
	a, ok := raw.(*unix.SockaddrUnix)
	if !ok || a.Name == "@" {
		return ""
	} else if rest, isAbstract := strings.CutPrefix(a.Name, "@"); isAbstract {
		return "\x00" + rest
	}
	return a.Name
}

// receiveFrom serves a recvfrom that asks for an address.
func (n *Network) receiveFrom(c Call) (size int, err error) {
	inode, _ := c.inode() // then none is held
	s := n.lock(inode)
	if s == nil {
		return 0, errKernel
	}
	defer s.mu.Unlock()
	if s.relay == nil || c.Args[4] == 0 {
		return 0, errKernel
	}
	args, flags := c.Args, int(int32(c.Args[3]))
	check := func(call *notify.Call) (int, error) {
		data := make([]byte, min(args[2], maxDatagram))
		size, from, err := s.relay.senders.receive(s.fd, data, flags)
		if err == unix.EAGAIN && flags&unix.MSG_DONTWAIT == 0 && s.blocks() {
			return 0, errWaiting
		} else if err != nil {
			return 0, err
		}
		data = data[:min(size, len(data))]
		if flags&unix.MSG_TRUNC == 0 {
			size = len(data)
		}
		if err := call.Write(args[1], data); err != nil {
			return 0, err
		}
		return size, notify.WriteSized(call, args[4], args[5], from)
	}
	if size, err = check(c.Call); err != errWaiting {
		return size, err
	}
	return 0, c.await(s, wait{check: check, timeout: unix.SO_RCVTIMEO, timedOut: unix.EAGAIN})
}
