package sockets

import (
	"net/netip"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/network/inet"
	"github.com/cordon/cordon/internal/notify"
)

// This file has getsockname and getpeername show the addresses that the command has used. No safety depends on it.

// recent has a value for each of the sockets that were last asked about, since nothing tells when one is closed.
// Any other shows its real address.
type recent[T any] struct{ newer, older map[uint64]T }

// minRecent is how many a recent keeps, at the least. It is twice that at the most.
const minRecent = 8192

func (r *recent[T]) put(inode uint64, value T) {
	if r.newer == nil || len(r.newer) == minRecent {
		r.older, r.newer = r.newer, map[uint64]T{}
	}
	r.newer[inode] = value
}

func (r *recent[T]) get(inode uint64) T {
	value, found := r.newer[inode]
	if found {
		return value
	}
	value, found = r.older[inode]
	if found {
		r.put(inode, value)
	}
	return value
}

// peer is what is remembered of a socket that the command has connected.
type peer struct {
	// shown is nil if the kernel's address is the right one.
	shown address
	// isNews says that no connect has returned success yet.
	isNews bool
}

// showAddress serves both calls.
func (n *Network) showAddress(c Call) error {
	inode, err := c.inode()
	if err != nil {
		return errKernel
	}
	shown := n.shownAddress(c, inode)
	if shown == nil {
		return errKernel
	}
	return notify.WriteSized(c, c.Args[1], c.Args[2], shown)
}

func (n *Network) shownAddress(c Call, inode uint64) address {
	if c.Number == unix.SYS_GETPEERNAME {
		n.settleByInode(inode) // its handshake may have just ended
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	if c.Number == unix.SYS_GETPEERNAME {
		if p := n.peers.get(inode); p != nil {
			return p.shown
		}
		return nil
	}
	if shown := n.bound.get(inode); shown != nil {
		return shown
	}
	// A client has a peer in that table, or is still held. Only a socket that was accepted has neither.
	if n.accepted.get(inode) == nil && len(n.arrivals) > 0 && n.held[inode] == nil && n.peers.get(inode) == nil &&
		strings.HasPrefix(c.Protocol(int32(c.Args[0])), "TCP") {
		n.findAccepted(inode)
	}
	return n.accepted.get(inode)
}

// arrival is a connection to a server of the sandbox's, whose accepted end has not been found yet.
type arrival struct {
	// client is the other end's descriptor, until source is known. The server may accept before connect returns.
	client int
	// source and real are the addresses on the host, and dialled what the server is to be shown.
	source, real, dialled netip.AddrPort
}

// expect comes before the connect, and noteSource after it.
func (n *Network) expect(client int, server *claim, to netip.AddrPort) *arrival {
	n.mu.Lock()
	defer n.mu.Unlock()
	if len(n.arrivals) >= n.sweepArrivalsAt {
		n.findAccepted(0)
		n.sweepArrivalsAt = nextSweep(len(n.arrivals))
	}
	a := &arrival{client: client, real: server.realFor(to.Addr()), dialled: to}
	n.arrivals = append(n.arrivals, a)
	return a
}

func (n *Network) noteSource(a *arrival) {
	n.mu.Lock()
	defer n.mu.Unlock()
	a.source, a.client = realAddress(unix.Getsockname, a.client), -1
}

// findAccepted needs the lock. It takes out the arrivals that are accepted or over, until it has found inode.
func (n *Network) findAccepted(inode uint64) {
	found := false
	n.arrivals = slices.DeleteFunc(n.arrivals, func(a *arrival) bool {
		if found {
			return false
		}
		if a.client >= 0 {
			a.source = realAddress(unix.Getsockname, a.client)
		}
		end := n.diag.find(a.real, a.source)
		if end.inode != 0 && end.state != unix.BPF_TCP_LISTEN {
			n.accepted.put(end.inode, inet.Encode(end.family, a.dialled))
			found = end.inode == inode
			return true
		}
		switch end.state {
		case unix.BPF_TCP_ESTABLISHED, unix.BPF_TCP_SYN_RECV, unix.BPF_TCP_CLOSE_WAIT: // in the server's queue
			return false
		case unix.BPF_TCP_LISTEN: // the handshake has not come that far, or the connection has been reset
			client := n.diag.find(a.source, a.real).state
			return a.client < 0 && client != unix.BPF_TCP_SYN_SENT && client != unix.BPF_TCP_ESTABLISHED
		}
		return a.client < 0
	})
}
