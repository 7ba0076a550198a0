package sockets

import (
	"net/netip"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/network/inet"
	"github.com/cordon/cordon/internal/notify"
)

// handshake is a connect that the kernel goes on with by itself. Its socket's lock guards it.
type handshake struct {
	// done closes when it has succeeded or failed.
	done                chan struct{}
	isOver, isConnected bool
	// server is the sandbox's own, and to its address. Both are zero on the host's own network.
	server *claim
	to     netip.AddrPort
}

func (s *socket) blocks() bool {
	flags, _ := unix.FcntlInt(uintptr(s.fd), unix.F_GETFL, 0) // it is open
	return flags&unix.O_NONBLOCK == 0
}

// connect lends the socket O_NONBLOCK. A thread of the command's that takes it away holds up only its own sandbox.
func (s *socket) connect(a address) error {
	if s.blocks() {
		_ = unix.SetNonblock(s.fd, true) // it is open
		defer func() { _ = unix.SetNonblock(s.fd, false) }()
	}
	return connect(s.fd, a)
}

// disconnect also readies a socket whose handshake has failed for another.
func (s *socket) disconnect() error { return connect(s.fd, newAddress(unix.AF_UNSPEC)) }

func (n *Network) connectInet(c Call, s *socket, a address) (err error) {
	n.settle(s)
	switch {
	case s.fd < 0:
		return n.connectAgain(s.inode)
	case a.family() == unix.AF_UNSPEC:
		return s.disconnect()
	case s.handshake != nil && !s.handshake.isOver:
		err = unix.EALREADY
	case s.isVirtual:
		err = n.connectTCP(s, a)
	default:
		err = n.connectAsAsked(s, a)
	}
	// On the host's own network a send can begin a handshake, of which nothing is known here.
	if err != unix.EINPROGRESS && err != unix.EALREADY || s.handshake == nil || !s.blocks() {
		return err
	}
	h := s.handshake
	return c.await(s, wait{wake: h.done, timeout: unix.SO_SNDTIMEO, timedOut: err, check: func(*notify.Call) (int, error) {
		switch {
		case !h.isOver:
			return 0, errWaiting
		case h.isConnected:
			_ = n.connectAgain(s.inode) // another thread may have been told first
			return 0, nil
		}
		return 0, s.takeError()
	}})
}

// connectAgain answers for a socket that is not held. The first connect after a handshake is told of its success.
func (n *Network) connectAgain(inode uint64) error {
	n.mu.Lock()
	defer n.mu.Unlock()
	if p := n.peers.get(inode); p != nil && p.isNews {
		p.isNews = false
		return nil
	}
	return unix.EISCONN
}

// takeError returns why a handshake has failed.
func (s *socket) takeError() error {
	errno, _ := unix.GetsockoptInt(s.fd, unix.SOL_SOCKET, unix.SO_ERROR) // another thread may have taken it
	_ = s.disconnect()
	if errno <= 0 {
		return unix.ECONNABORTED
	}
	return unix.Errno(errno)
}

// connectTCP leads to the sandbox's own server or to the proxy, and to nothing else.
func (n *Network) connectTCP(s *socket, a address) error {
	to, err := inet.Decode(s.family, a)
	if err != nil {
		return err
	}
	if to.Addr().IsUnspecified() {
		to = netip.AddrPortFrom(inet.Loopback(to.Addr().Is6()), to.Port())
	}
	server := n.serverAt(to)
	switch {
	case server != nil:
	case n.Proxy != nil && n.Proxy.Takes(to):
		return n.connectProxy(s, to)
	case to.Addr().IsLoopback():
		return unix.ECONNREFUSED
	default:
		n.triedToLeave.Store(true)
		return unix.ENETUNREACH
	}
	if s.claim != nil && s.claim.addr.Addr().Is4() == to.Addr().Is4() {
		_ = bindToAnyPort(s) // for the server to see; an earlier attempt may have done it
	}
	expected := n.expect(s.fd, server, to)
	err = s.connect(inet.Encode(s.family, server.realFor(to.Addr())))
	n.noteSource(expected)
	return n.follow(s, err, &handshake{server: server, to: to})
}

// connectAsAsked serves netlink, and the host's own network.
func (n *Network) connectAsAsked(s *socket, a address) error {
	err := s.connect(a)
	if s.kind != unix.SOCK_STREAM { // it can be connected again
		return err
	}
	return n.follow(s, err, &handshake{})
}

// follow takes a connect's result, and sees to it that the copy goes as soon as the socket is connected.
func (n *Network) follow(s *socket, err error, h *handshake) error {
	if err == nil || err == unix.EINPROGRESS && isConnected(s.fd) {
		n.connected(s, &peer{shown: h.shown(s)})
		return nil
	} else if err != unix.EINPROGRESS {
		return err
	}
	if err := n.watch(s); err != nil {
		_ = s.disconnect()
		return err
	}
	h.done, s.handshake = make(chan struct{}), h
	return unix.EINPROGRESS
}

func (h *handshake) shown(s *socket) address {
	if h.server == nil {
		return nil
	}
	return inet.Encode(s.family, h.to)
}

func isConnected(fd int) bool { return realAddress(unix.Getpeername, fd).IsValid() }

func (n *Network) connected(s *socket, p *peer) {
	n.rememberPeer(s, p)
	n.release(s)
}

func (n *Network) rememberPeer(s *socket, p *peer) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.peers.put(s.inode, p)
}

// settle looks whether a socket's handshake has ended. It needs the socket's lock.
func (n *Network) settle(s *socket) {
	h := s.handshake
	if s.fd < 0 || h == nil || h.isOver {
		return
	}
	hasEnded := poll(0, unix.PollFd{Fd: int32(s.fd), Events: unix.POLLOUT})
	switch {
	case isConnected(s.fd):
		h.isConnected = true
		n.connected(s, &peer{shown: h.shown(s), isNews: true})
	case hasEnded:
		h.end()
	case h.server != nil && !n.isServing(h.server, h.to.Addr()):
		// The kernel would go on knocking at a port that the host may give to another program.
		_ = unix.Shutdown(s.fd, unix.SHUT_RDWR)
		h.end()
	}
}

func (h *handshake) end() {
	if h != nil && !h.isOver {
		h.isOver = true
		close(h.done)
	}
}

// poll reports whether any of the descriptors has an event.
func poll(millis int, fds ...unix.PollFd) bool {
	for {
		if count, err := unix.Poll(fds, millis); err != unix.EINTR {
			return count > 0
		}
	}
}
