package observe

import (
	"encoding/binary"
	"net/netip"
	"os"
	"slices"
	"strings"

	"golang.org/x/net/dns/dnsmessage"
	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/network/policy"
	"github.com/cordon/cordon/internal/network/tcptable"
	"github.com/cordon/cordon/internal/notify"
	"github.com/cordon/cordon/internal/plan"
	"github.com/cordon/cordon/internal/report"
	"github.com/cordon/cordon/profiles"
)

const dnsPort = 53

// lookAtAddress looks at a connect, or at a sendto.
func (o *Observer) lookAtAddress(call *notify.Call, sends bool) {
	at := 1
	if sends {
		at = 4
	}
	address, err := call.Read(call.Args[at], make([]byte, min(uint32(call.Args[at+1]), unix.SizeofSockaddrUnix)))
	if !o.readable(err) || len(address) < 3 {
		return
	}
	var ip netip.Addr
	switch family := binary.NativeEndian.Uint16(address); {
	case family == unix.AF_UNIX:
		// An abstract name starts with a NUL, and so comes out empty.
		// Only the path is judged, so a socket that the host has bound in a writable folder may pass for the command's.
		if unsafePath, err := call.Absolute(unix.AT_FDCWD, unix.ByteSliceToString(address[2:])); err == nil {
			o.recordAttempt(call, plan.Attempt{Act: plan.Connect, UnsafePath: unsafePath}, unsafePath)
		}
	case family == unix.AF_INET && len(address) >= 8:
		ip = netip.AddrFrom4([4]byte(address[4:]))
	case family == unix.AF_INET6 && len(address) >= 24:
		ip = netip.AddrFrom16([16]byte(address[8:]))
	}
	if ip.IsValid() && !o.Plan.Network.Shared {
		o.lookAtPeer(call, sends, policy.AddrHost(ip), binary.BigEndian.Uint16(address[2:]))
	}
}

// lookAtPeer records what never reaches the proxy: the sandbox's own loopback,
// and everything when the network is off.
func (o *Observer) lookAtPeer(call *notify.Call, sends bool, host policy.Host, port uint16) {
	off, local := o.Plan.Network.Policy.Mode == policy.None, host.IsLoopback() || host.Addr.IsUnspecified()
	if !off && !local {
		return
	}
	// Programs connect a UDP socket just to learn their own address.
	switch tcp := strings.HasPrefix(call.Protocol(int32(call.Args[0])), "TCP"); {
	case off && port == dnsPort && !tcp:
		o.lookedUp(call, sends, host)
	case tcp && local:
		o.connectedLocally(call, host, port)
	case tcp && call.Waiting():
		o.addVerdict(report.Connect, host.WithPort(port), o.Plan.Network.Policy.CheckHost(host, port))
	}
}

func (o *Observer) addVerdict(kind report.Kind, target string, verdict policy.Verdict) {
	if !verdict.Allowed {
		o.Journal.Add(kind, target, 1, verdict.String(), report.NetworkFix(verdict.Fix)...)
	}
}

// lookedUp records a DNS query. Most resolvers connect first, and give up before they have sent the name.
func (o *Observer) lookedUp(call *notify.Call, sends bool, server policy.Host) {
	if sends {
		query, _ := call.Read(call.Args[1], make([]byte, min(call.Args[2], 512))) // what is missing does not parse
		var parser dnsmessage.Parser
		_, _ = parser.Start(query) // then Question fails too
		if question, err := parser.Question(); err == nil {
			if host, err := policy.ParseHost(question.Name.String()); err == nil && call.Waiting() {
				o.addVerdict(report.Resolve, host.String(), o.Plan.Network.Policy.CheckLookup(host))
			}
		}
	} else if isNameServer(server.Addr) && call.Waiting() {
		o.Journal.Add(report.Resolve, report.Unnamed, 1,
			"the network is off, so the name was never sent; cordon learn finds it",
			profiles.Flag{Name: "net", Value: string(profiles.NetworkOpen)})
	}
}

// isNameServer tells a lookup from the sorting of addresses, for which Go connects to port 53 of each.
func isNameServer(addr netip.Addr) bool {
	config, _ := os.ReadFile("/etc/resolv.conf") // without one, resolvers ask the loopback
	words := strings.Fields(string(config))
	return slices.Contains(words, addr.String()) || !slices.Contains(words, "nameserver") && addr.IsLoopback()
}

// connectedLocally records a connection that the host's loopback would have taken, and the sandbox's does not.
func (o *Observer) connectedLocally(call *notify.Call, host policy.Host, port uint16) {
	if o.hostPorts == nil {
		o.hostPorts = tcptable.Read("/proc/self/net").Listening
	}
	if network := o.Network(); o.hostPorts[port] == "" || slices.Contains(network.Publish, port) || slices.Contains(network.HostPorts, port) {
		return
	}
	if host.Addr.IsUnspecified() {
		host = policy.Host{Name: "localhost"}
	}
	target := host.WithPort(port)
	if o.listensInside(call, port) {
		o.Journal.Withdraw(report.Connect, target) // it was waiting for a server of its own
	} else if call.Waiting() {
		o.addVerdict(report.Connect, target, o.Plan.Network.Policy.CheckHost(host, port))
	}
}

func (o *Observer) listensInside(call *notify.Call, port uint16) bool {
	if o.Listens != nil {
		return o.Listens(port)
	}
	return tcptable.Read(call.Proc("net")).Listening[port] != ""
}
