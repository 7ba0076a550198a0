package netns

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"runtime"

	"github.com/google/nftables"
	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

const (
	redirectPort = 1
	// DNSPort is answered by the supervisor at every address, over UDP and TCP.
	DNSPort = 53
)

var errStuckInGateway = errors.New("a thread cannot leave the gateway namespace")

// side holds the sockets that configure one namespace. A netlink socket stays
// with the namespace that it was made in, whichever thread uses it.
type side struct {
	links *netlink.Handle
	rules *nftables.Conn
}

func (ns *Namespace) openSide() (side, error) {
	rules, err := nftables.New(nftables.AsLasting())
	if err != nil {
		return side{}, fmt.Errorf("cannot use nftables: %w", err)
	}
	ns.netfilter = append(ns.netfilter, rules)
	links, err := netlink.NewHandle(unix.NETLINK_ROUTE)
	if err != nil {
		return side{}, fmt.Errorf("cannot use rtnetlink: %w", err)
	}
	return side{links, rules}, nil
}

func (ns *Namespace) addVeth() error {
	original, err := currentNamespace()
	if err != nil {
		return fmt.Errorf("cannot open the sandbox's network namespace: %w", err)
	}
	defer closeFD(original)
	sandbox, err := ns.openSide()
	if err != nil {
		return err
	}
	defer sandbox.links.Close()

	var gateway side
	ipv6 := true
	err = inNewNamespace(original, func() (err error) {
		// Connections to different servers may have one source port, which NAT then changes for the later one.
		// Before Linux 6.7 the early lookup has by then given its packets to the first one's socket, and it times out.
		_ = ns.writeProc("sys/net/ipv4/tcp_early_demux", "0") // a container's /proc/sys is read-only
		if err = ns.listenInGateway(netip.IPv6Unspecified()); LacksIPv6(err) {
			ipv6 = false
			err = ns.listenInGateway(netip.IPv4Unspecified())
		}
		if err != nil {
			return fmt.Errorf("cannot listen in the gateway: %w", err)
		}
		gateway, err = ns.openSide()
		return err
	})
	if err != nil {
		return err
	}
	defer gateway.links.Close()

	// nftables and rtnetlink take different kernel locks, so the two overlap.
	ruled := make(chan error)
	go func() { ruled <- cmp.Or(redirect(gateway.rules, ipv6), restrict(sandbox.rules, ipv6)) }()
	if err = cmp.Or(join(gateway.links, sandbox.links, original, ipv6), <-ruled); err != nil {
		// The kernel removes the gateway only later, and until then a route
		// to nowhere would make programs on the loopback route hang.
		_ = gateway.links.LinkDel(&netlink.Veth{LinkAttrs: netlink.LinkAttrs{Index: gatewayIndex}})
	}
	return err
}

func (ns *Namespace) listenInGateway(everywhere netip.Addr) error {
	stream, err := listen(unix.SOCK_STREAM, netip.AddrPortFrom(everywhere, redirectPort))
	if err != nil {
		return err
	}
	ns.Sockets.add(Redirected, stream)
	packets, err := listen(unix.SOCK_DGRAM, netip.AddrPortFrom(everywhere, DNSPort))
	if err != nil {
		return err
	}
	ns.Sockets.add(DNS, packets)
	return nil
}

// Unshare moves the calling thread, which must be locked, into a new network namespace, and returns that open.
func Unshare() (namespace int, err error) {
	if err := unix.Unshare(unix.CLONE_NEWNET); err != nil {
		return -1, err
	}
	return currentNamespace()
}

// currentNamespace asks a socket, as /proc may be out of reach.
func currentNamespace() (int, error) {
	fd, err := newSocket(unix.AF_INET, unix.SOCK_DGRAM)
	if err != nil {
		return -1, err
	}
	defer closeFD(fd)
	return unix.IoctlRetInt(fd, unix.SIOCGSKNS)
}

// inNewNamespace runs open in a new network namespace. The thread then returns to
// the original rather than exit: Go parks the main thread for ever instead of ending
// it, and any other would linger for a moment.
func inNewNamespace(original int, open func() error) error {
	runtime.LockOSThread()
	if err := unix.Unshare(unix.CLONE_NEWNET); err != nil {
		runtime.UnlockOSThread()
		return fmt.Errorf("cannot create the gateway namespace: %w", err)
	}
	openErr := open()
	if err := unix.Setns(original, unix.CLONE_NEWNET); err != nil {
		// Still locked, so no other goroutine runs there.
		return fmt.Errorf("%w: %w", errStuckInGateway, err)
	}
	runtime.UnlockOSThread()
	return openErr
}
