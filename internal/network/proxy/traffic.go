package proxy

import (
	"slices"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/audit"
	"github.com/cordon/cordon/internal/network/policy"
	"github.com/cordon/cordon/internal/report"
)

// maxDestinations is how many hosts and ports one record lists. One more entry, whose Host is "*", counts the rest.
const maxDestinations = 256

// traffic counts the connections that were allowed.
type traffic struct {
	mu      sync.Mutex
	tallies []*tally
	open    map[*flow]struct{}
}

// tally is one command's record. A connection counts towards those that were being kept when it was made.
type tally struct{ entries []*report.Connection }

// flow is one allowed connection. Its bytes are the kernel's count for the command's end, so moving them costs no
// more, whether they are spliced or the companion has the socket.
type flow struct {
	to     target
	client stream
	// The rest is guarded by traffic.mu.
	entries        []*report.Connection
	sent, received int64
	secrets        []string
}

// beginFlow counts and logs an allowed connection. If it fails, no byte may pass.
// The count ends when the client's peer is closed.
func (s *Server) beginFlow(accepted *connection, to target) error {
	entry := audit.Entry{Kind: string(Connect), Target: to.String(), Outcome: audit.Allowed}
	if s.log != nil {
		entry.Rule = s.policy.Load().CheckHost(to.host, to.port).String()
	}
	if err := s.log.Add(entry); err != nil {
		return err
	}
	accepted.flow = &flow{to: to, client: accepted.client.conn}
	s.traffic.begin(accepted.flow)
	end := sync.OnceFunc(func() { _ = s.log.Add(s.traffic.end(accepted.flow)) })
	accepted.client.beforeClose.Store(&end)
	return nil
}

// recordRequest notes an allowed request of an intercepted connection, and the secrets that were added to it.
func (s *Server) recordRequest(accepted *connection, request string, verdict policy.Verdict, secrets []string) {
	_ = s.log.Add(audit.Entry{Kind: string(Request), Target: request, Outcome: audit.Allowed, Rule: verdict.String(), Secrets: secrets})
	s.traffic.mu.Lock()
	defer s.traffic.mu.Unlock()
	accepted.flow.secrets = union(accepted.flow.secrets, secrets)
	for _, entry := range accepted.flow.entries {
		entry.Secrets = union(entry.Secrets, secrets)
	}
}

func union(names, more []string) []string {
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(names, more))))
}

func (t *traffic) begin(f *flow) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, kept := range t.tallies {
		entry := kept.entryFor(f.to.host.String(), f.to.port)
		entry.Count++
		f.entries = append(f.entries, entry)
	}
	if t.open == nil {
		t.open = map[*flow]struct{}{}
	}
	t.open[f] = struct{}{}
}

// end returns the connection's last line for the log.
func (t *traffic) end(f *flow) audit.Entry {
	t.mu.Lock()
	defer t.mu.Unlock()
	f.update()
	delete(t.open, f)
	return audit.Entry{
		Kind: string(Connect), Target: f.to.String(), Outcome: audit.Ended,
		Secrets: f.secrets, Sent: new(f.sent), Received: new(f.received),
	}
}

// update adds what has moved since the last call.
func (f *flow) update() {
	withFD(f.client, func(fd int) {
		info, err := unix.GetsockoptTCPInfo(fd, unix.IPPROTO_TCP, unix.TCP_INFO)
		if err != nil {
			return
		}
		sent, received := dataBytes(info)
		sent, received = max(sent, f.sent), max(received, f.received)
		for _, entry := range f.entries {
			entry.Sent += sent - f.sent
			entry.Received += received - f.received
		}
		f.sent, f.received = sent, received
	})
}

// dataBytes returns what a socket has taken in, and what has been written to it. The kernel counts a FIN as a byte.
func dataBytes(info *unix.TCPInfo) (in, out int64) {
	in, unsent := int64(info.Bytes_received), int64(info.Notsent_bytes)
	switch info.State {
	case unix.BPF_TCP_CLOSE_WAIT:
		in--
	case unix.BPF_TCP_FIN_WAIT1:
		unsent--
	case unix.BPF_TCP_LAST_ACK, unix.BPF_TCP_CLOSING:
		in, unsent = in-1, unsent-1
	case unix.BPF_TCP_CLOSE:
		in, unsent = in-1, 0
	}
	return in, int64(info.Bytes_sent-info.Bytes_retrans) + max(unsent, 0)
}

func (kept *tally) entryFor(host string, port uint16) *report.Connection {
	i := slices.IndexFunc(kept.entries, func(entry *report.Connection) bool { return entry.Host == host && entry.Port == port })
	switch {
	case i >= 0:
		return kept.entries[i]
	case len(kept.entries) >= maxDestinations && host != "*":
		return kept.entryFor("*", 0)
	}
	entry := &report.Connection{Host: host, Port: port}
	kept.entries = append(kept.entries, entry)
	return entry
}

// branch begins a tally. The function returned ends it, with the bytes so far of connections that are still open.
func (t *traffic) branch() (end func() []report.Connection) {
	own := new(tally)
	t.mu.Lock()
	defer t.mu.Unlock()
	t.tallies = append(t.tallies, own)
	return func() (connections []report.Connection) {
		t.mu.Lock()
		defer t.mu.Unlock()
		t.tallies = slices.DeleteFunc(t.tallies, func(other *tally) bool { return other == own })
		for f := range t.open {
			f.update()
		}
		for _, entry := range own.entries {
			connections = append(connections, *entry)
		}
		return connections
	}
}
