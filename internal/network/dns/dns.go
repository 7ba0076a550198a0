// Package dns answers a sandbox's DNS queries, and turns an address that it
// gave out back into its name. It runs in the supervisor and trusts no byte of a
// query. It passes none on: only an allowed name reaches the caller's lookup.
//
// An allowed name has the real addresses that the lookup gives. Failing that it
// has one synthetic A record, whether or not it exists. It has no record of any
// other type, and any other name does not exist. A synthetic address is never
// given to a second name, because a program may remember it for ever; after
// MaxNames names, new ones fail.
package dns

import (
	"encoding/binary"
	"io"
	"net"
	"net/netip"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/net/dns/dnsmessage"

	"github.com/cordon/cordon/internal/network/policy"
)

// MaxNames is how many distinct names one sandbox can resolve.
const MaxNames = 1 << 15

const (
	firstAddress = 198<<24 | 18<<16 | 1 // 198.18.0.1
	ttlSeconds   = 60
	maxPending   = 64 // UDP queries being answered; each may hold two of the supervisor's descriptors
	maxQuery     = 4096
	idleTimeout  = 10 * time.Second
)

// Responder is safe for concurrent use.
type Responder struct {
	// MapsIPv4, if set before the first query, reports whether programs may ask only for IPv6 addresses.
	// They then get the IPv4 ones in that form.
	MapsIPv4 func() bool

	policy  atomic.Pointer[policy.Policy]
	refused func(name string, verdict policy.Verdict)
	lookup  func(policy.Host) Lookup
	real    realAddresses

	mu      sync.Mutex
	names   []string
	indexes map[string]uint32
}

// NewResponder returns a Responder that calls refused, before it replies, for
// each address query that it turns down, and lookup for each that it does not.
func NewResponder(p policy.Policy, refused func(name string, verdict policy.Verdict), lookup func(policy.Host) Lookup) *Responder {
	r := &Responder{refused: refused, lookup: lookup, indexes: map[string]uint32{}}
	r.SetPolicy(p)
	return r
}

// SetPolicy replaces the policy, for the queries from now on.
func (r *Responder) SetPolicy(p policy.Policy) { r.policy.Store(&p) }

// Destination returns what an address stands for, if it was ever an answer.
func (r *Responder) Destination(addr netip.Addr) (Destination, bool) {
	if name, ok := r.syntheticName(addr); ok {
		return Destination{Name: name}, true
	}
	return r.real.destination(addr)
}

func (r *Responder) syntheticName(addr netip.Addr) (string, bool) {
	if !addr.Is4() {
		return "", false
	}
	index := binary.BigEndian.Uint32(addr.AsSlice()) - firstAddress
	r.mu.Lock()
	defer r.mu.Unlock()
	if index >= uint32(len(r.names)) {
		return "", false
	}
	return r.names[index], true
}

func (r *Responder) syntheticAddress(name string) (addr [4]byte, ok bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	index, known := r.indexes[name]
	if !known {
		if len(r.names) == MaxNames {
			return addr, false
		}
		index = uint32(len(r.names))
		r.names, r.indexes[name] = append(r.names, name), index
	}
	binary.BigEndian.PutUint32(addr[:], firstAddress+index)
	return addr, true
}

// ServeUDP answers queries until conn is closed. If conn reports the address
// that a query was sent to, the reply comes from that address.
func (r *Responder) ServeUDP(conn *net.UDPConn) {
	// A lookup can take seconds, and must not hold up the others.
	var answering sync.WaitGroup
	defer answering.Wait()
	pending := make(chan struct{}, maxPending)
	for {
		query, packetInfo := make([]byte, maxQuery), make([]byte, 64)
		size, infoSize, _, client, err := conn.ReadMsgUDPAddrPort(query, packetInfo)
		if err != nil {
			return
		}
		pending <- struct{}{}
		answering.Go(func() {
			if reply := r.Answer(query[:size]); reply != nil {
				_, _, _ = conn.WriteMsgUDPAddrPort(reply, packetInfo[:infoSize], client)
			}
			<-pending
		})
	}
}

