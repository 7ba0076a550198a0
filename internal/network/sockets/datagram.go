package sockets

import (
	"crypto/rand"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/fsat"
)

// A unix datagram socket can send to any path, by an address that no filter sees. So the command gets a SOCK_SEQPACKET
// one, which keeps messages apart too and ignores addresses. Once it is bound or connected, a relay joins it to a real one.

const (
	// maxDatagram is above what the kernel's default buffer takes. maxRights is its SCM_MAX_FD.
	maxDatagram, maxRights = 256 << 10, 253
	// maxRelays bounds the memory of messages that wait.
	maxRelays = 256
	// flushTimeout is how long a closed socket's last messages wait for room at their server.
	flushTimeout = 100 * time.Millisecond
)

// relay copies messages both ways between the far end of the command's socket and a real datagram socket.
type relay struct {
	far, real *os.File
	// realFD is that of real, for as long as the socket is held.
	realFD int
	// name is that of real, once it is bound.
	name    string
	senders senders
	// flushed closes when nothing more comes from the command.
	flushed    chan struct{}
	isFlushing bool
}

func (s *socket) isUnixDatagram() bool { return s.family == unix.AF_UNIX && isDatagram(s.kind) }

func newUnixSocket(kind int) (int, error) {
	return unix.Socket(unix.AF_UNIX, kind|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, 0)
}

// named returns the socket that is to be bound or connected for s.
func (n *Network) named(s *socket) (int, error) {
	if !s.isUnixDatagram() {
		return s.fd, nil
	}
	if s.relay != nil {
		return s.relay.realFD, nil
	}
	if n.relays.Load() >= maxRelays {
		n.sweep(false, (*socket).isUnixDatagram)
	}
	if n.relays.Load() >= maxRelays {
		return -1, unix.ENOBUFS
	}
	fd, err := newUnixSocket(unix.SOCK_DGRAM)
	if err != nil {
		return -1, err
	}
	far, err := s.pair()
	if err != nil {
		_ = unix.Close(fd)
		return -1, err
	}
	r := &relay{realFD: fd, flushed: make(chan struct{})}
	r.far, r.real = os.NewFile(uintptr(far), "far end"), os.NewFile(uintptr(fd), "datagram socket")
	n.relays.Add(1)
	go copyMessages(r.far, r.real, func(fd int, m message) error { return r.deliver(fd, m, n.shownSender(m.from)) })
	go func() {
		defer close(r.flushed)
		copyMessages(r.real, r.far, send)
		r.stopSends() // the command learns of a failure from its next send
	}()
	s.relay = r
	n.sweepSoon()
	return fd, nil
}

// pair connects a socket to a new one, and returns that.
func (s *socket) pair() (far int, err error) {
	listener, err := newUnixSocket(unix.SOCK_SEQPACKET)
	if err != nil {
		return -1, err
	}
	defer func() { _ = unix.Close(listener) }()
	name := unixAddress("\x00cordon-" + rand.Text())
	// The queue has room for one, so the connect fails if a stranger has come first.
	if err = bind(listener, name); err == nil {
		err = unix.Listen(listener, 0)
	}
	if err == nil {
		err = s.connect(name)
	}
	if err == nil {
		far, _, err = unix.Accept4(listener, unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK)
	}
	return far, err
}

// message is a datagram, with the descriptors that it carries.
type message struct {
	data, rights []byte
	from         unix.Sockaddr
}

func send(fd int, m message) error { return unix.Sendmsg(fd, m.data, m.rights, nil, unix.MSG_NOSIGNAL) }

func (r *relay) deliver(far int, m message, from address) error {
	r.senders.mu.Lock()
	defer r.senders.mu.Unlock()
	err := send(far, m)
	if err == nil {
		r.senders.push(sent{from, len(m.data)})
	}
	return err
}

