package netns

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"github.com/google/nftables"
	"github.com/google/nftables/expr"
	"golang.org/x/sys/unix"
)

const (
	register      = 1
	loopbackIndex = 1
)

type rule = []expr.Any

// redirect sends all TCP and DNS that reaches the gateway to its two sockets.
func redirect(conn *nftables.Conn, ipv6 bool) error {
	to := func(port uint16) rule {
		return rule{
			&expr.Immediate{Register: register, Data: binary.BigEndian.AppendUint16(nil, port)},
			&expr.Redir{RegisterProtoMin: register},
		}
	}
	chain := nftables.Chain{Type: nftables.ChainTypeNAT, Hooknum: nftables.ChainHookPrerouting, Priority: nftables.ChainPriorityNATDest}
	return commit(conn, ipv6, chain,
		slices.Concat(isProtocol(unix.IPPROTO_TCP), to(redirectPort)),
		slices.Concat(isDNS(), to(DNSPort)),
	)
}

// restrict makes everything else fail as it is sent. The gateway would not
// forward it anyway, but its ICMP errors are rate-limited and never reach an
// unconnected socket, so a QUIC client would wait for a time-out. A drop in the
// sender's own output hook fails the very call.
func restrict(conn *nftables.Conn, ipv6 bool) error {
	accept := rule{&expr.Verdict{Kind: expr.VerdictAccept}}
	chain := nftables.Chain{Type: nftables.ChainTypeFilter, Hooknum: nftables.ChainHookOutput, Priority: nftables.ChainPriorityFilter}
	chain.Policy = new(nftables.ChainPolicyDrop)
	return commit(conn, ipv6, chain,
		slices.Concat(isProtocol(unix.IPPROTO_TCP), accept),
		slices.Concat(hasMeta(expr.MetaKeyOIF, binary.NativeEndian.AppendUint32(nil, loopbackIndex)), accept),
		slices.Concat(isDNS(), accept),
	)
}

func commit(conn *nftables.Conn, ipv6 bool, chain nftables.Chain, rules ...rule) error {
	family := nftables.TableFamilyIPv4
	if ipv6 {
		family = nftables.TableFamilyINet
	}
	chain.Name, chain.Table = "cordon", conn.AddTable(&nftables.Table{Name: "cordon", Family: family})
	conn.AddChain(&chain)
	for _, exprs := range rules {
		conn.AddRule(&nftables.Rule{Table: chain.Table, Chain: &chain, Exprs: exprs})
	}
	if err := conn.Flush(); err != nil {
		// The library joins one error for each message of the batch.
		if errno, ok := errors.AsType[unix.Errno](err); ok {
			err = errno
		}
		return fmt.Errorf("cannot add an nftables %s chain: %w", chain.Type, err)
	}
	return nil
}

func hasMeta(key expr.MetaKey, value []byte) rule {
	return rule{&expr.Meta{Key: key, Register: register}, &expr.Cmp{Register: register, Data: value}}
}

func isProtocol(protocol byte) rule { return hasMeta(expr.MetaKeyL4PROTO, []byte{protocol}) }

func isDNS() rule {
	return append(isProtocol(unix.IPPROTO_UDP),
		&expr.Payload{DestRegister: register, Base: expr.PayloadBaseTransportHeader, Offset: 2, Len: 2},
		&expr.Cmp{Register: register, Data: binary.BigEndian.AppendUint16(nil, DNSPort)},
	)
}
