package netns

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"time"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

// The IPv4 pair is at the top of the range whose bottom package dns hands out,
// so it shadows no real host.
const (
	sandboxIPv4 = "198.19.255.253"
	gatewayIPv4 = "198.19.255.254"
	sandboxIPv6 = "fd63:6f72:646f::2"
	gatewayIPv6 = "fd63:6f72:646f::1"

	// The kernel reports a carrier up to a second late if both ends have the
	// same index, as they would in two new namespaces.
	gatewayIndex = 100

	pollTimeout = 5 * time.Second
)

// end is one end of the veth.
type end struct {
	*netlink.Handle
	link       netlink.Link
	ipv4, ipv6 string
}

// join connects the two namespaces, and returns once packets flow.
func join(gateway, sandbox *netlink.Handle, sandboxNamespace int, ipv6 bool) error {
	// With ARP off, an interface sends to its own hardware address. Give both
	// ends the same one and no packet ever waits for a neighbour.
	mac := net.HardwareAddr{0x02, 0, 0, 0, 0, 1}
	veth := netlink.NewVeth(netlink.LinkAttrs{
		Name: "gateway", Index: gatewayIndex, HardwareAddr: mac, TxQLen: -1,
		MTU:         65520,             // as on loopback: no packet meets a wire, and large ones cost less
		NumTxQueues: 1, NumRxQueues: 1, // the default allocates one for each CPU
	})
	veth.PeerName, veth.PeerHardwareAddr, veth.PeerNamespace = "eth0", mac, netlink.NsFd(sandboxNamespace)
	if err := gateway.LinkAdd(veth); err != nil {
		return fmt.Errorf("cannot create a veth pair: %w", err)
	}
	eth0, err := sandbox.LinkByName(veth.PeerName)
	if err == nil {
		err = configure(end{gateway, veth, gatewayIPv4, gatewayIPv6}, end{sandbox, eth0, sandboxIPv4, sandboxIPv6}, ipv6)
	}
	if err != nil {
		return fmt.Errorf("cannot configure the veth pair: %w", err)
	}
	return nil
}

func configure(gateway, sandbox end, ipv6 bool) error {
	ends := []end{gateway, sandbox}
	for _, e := range ends {
		if err := cmp.Or(e.LinkSetARPOff(e.link), e.LinkSetUp(e.link), e.addAddress(e.ipv4, 30)); err != nil {
			return err
		}
	}
	for _, e := range ends {
		if err := pollUntil(e.isUp); err != nil {
			return err
		}
	}
	if err := sandbox.addDefaultRoute(gateway.ipv4); err != nil || !ipv6 {
		return err
	}
	for _, e := range ends {
		if err := e.addAddress(e.ipv6, 64); errors.Is(err, unix.EACCES) {
			return nil // the disable_ipv6 setting
		} else if err != nil {
			return err
		}
	}
	if err := sandbox.addDefaultRoute(gateway.ipv6); err != nil {
		return err
	}
	return cmp.Or(pollUntil(gateway.ownsIPv6), pollUntil(sandbox.ownsIPv6))
}

func (e end) addAddress(text string, bits int) error {
	ip := net.ParseIP(text)
	if short := ip.To4(); short != nil {
		ip = short
	}
	return e.AddrAdd(e.link, &netlink.Addr{IPNet: &net.IPNet{IP: ip, Mask: net.CIDRMask(bits, 8*len(ip))}, Flags: unix.IFA_F_NODAD})
}

func (e end) addDefaultRoute(via string) error {
	return e.RouteAdd(&netlink.Route{LinkIndex: e.link.Attrs().Index, Gw: net.ParseIP(via)})
}

// isUp reports whether the kernel's worker has seen the carrier. Until then the
// interface drops what it is given, and a lost SYN costs a second.
func (e end) isUp() (bool, error) {
	link, err := e.LinkByIndex(e.link.Attrs().Index)
	return err == nil && link.Attrs().OperState == netlink.OperUp, err
}

// ownsIPv6 reports whether the address has its local route, which a worker adds
// even when there is no duplicate detection to wait for.
func (e end) ownsIPv6() (bool, error) {
	routes, err := e.RouteGet(net.ParseIP(e.ipv6))
	return len(routes) > 0 && routes[0].Type == unix.RTN_LOCAL, err
}

func pollUntil(ready func() (bool, error)) error {
	for deadline := time.Now().Add(pollTimeout); time.Now().Before(deadline); {
		if ok, err := ready(); ok || err != nil {
			return err
		}
		// An idle Go runtime rounds time.Sleep up to a millisecond.
		_ = unix.Nanosleep(new(unix.NsecToTimespec(int64(20*time.Microsecond))), nil)
	}
	return errors.New("the link did not come up")
}