// ServeTCP answers queries until the client ends, idles or sends nonsense.
func (r *Responder) ServeTCP(conn net.Conn) {
	for {
		var size uint16
		if conn.SetDeadline(time.Now().Add(idleTimeout)) != nil ||
			binary.Read(conn, binary.BigEndian, &size) != nil || size > maxQuery {
			return
		}
		query := make([]byte, size)
		if _, err := io.ReadFull(conn, query); err != nil {
			return
		}
		reply := r.Answer(query)
		if reply == nil {
			return
		}
		if _, err := conn.Write(append(binary.BigEndian.AppendUint16(nil, uint16(len(reply))), reply...)); err != nil {
			return
		}
	}
}

// Answer returns the reply to a query, and nil for what is not one.
func (r *Responder) Answer(query []byte) []byte {
	var parser dnsmessage.Parser
	header, err := parser.Start(query)
	if err != nil || header.Response {
		return nil
	}
	reply := dnsmessage.Message{Header: dnsmessage.Header{
		ID: header.ID, OpCode: header.OpCode, RecursionDesired: header.RecursionDesired,
		Response: true, Authoritative: true, RecursionAvailable: true,
	}}
	question, err := parser.Question()
	switch {
	case header.OpCode != 0:
		reply.RCode = dnsmessage.RCodeNotImplemented
	case err != nil || parser.SkipQuestion() != dnsmessage.ErrSectionDone:
		reply.RCode = dnsmessage.RCodeFormatError
	default:
		reply.Questions = []dnsmessage.Question{question}
		reply.Answers, reply.RCode = r.resolve(question)
	}
	packed, err := reply.Pack()
	if err != nil {
		return nil
	}
	return packed
}

func (r *Responder) resolve(question dnsmessage.Question) ([]dnsmessage.Resource, dnsmessage.RCode) {
	host, err := policy.ParseHost(question.Name.String())
	if err != nil || host.Name == "" || question.Class != dnsmessage.ClassINET ||
		strings.HasSuffix(host.Name, ".in-addr.arpa") {
		return nil, dnsmessage.RCodeNameError
	}
	if !host.IsLoopback() {
		if verdict := r.policy.Load().CheckLookup(host); !verdict.Allowed {
			// Allowing a name yields no other kind of record, so there is nothing to suggest.
			if question.Type == dnsmessage.TypeA || question.Type == dnsmessage.TypeAAAA {
				r.refused(host.Name, verdict)
			}
			return nil, dnsmessage.RCodeNameError
		}
	}
	if question.Type != dnsmessage.TypeA && question.Type != dnsmessage.TypeAAAA {
		return nil, dnsmessage.RCodeSuccess
	}
	if host.IsLoopback() {
		return records(question, netip.AddrFrom4([4]byte{127, 0, 0, 1})), dnsmessage.RCodeSuccess
	}
	mapped := question.Type == dnsmessage.TypeAAAA && r.MapsIPv4 != nil && r.MapsIPv4()
	addrs := r.real.handOut(host.Name, r.lookup(host))
	if len(addrs) == 0 && (question.Type == dnsmessage.TypeA || mapped) {
		addr, ok := r.syntheticAddress(host.Name)
		if !ok {
			r.refused(host.Name, policy.Verdict{Reason: "the sandbox has resolved too many names"})
			return nil, dnsmessage.RCodeRefused
		}
		addrs = append(addrs, netip.AddrFrom4(addr))
	}
	if mapped {
		for i, addr := range addrs {
			addrs[i] = netip.AddrFrom16(addr.As16())
		}
	}
	return records(question, addrs...), dnsmessage.RCodeSuccess
}

// records returns the addresses that are of the type in question.
func records(question dnsmessage.Question, addrs ...netip.Addr) (answers []dnsmessage.Resource) {
	header := dnsmessage.ResourceHeader{Name: question.Name, Class: dnsmessage.ClassINET, TTL: ttlSeconds}
	for _, addr := range addrs {
		switch {
		case addr.Is4() && question.Type == dnsmessage.TypeA:
			answers = append(answers, dnsmessage.Resource{Header: header, Body: &dnsmessage.AResource{A: addr.As4()}})
		case addr.Is6() && question.Type == dnsmessage.TypeAAAA:
			answers = append(answers, dnsmessage.Resource{Header: header, Body: &dnsmessage.AAAAResource{AAAA: addr.As16()}})
		}
	}
	return answers
}
