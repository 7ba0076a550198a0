// Package udp gives UDP sockets to a command that has no network namespace. It runs in the supervisor, on the broker's
// workers, and trusts no argument of a call.
//
// The destination of a sendmsg is in memory, where no filter can check it, so no real UDP socket may reach the command.
// It gets a stand-in: one end of a SOCK_SEQPACKET pair, which ignores addresses and cannot be connected elsewhere.
// A datagram to port 53 goes to cordon's resolver, one to loopback goes to another stand-in, and any other is refused.
//
// A stand-in gets a descriptor number in a small range, for which the filter traps every call that may carry a datagram's
// address. Safety does not depend on that: under another number, sendmsg and recvmsg only lose their addresses.
// That happens after dup, under a lower RLIMIT_NOFILE, or with over 900 open files, and they then need a connected
// socket. There is no multicast and no ancillary data.
package udp

import (
	"errors"
	"strconv"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/notify"
	"github.com/cordon/cordon/internal/procfs"
	"github.com/cordon/cordon/seccomp"
)

const (
	// firstNumber and lastNumber bound the range. It ends where select's sets and the usual RLIMIT_NOFILE do.
	firstNumber, lastNumber = 960, 1023
	// margin is how far below the range a process's own descriptors must end.
	margin = 32
	// maxSockets bounds the stand-ins of a sandbox. Each holds two of the supervisor's descriptors.
	maxSockets = 1024
	// maxQueries bounds the lookups under way. Any more wait.
	maxQueries = 64
)

// Network is the UDP of one sandbox. It is safe for concurrent use.
type Network struct {
	// FindSockets, if set before the first call, returns a link in /proc for the inode of each of the sandbox's sockets.
	FindSockets func() map[uint64]string
	// answer is nil if the network is off.
	answer  func(unsafeQuery []byte) []byte
	queries chan struct{}
	closed  chan struct{}
	// installing keeps two workers from choosing one number.
	installing sync.Mutex

	// mu guards the rest, and each socket's addresses.
	mu sync.Mutex
	// sockets are by the inode of the command's end.
	sockets map[uint64]*socket
	ports   map[port]*socket
	// sweepAt is the number of sockets at which the closed ones are next looked for.
	sweepAt  int
	lastPort uint16
	unrouted bool
}

// New returns a Network whose DNS queries go to answer, which is nil if the network is off. Close must follow.
func New(answer func(unsafeQuery []byte) []byte) *Network {
	return &Network{
		answer: answer, queries: make(chan struct{}, maxQueries), closed: make(chan struct{}),
		sockets: map[uint64]*socket{}, ports: map[port]*socket{},
	}
}

// Traps returns the calls that Serve needs besides socket, bind, connect, getsockname, getpeername,
// and sendto and recvfrom with an address.
func Traps() []seccomp.Trap {
	// glibc gives a lookup up if it cannot set these, so they are trapped for any number.
	traps := []seccomp.Trap{
		{Number: unix.SYS_SETSOCKOPT, Arg: 2, Is: unix.IP_RECVERR}, {Number: unix.SYS_SETSOCKOPT, Arg: 2, Is: unix.IPV6_RECVERR},
	}
	for _, number := range []uint32{
		unix.SYS_SENDTO, unix.SYS_SENDMSG, unix.SYS_SENDMMSG, unix.SYS_RECVFROM, unix.SYS_RECVMSG, unix.SYS_RECVMMSG,
		unix.SYS_SETSOCKOPT, unix.SYS_GETSOCKOPT,
	} {
		traps = append(traps, seccomp.Trap{Number: number, Is: firstNumber, UpTo: lastNumber})
	}
	return traps
}

// Serve answers a call that makes a UDP socket or is about a stand-in, and reports whether it was one.
// inBackground takes a receive that must wait, unless too many do: the send that ends it needs a worker too.
func (n *Network) Serve(call *notify.Call, inBackground func(wait func(*notify.Call, <-chan struct{})) bool) bool {
	if call.Number == unix.SYS_SOCKET {
		if !asksForUDP(call.Args) {
			return false
		}
		result, err := n.open(call)
		reply(call, result, err)
		return true
	}
	act := actFor(call.Number)
	if act == nil {
		return false
	}
	s := n.find(call)
	if s == nil {
		return false
	}
	result, err := act(s, request{Number: call.Number, Args: call.Args, caller: call, isOnWorker: true})
	if err != errMustWait {
		reply(call, result, err)
	} else if !inBackground(func(call *notify.Call, stopping <-chan struct{}) {
		result, err := act(s, request{Number: call.Number, Args: call.Args, caller: call, stopping: stopping})
		reply(call, result, err)
	}) {
		call.Fail(unix.ENOBUFS)
	}
	return true
}

