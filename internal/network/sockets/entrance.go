package sockets

import (
	"net"
	"net/netip"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/network/inet"
	"github.com/cordon/cordon/internal/notify"
)

// entranceTimeout bounds a handshake on the loopback, which takes microseconds unless the command drops its packets.
const entranceTimeout = 10 * time.Second

// entrance is the listener by which the command's sockets reach the proxy. Any program of the host's can connect to it,
// so it accepts only during a connect, and only the connection from that socket.
type entrance struct {
	mu sync.Mutex
	fd int
	// addr is not valid until the listener is open.
	addr netip.AddrPort
}

// connectProxy returns once the proxy has the connection, so that a command can write and end at once.
func (n *Network) connectProxy(s *socket, to netip.AddrPort) error {
	fd, err := n.entrance.admit(s)
	if err != nil {
		return err
	}
	file := os.NewFile(uintptr(fd), "the command's connection")
	conn, err := net.FileConn(file)
	_ = file.Close()
	if err != nil {
		_ = s.disconnect()
		return unix.ENFILE
	}
	n.connected(s, &peer{shown: inet.Encode(s.family, to)})
	n.Proxy.ServeConn(conn.(*net.TCPConn), to)
	return nil
}

// admit connects a socket, and returns the far end.
func (e *entrance) admit(s *socket) (fd int, err error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if err := e.open(); err != nil {
		return -1, err
	}
	// A stranger that has come and gone may have had the port that this socket is about to get.
	_, _ = e.acceptFrom(netip.AddrPort{})
	if s.family == unix.AF_INET6 { // a container often has no ::1
		_ = unix.SetsockoptInt(s.fd, unix.IPPROTO_IPV6, unix.IPV6_V6ONLY, 0) // if it fails, so does the connect
	}
	if err := s.connect(inet.Encode(s.family, e.addr)); err != nil && err != unix.EINPROGRESS {
		return -1, err
	}
	source := realAddress(unix.Getsockname, s.fd)
	for deadline := time.Now().Add(entranceTimeout); ; {
		fd, err = e.acceptFrom(source)
		switch {
		case err == nil:
			return fd, nil
		case err != unix.EAGAIN:
		case poll(0, unix.PollFd{Fd: int32(s.fd)}):
			return -1, s.takeError()
		case time.Now().After(deadline):
			err = unix.ETIMEDOUT
		default:
			poll(int(notify.SignalPoll.Milliseconds()), unix.PollFd{Fd: int32(e.fd), Events: unix.POLLIN})
			continue
		}
		_ = s.disconnect()
		return -1, err
	}
}

// acceptFrom closes the connections from any other source.
func (e *entrance) acceptFrom(source netip.AddrPort) (int, error) {
	for range unix.SOMAXCONN {
		fd, from, err := unix.Accept4(e.fd, unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK)
		if err != nil {
			return -1, err
		}
		if source.IsValid() && addrPortOf(from) == source {
			return fd, nil
		}
		_ = unix.Close(fd)
	}
	return -1, unix.EAGAIN
}

func (e *entrance) open() (err error) {
	if !e.addr.IsValid() {
		e.fd, e.addr, err = listenOnLoopback()
	}
	return err
}

func listenOnLoopback() (fd int, addr netip.AddrPort, err error) {
	if fd, err = unix.Socket(unix.AF_INET, unix.SOCK_STREAM|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, 0); err != nil {
		return -1, addr, err
	}
	err = bind(fd, inet.Encode(unix.AF_INET, netip.AddrPortFrom(inet.Loopback(false), 0)))
	if err == nil {
		err = unix.Listen(fd, unix.SOMAXCONN)
	}
	if err != nil {
		_ = unix.Close(fd)
		return -1, addr, err
	}
	return fd, realAddress(unix.Getsockname, fd), nil
}

func (e *entrance) close() {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.addr.IsValid() {
		_ = unix.Close(e.fd)
	}
	e.addr = netip.AddrPort{}
}
