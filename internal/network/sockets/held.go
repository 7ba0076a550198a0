package sockets

import (
	"maps"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/procfs"
)

// socket is the copy of one that the command may yet bind or connect. While it is held, the command's close does
// not close the socket. So it goes as soon as a stream is connected or listens, and otherwise in a sweep.
type socket struct {
	inode uint64
	// kind is the type that the command asked for.
	family, kind int
	// isVirtual says that it is TCP, and that its addresses are the sandbox's own and not the host's.
	isVirtual bool

	// mu guards the rest. It is taken before the Network's.
	mu sync.Mutex
	// fd is -1 once the copy has gone.
	fd int
	// seenAt is the link in /proc at which the command last had it.
	seenAt string
	// claim is the address of a virtual socket that is bound.
	claim *claim
	// isBound and relay are for a unix socket.
	isBound bool
	relay   *relay
	// handshake is the last one, and nil if there has been none.
	handshake *handshake
}

const (
	// maxHeld bounds the copies, and apart from them the sockets that are bound to a path.
	maxHeld = 4096
	// minSweep is how many entries any table may gain before the dead ones are looked for.
	minSweep = 256
	// sweepInterval bounds how long a TCP or datagram socket outlives the command's close.
	sweepInterval = 200 * time.Millisecond
)

func nextSweep(live int) int { return 2*live + minSweep }

func (n *Network) hold(s *socket) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.held[s.inode] = s
}

// lock returns the copy of a socket with its lock held, or nil if there is none.
func (n *Network) lock(inode uint64) *socket {
	n.mu.Lock()
	s := n.held[inode]
	n.mu.Unlock()
	if s == nil {
		return nil
	}
	s.mu.Lock()
	if s.fd < 0 {
		s.mu.Unlock()
		return nil
	}
	return s
}

// release needs the socket's lock.
func (n *Network) release(s *socket) {
	if s.fd < 0 {
		return
	}
	if s.relay != nil {
		s.relay.close()
		n.relays.Add(-1)
	}
	_ = unix.Close(s.fd)
	s.fd = -1
	s.handshake.end()
	n.mu.Lock()
	defer n.mu.Unlock()
	delete(n.held, s.inode)
	if s.relay != nil {
		delete(n.datagramNames, s.relay.name)
	}
	if s.claim != nil && !s.claim.listens() {
		n.dropClaims(s.claim.addr.Port(), func(other *claim) bool { return other == s.claim })
	}
}

func (n *Network) allHeld() []*socket {
	n.mu.Lock()
	defer n.mu.Unlock()
	return slices.Collect(maps.Values(n.held))
}

// makeRoom reports whether one more socket can be held.
func (n *Network) makeRoom() bool {
	n.mu.Lock()
	count, isDue := len(n.held), len(n.held) >= min(n.sweepHeldAt, maxHeld)
	n.mu.Unlock()
	if !isDue {
		return true
	}
	n.sweep(count < maxHeld, func(*socket) bool { return true })
	n.mu.Lock()
	defer n.mu.Unlock()
	n.sweepHeldAt = nextSweep(len(n.held))
	return len(n.held) < maxHeld
}

// sweep releases those of the sockets that the command has closed and that choose, which has their lock, picks.
// One that is on its way through a unix socket is in no process either, so sparesSent releases none while any descriptor is.
func (n *Network) sweep(sparesSent bool, choose func(*socket) bool) {
	n.sweeping.Lock()
	defer n.sweeping.Unlock()
	missing := slices.DeleteFunc(n.allHeld(), func(s *socket) bool {
		if !s.mu.TryLock() { // it is in use
			return true
		}
		defer s.mu.Unlock()
		if !choose(s) {
			return true
		}
		n.settle(s)
		inode, _ := procfs.SocketInode(s.seenAt)
		return s.fd < 0 || inode == s.inode
	})
	// A search can miss a descriptor that moves meanwhile, as when a parent forks and ends.
	const searches = 2
	for range searches {
		if len(missing) == 0 {
			return
		}
		links, someAreSent := findSockets(n.Init)
		missing = slices.DeleteFunc(missing, func(s *socket) bool {
			link, found := links[s.inode]
			if found && s.mu.TryLock() {
				s.seenAt = link
				s.mu.Unlock()
			}
			return found || someAreSent && sparesSent
		})
	}
	for _, s := range missing {
		if s.mu.TryLock() {
			n.release(s)
			s.mu.Unlock()
		}
	}
}

// bindReclaiming calls bind, and again if its address may have been in use by a socket that is only held.
// mayHaveIt is called with the other socket's lock.
func (n *Network) bindReclaiming(bind func() error, mayHaveIt func(other *socket) bool) error {
	if err := bind(); err != unix.EADDRINUSE {
		return err
	}
	n.sweep(false, mayHaveIt)
	return bind()
}

// sweepSoon goes on sweeping for as long as a socket is held that may have a port, a handshake under way or a relay.
func (n *Network) sweepSoon() {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.isSweepSet {
		return
	}
	n.isSweepSet = true
	isUrgent := func(s *socket) bool { return isInet(s.family) || s.isUnixDatagram() }
	time.AfterFunc(sweepInterval, func() {
		n.sweep(true, isUrgent)
		n.mu.Lock()
		n.isSweepSet = false
		n.mu.Unlock()
		if slices.ContainsFunc(n.allHeld(), isUrgent) {
			n.sweepSoon()
		}
	})
}