func reply(call *notify.Call, result int, err error) {
	errno, _ := errors.AsType[unix.Errno](err)
	switch {
	case err == nil:
		call.Return(result)
	case err == errKernel:
		call.Continue()
	case errno == 0:
		call.Fail(unix.EBADF) // the stand-in has been closed
	default:
		call.Fail(errno)
	}
}

func asksForUDP(args [6]uint64) bool {
	family, kind, protocol := int32(args[0]), int32(args[1])&^(unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK), int32(args[2])
	return (family == unix.AF_INET || family == unix.AF_INET6) && kind == unix.SOCK_DGRAM &&
		(protocol == 0 || protocol == unix.IPPROTO_UDP)
}

// open gives the caller a new stand-in, and returns its number.
func (n *Network) open(call *notify.Call) (number int, err error) {
	n.installing.Lock()
	defer n.installing.Unlock()
	if !n.hasRoom() {
		return 0, unix.ENFILE
	}
	s, err := newSocket(n, int32(call.Args[0]) == unix.AF_INET6, call.Args[1]&unix.SOCK_NONBLOCK != 0)
	if err != nil {
		return 0, err
	}
	withFD(s.theirs, func(fd int) { number, err = install(call, fd) })
	if err != nil {
		s.close()
		return 0, err
	}
	// The thread may end before the socket does.
	process, _ := call.OwnIDs()
	s.link = "/proc/" + process + "/fd/" + strconv.Itoa(number)
	n.add(s)
	return number, nil
}

func (n *Network) add(s *socket) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.sockets == nil {
		s.close()
		return
	}
	n.sockets[s.inode] = s
	go s.forwardWrites()
}

// install prefers the highest free number of the range. Taking a number closes what another thread has opened there
// in the meantime, hence the margin: the kernel gives out the lowest.
func install(call *notify.Call, fd int) (int, error) {
	closeOnExec := call.Args[1]&unix.SOCK_CLOEXEC != 0
	isFree := func(number int) bool {
		return unix.Lstat(call.Proc("fd/"+strconv.Itoa(number)), new(unix.Stat_t)) == unix.ENOENT
	}
	for number := lastNumber; number >= firstNumber; number-- {
		if !isFree(number) {
			continue
		}
		if isFree(firstNumber-margin) && call.InstallAt(fd, number, closeOnExec) == nil {
			return number, nil
		}
		break
	}
	return call.Install(fd, closeOnExec)
}

// find returns the stand-in that a call's first argument names, if it names one.
func (n *Network) find(call *notify.Call) *socket {
	n.mu.Lock()
	isEmpty := len(n.sockets) == 0
	n.mu.Unlock()
	if isEmpty {
		return nil
	}
	link := call.Proc("fd/" + strconv.Itoa(int(int32(call.Args[0]))))
	inode := socketAt(link)
	n.mu.Lock()
	defer n.mu.Unlock()
	s := n.sockets[inode]
	if s != nil {
		s.usedAt = link
	}
	return s
}

// socketAt returns the inode of the socket that a link in /proc stands for, or 0.
func socketAt(link string) uint64 {
	inode, _ := procfs.SocketInode(link)
	return inode
}

// hasRoom releases the closed stand-ins from time to time, since no close is trapped.
func (n *Network) hasRoom() bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	if len(n.sockets) >= n.sweepAt {
		search := n.newSearch()
		for _, s := range n.sockets {
			n.releaseIfClosed(s, search)
		}
		n.sweepAt = min(2*len(n.sockets)+8, maxSockets)
	}
	return len(n.sockets) < maxSockets
}

// newSearch returns FindSockets, for use at most once: it reads the descriptors of every process.
func (n *Network) newSearch() func() map[uint64]string {
	if n.FindSockets == nil {
		return func() map[uint64]string { return nil }
	}
	return sync.OnceValue(n.FindSockets)
}

// releaseIfClosed needs the lock.
func (n *Network) releaseIfClosed(s *socket, search func() map[uint64]string) bool {
	if !s.isClosed(search) {
		return false
	}
	s.close()
	delete(n.sockets, s.inode)
	delete(n.ports, s.port())
	return true
}

// TriedToLeave reports whether a datagram has been refused because the network is off, since the last call.
func (n *Network) TriedToLeave() bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	tried := n.unrouted
	n.unrouted = false
	return tried
}

// Close releases the stand-ins. It does not wait for a lookup.
func (n *Network) Close() {
	close(n.closed)
	n.mu.Lock()
	sockets := n.sockets
	n.sockets = nil
	n.mu.Unlock()
	for _, s := range sockets {
		s.close()
	}
}