// copyMessages ends with either socket, or at a message that is refused.
func copyMessages(to, from *os.File, pass func(fd int, m message) error) {
	source, _ := from.SyscallConn() // which fails only for nil
	sink, _ := to.SyscallConn()
	for {
		var m message
		var err error
		if source.Read(func(fd uintptr) bool {
			m, err = takeMessage(int(fd))
			return err != unix.EAGAIN
		}) != nil || err != nil {
			return
		}
		waitErr := sink.Write(func(fd uintptr) bool {
			err = pass(int(fd), m)
			return err != unix.EAGAIN
		})
		controls, _ := unix.ParseSocketControlMessage(m.rights) // the kernel wrote them
		for _, control := range controls {
			fds, _ := unix.ParseUnixRights(&control) // no other kind was asked for
			fsat.CloseAll(fds)
		}
		if waitErr != nil || err != nil {
			return
		}
	}
}

func takeMessage(fd int) (m message, err error) {
	size, _, err := unix.Recvfrom(fd, nil, unix.MSG_PEEK|unix.MSG_TRUNC)
	if err != nil {
		return m, err
	}
	// An empty message reads like the end.
	if size == 0 && poll(0, unix.PollFd{Fd: int32(fd), Events: unix.POLLRDHUP}) {
		behind, _ := unix.IoctlGetInt(fd, unix.SIOCINQ) // it is connected
		if behind == 0 {
			return m, unix.EPIPE
		}
	}
	data, rights := make([]byte, max(size, 1)), make([]byte, unix.CmsgSpace(4*maxRights))
	size, rightsSize, _, from, err := unix.Recvmsg(fd, data, rights, unix.MSG_CMSG_CLOEXEC)
	if err != nil {
		return m, err
	}
	return message{data[:size], rights[:rightsSize], from}, nil
}

func (r *relay) stopSends() {
	raw, _ := r.far.SyscallConn() // which fails only for nil
	_ = raw.Control(func(fd uintptr) { _ = unix.Shutdown(int(fd), unix.SHUT_RD) })
}

// beginFlush may be called on nil.
func (r *relay) beginFlush() {
	if r != nil && !r.isFlushing {
		r.isFlushing = true
		r.stopSends()
		_ = r.real.SetWriteDeadline(time.Now().Add(flushTimeout)) // it is polled
	}
}

// close first passes on what the command has sent.
func (r *relay) close() {
	r.beginFlush()
	<-r.flushed
	_ = r.real.Close()
	_ = r.far.Close()
}

func (n *Network) connectDatagram(s *socket, t target) error {
	fd, err := n.named(s)
	if err == nil {
		err = connect(fd, t.real)
	}
	if err == nil {
		n.rememberPeer(s, &peer{shown: t.shown})
	}
	return err
}

// sendTo serves a sendto that has an address. The kernel ignores or refuses a path on any socket that the command has.
func (n *Network) sendTo(c Call) (size int, err error) {
	inode, _ := c.inode() // then none is held
	s := n.lock(inode)
	if s == nil {
		return 0, errKernel
	}
	defer s.mu.Unlock()
	if !s.isUnixDatagram() || c.Args[4] == 0 || uint32(c.Args[5]) == 0 {
		return 0, errKernel
	}
	a, err := c.readAddress(c.Args[4], c.Args[5])
	if err != nil {
		return 0, err
	} else if c.Args[2] > maxDatagram {
		return 0, unix.EMSGSIZE
	}
	data, _ := c.Read(c.Args[1], make([]byte, c.Args[2])) // then it is short
	if uint64(len(data)) < c.Args[2] || !c.Waiting() {
		return 0, unix.EFAULT
	}
	t, err := n.findTarget(c, a)
	if err != nil {
		return 0, err
	}
	mayWait := c.Args[3]&unix.MSG_DONTWAIT == 0
	return len(data), c.retryWhileFull(s, t, len(data), mayWait, func() error { return s.sendDatagram(data, t) })
}

func (s *socket) sendDatagram(data []byte, t target) error {
	to := &unix.SockaddrUnix{Name: string(t.real[2:])}
	if s.relay != nil {
		return unix.Sendto(s.relay.realFD, data, unix.MSG_NOSIGNAL, to)
	}
	fd, err := newUnixSocket(unix.SOCK_DGRAM)
	if err != nil {
		return err
	}
	defer func() { _ = unix.Close(fd) }()
	return unix.Sendto(fd, data, unix.MSG_NOSIGNAL, to)
}
