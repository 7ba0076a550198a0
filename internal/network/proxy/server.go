// Package proxy carries a sandbox's connections to the host's network. It runs
// in the supervisor. It trusts the policy, the caller's environment and the
// sockets from init, and no byte that arrives on them.
//
// It resolves each allowed name itself, with no search list, and dials only
// addresses that it has checked. Behind an upstream proxy (the one in HTTPS_PROXY and the like) it passes the name on
// unresolved: address literals are still checked, but what a name resolves to
// is then that proxy's business.
//
// In mode open the sandbox is told a public name's real addresses. A connection
// to one goes there, or else to another that the same lookup gave.
//
// On the veth route the handshake completes before there is a decision, so a
// refused or unreachable destination shows as a reset straight after connect.
//
// # What is inspected
//
// If a client's first bytes are a TLS hello, the host that it names must be
// allowed too. If they are an HTTP/1 request, so must the host of every request
// on the connection. Nothing else is inspected: not a hello after other client
// bytes (STARTTLS), an encrypted inner hello, a connection that starts as HTTP/2
// in the clear, or anything inside TLS. A determined program can therefore still
// reach other sites that an allowed server fronts.
//
// # What is handed over
//
// A connection to a host with a bound secret or a request rule goes to
// cordon-proxy by descriptor; see package handover. Its servers are still
// dialled here. Without that companion, such a host is unreachable.
//
// # Bounds
//
// There are at most MaxConnections connections, dns.MaxNames names and
// MaxDenials denials. A TLS hello may have 32 KiB, a request to the proxy
// itself 64 KiB, and any other HTTP header 128 KiB. Connecting may take 30
// seconds; after that nothing times out while both ends exist.
package proxy

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/audit"
	"github.com/cordon/cordon/internal/logins"
	"github.com/cordon/cordon/internal/network/dns"
	"github.com/cordon/cordon/internal/network/handover"
	"github.com/cordon/cordon/internal/network/policy"
	"github.com/cordon/cordon/netns"
)

// MaxConnections is how many connections a sandbox can have at once. It is
// lowered to fit a hard limit of less than 6,400 open files.
const MaxConnections = 2048

const (
	drainTimeout   = 2 * time.Second
	connectTimeout = 30 * time.Second
	acceptPause    = 10 * time.Millisecond
)

// Config is what the supervisor knows before the sandbox exists.
type Config struct {
	// Policy needs no Own: the host's addresses are read for each connection.
	Policy policy.Policy
	// Env is the caller's environment, which may name an upstream proxy.
	Env []string
	// Log, if set, gets every decision.
	Log *audit.Log
	// Roots are for the companion.
	Roots handover.Roots
	// Logins have their hosts among the policy's Keyed.
	Logins []logins.Login
	// Brokered says that the sandbox has no network namespace.
	Brokered bool

	// adjustLink is for tests.
	adjustLink func(*link)
}

// Server serves one sandbox.
type Server struct {
	policy   atomic.Pointer[policy.Policy]
	upstream upstream
	names    *dns.Responder
	lookup   func(ctx context.Context, name string) ([]netip.Addr, error)
	// hostCannotResolve is set once a lookup has timed out behind an upstream proxy.
	hostCannotResolve atomic.Bool

	denials, failures denialLog
	traffic           traffic
	log               *audit.Log

	interception interception

	// published are by the host's port.
	published map[uint16][]*net.TCPListener
	listeners []*net.TCPListener
	queries   []net.PacketConn
	inside    *netns.Dialer
	// insideReady closes once dialInside is set.
	dialInside  Dial
	insideReady chan struct{}

	slots chan struct{}
	// draining ends when Close begins, and running when it gives up waiting.
	draining, running context.Context
	drain, stop       context.CancelFunc
	// undelivered counts accept loops, and connections that may still hold
	// something that the command wrote.
	undelivered sync.WaitGroup
	workers     sync.WaitGroup
}

// Start does what can fail for the user's reasons, so call it before the
// command starts: it reads the upstream proxy.
func Start(config Config) (*Server, error) {
	s := &Server{lookup: lookup, slots: make(chan struct{}, connectionLimit()), log: config.Log, insideReady: make(chan struct{})}
	s.denials.log, s.denials.outcome = config.Log, audit.Refused
	s.failures.log, s.failures.outcome = config.Log, audit.Failed
	if config.Policy.Mode == policy.Allow || config.Policy.Mode == policy.Open {
		var err error
		if s.upstream, err = parseUpstream(config.Env); err != nil {
			return nil, err
		}
	}
	s.names = dns.NewResponder(config.Policy, func(name string, verdict policy.Verdict) {
		s.denials.add(Resolve, name, verdict)
	}, s.lookupForSandbox)
	if config.Brokered {
		s.names.MapsIPv4 = sync.OnceValue(hostHasOnlyIPv6)
	}
	s.policy.Store(&config.Policy)
	s.draining, s.drain = context.WithCancel(context.Background())
	s.running, s.stop = context.WithCancel(context.Background())
	s.startInterception(config)
	return s, nil
}

// connectionLimit leaves the supervisor descriptors for its other work. A
// connection needs two, and a third while its name is being resolved.
func connectionLimit() uint64 {
	const spare = 256
	var files unix.Rlimit
	if unix.Getrlimit(unix.RLIMIT_NOFILE, &files) != nil {
		return MaxConnections
	}
	return min(MaxConnections, (files.Cur-min(spare, files.Cur/2))/3)
}

