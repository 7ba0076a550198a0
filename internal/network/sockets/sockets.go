package sockets

import (
	"errors"
	"net"
	"net/netip"
	"strconv"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/fsat"
	"github.com/cordon/cordon/internal/network/udp"
	"github.com/cordon/cordon/internal/notify"
	"github.com/cordon/cordon/internal/procfs"
	"github.com/cordon/cordon/seccomp"
)

// Proxy is the way out of a sandbox.
type Proxy interface {
	// Takes reports whether the proxy serves an address at which the sandbox has no server of its own.
	Takes(to netip.AddrPort) bool
	// ServeConn takes over the far end of a connection that the command believes to lead to that address.
	ServeConn(conn *net.TCPConn, to netip.AddrPort)
}

// Broker does for one call what takes the plan or the broker's threads. Its errors are errnos.
type Broker interface {
	// BindPath gives a socket a path, if the command may make that file. It returns an O_PATH descriptor of it.
	BindPath(socket int, unsafePath string) (fsat.Dir, error)
	// FindSocket returns an O_PATH descriptor of what a path leads to, and whether the profile lets the command connect to it.
	FindSocket(unsafePath string) (file fsat.Dir, isGranted bool, err error)
	// InBackground has wait answer the call in another goroutine, unless too many wait already.
	InBackground(wait func(call *notify.Call, stopping <-chan struct{})) bool
	// Unprivileged lets such a goroutine act with no capability, as a worker does.
	Unprivileged(act func() error) error
}

// Config describes a sandbox's network.
type Config struct {
	// Init is the pid of the sandbox's init.
	Init int
	// Shared is the host's own network: only unix sockets are restricted.
	Shared bool
	// Proxy is nil if nothing leaves.
	Proxy Proxy
	// Answer replies to a DNS query. It is nil if the network is off.
	Answer func(unsafeQuery []byte) []byte
}

// Network has the sockets of one sandbox, which its commands share. Any number of threads may use it at once.
type Network struct {
	Config
	// UDP is nil on a Shared network.
	UDP          *udp.Network
	triedToLeave atomic.Bool
	relays       atomic.Int32
	entrance     entrance
	unixNames    unixNames
	// sweeping lets one sweep run at a time.
	sweeping sync.Mutex

	// mu guards the rest.
	mu sync.Mutex
	// held are by inode, and claims by port.
	held     map[uint64]*socket
	claims   map[uint16][]*claim
	arrivals []*arrival
	// datagramNames has the address that the command gave for the real name of each relay that is bound.
	datagramNames map[string]address
	// These are the sizes at which the dead entries of each are next looked for.
	sweepHeldAt, sweepClaimsAt, sweepArrivalsAt int
	isSweepSet                                  bool
	bound, accepted                             recent[address]
	peers                                       recent[*peer]
	handshakes                                  watcher
	diag                                        diag
}

// New makes no system call. Close must follow the last Serve.
func New(config Config) *Network {
	n := &Network{Config: config, held: map[uint64]*socket{}, claims: map[uint16][]*claim{}, sweepHeldAt: minSweep}
	n.datagramNames = map[string]address{}
	if !config.Shared {
		n.UDP = udp.New(config.Answer)
		n.UDP.FindSockets = func() map[uint64]string {
			links, _ := findSockets(config.Init)
			return links
		}
	}
	return n
}

// Close releases the sockets that are held.
func (n *Network) Close() {
	if n.UDP != nil {
		n.UDP.Close()
	}
	// The relays share one wait.
	for _, step := range []func(*socket){func(s *socket) { s.relay.beginFlush() }, n.release} {
		for _, s := range n.allHeld() {
			s.mu.Lock()
			step(s)
			s.mu.Unlock()
		}
	}
	n.entrance.close()
	n.unixNames.close()
	n.mu.Lock()
	defer n.mu.Unlock()
	clear(n.claims)
	n.arrivals = nil
	n.handshakes.close()
	n.diag.close()
}

// TriedToLeave reports whether something has been refused because the network is off, since the last call.
func (n *Network) TriedToLeave() bool {
	byUDP := n.UDP != nil && n.UDP.TriedToLeave()
	return n.triedToLeave.Swap(false) || byUDP
}

// Traps selects the calls that Serve is to get.
func (n *Network) Traps() []seccomp.Trap {
	traps := []seccomp.Trap{
		{Number: unix.SYS_SOCKET},
		{Number: unix.SYS_BIND},
		{Number: unix.SYS_CONNECT},
		{Number: unix.SYS_LISTEN},
		{Number: unix.SYS_GETSOCKNAME},
		{Number: unix.SYS_GETPEERNAME},
		// SOCK_RAW has this bit too. A pair of any other type stays as it was connected.
		{Number: unix.SYS_SOCKETPAIR, Arg: 1, Bits: unix.SOCK_DGRAM},
		// send and recv are these with no address.
		{Number: unix.SYS_SENDTO, Arg: 5, Bits: ^uint32(0)},
		{Number: unix.SYS_RECVFROM, Arg: 4, Bits: ^uint32(0), High: true},
	}
	if n.UDP != nil {
		traps = append(traps, udp.Traps()...)
	}
	return traps
}