// Attach serves the sockets that init sent, and takes over their descriptors,
// also when it fails. The command need not wait for it: what arrives earlier is
// queued. It must return before Close is called, and get at most one Publisher.
func (s *Server) Attach(sockets netns.Sockets) error {
	if len(sockets.Kinds) != len(sockets.FDs) {
		defer sockets.Close()
		return fmt.Errorf("%d network sockets arrived, not %d", len(sockets.FDs), len(sockets.Kinds))
	}
	var err error
	for i, kind := range sockets.Kinds {
		err = cmp.Or(err, s.attach(kind, sockets.FDs[i]))
	}
	if err == nil && len(s.published) > 0 && !s.ReachesInside() {
		err = errors.New("there is none for the published ports")
	}
	if err != nil {
		return fmt.Errorf("cannot serve the sandbox's network sockets: %w", err)
	}
	return nil
}

func (s *Server) attach(kind netns.Kind, fd int) (err error) {
	if kind == netns.Publisher {
		if s.inside, err = netns.NewDialer(fd); err == nil {
			s.ReachInsideBy(s.inside.Dial)
		}
		return err
	}
	file := os.NewFile(uintptr(fd), string(kind))
	defer func() { _ = file.Close() }()
	if kind == netns.DNS {
		conn, err := net.FilePacketConn(file)
		if err != nil {
			return err
		}
		udp, ok := conn.(*net.UDPConn)
		if !ok {
			return errors.Join(fmt.Errorf("unexpected %q socket", kind), conn.Close())
		}
		s.queries = append(s.queries, udp)
		s.workers.Go(func() { s.names.ServeUDP(udp) })
		return nil
	}
	listener, err := net.FileListener(file)
	if err != nil {
		return err
	}
	handle := map[netns.Kind]func(*connection){
		netns.Redirected: s.serveRedirected,
		netns.Proxy:      s.serveProxyClient,
		netns.HostPort:   s.serveHostPort,
	}[kind]
	tcp, ok := listener.(*net.TCPListener)
	if !ok || handle == nil {
		return errors.Join(fmt.Errorf("unexpected %q socket", kind), listener.Close())
	}
	s.listeners = append(s.listeners, tcp)
	s.serve(tcp, handle)
	return nil
}

// Close releases everything. Call it once the sandbox's processes have ended:
// it waits until what they wrote has been sent on, for two seconds at most.
// It also waits for a login's refresh that the server may have had.
func (s *Server) Close() {
	s.drain()
	if l := s.interception.link; l != nil {
		l.drain()
	}
	giveUp := time.AfterFunc(drainTimeout, s.stop)
	s.undelivered.Wait()
	giveUp.Stop()
	s.stop()
	closeListeners(s.listeners)
	for host := range s.published {
		s.Unpublish(host)
	}
	for _, conn := range s.queries {
		_ = conn.Close()
	}
	if s.inside != nil {
		_ = s.inside.Close()
	}
	s.workers.Wait()
}

func (s *Server) serve(listener *net.TCPListener, handle func(*connection)) {
	interrupt := func() { _ = listener.SetDeadline(time.Now()) }
	s.undelivered.Go(func() {
		context.AfterFunc(s.draining, interrupt)
		for s.accept(listener, handle) {
		}
		// The command may have connected, written and exited before its
		// connection was accepted.
		_ = listener.SetDeadline(time.Now().Add(drainTimeout))
		for hasBacklog(listener) && s.accept(listener, handle) {
		}
	})
}

// accept reports whether the listener is open, and its deadline still ahead.
func (s *Server) accept(listener *net.TCPListener, handle func(*connection)) bool {
	conn, err := listener.AcceptTCP()
	if errors.Is(err, os.ErrDeadlineExceeded) || errors.Is(err, net.ErrClosed) {
		return false
	}
	if err != nil {
		// Out of descriptors or memory, until some connection ends.
		s.failures.add(Connect, "*", policy.Verdict{Reason: err.Error()})
		time.Sleep(acceptPause)
		return true
	}
	s.serveAccepted(conn, handle)
	return true
}

// serveAccepted takes conn over, and does not wait for handle.
func (s *Server) serveAccepted(conn *net.TCPConn, handle func(*connection)) {
	if !s.takeSlot() {
		(&peer{conn: conn}).close()
		return
	}
	s.undelivered.Add(1)
	s.workers.Go(func() {
		accepted := newConnection(s.running, conn, s.undelivered.Done)
		handle(accepted)
		accepted.close()
		<-s.slots
	})
}

// takeSlot reports whether there is room for one more connection, and records the refusal if not.
func (s *Server) takeSlot() bool {
	select {
	case s.slots <- struct{}{}:
		return true
	default:
		s.denials.add(Connect, "*", policy.Verdict{Reason: fmt.Sprintf("more than %d connections at once", cap(s.slots))})
		return false
	}
}

func hasBacklog(listener *net.TCPListener) (waiting bool) {
	withFD(listener, func(fd int) {
		// For a listener, the kernel reports the length of its queue here.
		info, err := unix.GetsockoptTCPInfo(fd, unix.IPPROTO_TCP, unix.TCP_INFO)
		waiting = err == nil && info.Unacked > 0
	})
	return waiting
}