// Call is a trapped call, and what the broker does for it.
type Call struct {
	*notify.Call
	Broker Broker
}

var (
	// errKernel lets a call continue, which must be harmless on any socket that the command has.
	errKernel = errors.New("left to the kernel")
	// errWaiting is a call that is answered in the background.
	errWaiting = errors.New("the call waits")
)

// Serves reports whether a call is one for Serve.
func Serves(number uint32) bool {
	switch number {
	case unix.SYS_SOCKET, unix.SYS_SOCKETPAIR, unix.SYS_BIND, unix.SYS_CONNECT, unix.SYS_LISTEN,
		unix.SYS_GETSOCKNAME, unix.SYS_GETPEERNAME, unix.SYS_GETSOCKOPT, unix.SYS_SETSOCKOPT,
		unix.SYS_SENDTO, unix.SYS_SENDMSG, unix.SYS_SENDMMSG, unix.SYS_RECVFROM, unix.SYS_RECVMSG, unix.SYS_RECVMMSG:
		return true
	}
	return false
}

// Serve answers a call that the filter would allow if it were not trapped. It must run with no capability.
func (n *Network) Serve(c Call) {
	if n.UDP != nil && n.UDP.Serve(c.Call, c.Broker.InBackground) {
		return
	}
	result, err := 0, errKernel
	switch c.Number {
	case unix.SYS_SOCKET:
		result, err = n.open(c)
	case unix.SYS_SOCKETPAIR:
		err = openPair(c)
	case unix.SYS_BIND, unix.SYS_CONNECT:
		err = n.setAddress(c)
	case unix.SYS_LISTEN:
		err = n.listen(c)
	case unix.SYS_GETSOCKNAME, unix.SYS_GETPEERNAME:
		err = n.showAddress(c)
	case unix.SYS_SENDTO:
		result, err = n.sendTo(c)
	case unix.SYS_RECVFROM:
		result, err = n.receiveFrom(c)
	}
	reply(c.Call, result, err)
}

func reply(call *notify.Call, result int, err error) {
	switch errno, isErrno := errors.AsType[unix.Errno](err); {
	case err == nil:
		call.Return(result)
	case err == errKernel:
		call.Continue()
	case isErrno:
		call.Fail(errno)
	case err != errWaiting:
		call.Fail(unix.EACCES)
	}
}

func (c Call) link(number int32) string { return c.Proc("fd/" + strconv.Itoa(int(number))) }

// inode returns that of the socket in the first argument.
func (c Call) inode() (uint64, error) { return procfs.SocketInode(c.link(int32(c.Args[0]))) }

// setAddress serves bind and connect.
func (n *Network) setAddress(c Call) error {
	inode, err := c.inode()
	if err != nil {
		return err
	}
	a, err := c.readAddress(c.Args[1], c.Args[2])
	if err != nil {
		return err
	} else if !c.Waiting() {
		return unix.ESRCH
	}
	binds := c.Number == unix.SYS_BIND
	s := n.lock(inode)
	if s == nil && binds {
		return unix.EINVAL
	} else if s == nil {
		return n.connectAgain(inode)
	}
	defer s.mu.Unlock()
	switch {
	case s.family == unix.AF_UNIX && binds:
		return n.bindUnix(c, s, a)
	case s.family == unix.AF_UNIX:
		return n.connectUnix(c, s, a)
	case !binds:
		return n.connectInet(c, s, a)
	case s.isVirtual:
		return n.bindTCP(s, a)
	}
	return n.bindAsAsked(s, a)
}

// bindAsAsked serves netlink, and the host's own network.
func (n *Network) bindAsAsked(s *socket, a address) error {
	err := n.bindReclaiming(func() error { return bind(s.fd, a) }, func(other *socket) bool { return isInet(other.family) })
	if err == nil && s.family == unix.AF_NETLINK {
		n.release(s)
	}
	return err
}

// listen may continue. A TCP socket that is put in this one's place gets any free port of the loopback, as it would here.
func (n *Network) listen(c Call) (err error) {
	inode, _ := c.inode() // then none is held
	s := n.lock(inode)
	if s == nil {
		return errKernel
	}
	defer s.mu.Unlock()
	backlog := int(int32(c.Args[1]))
	switch {
	case s.isUnixDatagram():
		return unix.EOPNOTSUPP
	case s.family == unix.AF_UNIX:
		if s.isBound {
			n.release(s)
		}
		return errKernel // so that its clients learn the caller's pid
	case s.isVirtual:
		err = n.listenTCP(s, backlog)
	default:
		err = unix.Listen(s.fd, backlog)
	}
	if err == nil {
		n.release(s)
	}
	return err
}
