package intercept

import (
	"context"
	"crypto/x509"
	"net"
	"time"

	"github.com/cordon/cordon/internal/logins"
	"github.com/cordon/cordon/internal/network/policy"
)

const (
	// handshakeTimeout bounds the wait for a client's first byte, a TLS handshake with either side, and a request's header.
	handshakeTimeout = 30 * time.Second
	clientIdle       = 10 * time.Minute
	upstreamIdle     = 90 * time.Second
	halfCloseGrace   = 2 * time.Second
	// flushGrace lets the transport flush a request that it has reported as written.
	flushGrace       = 100 * time.Millisecond
	maxRequestHeader = 128 << 10
	maxReplyHeader   = 256 << 10
	// maxStreams bounds a client's HTTP/2 streams, and so its upstream connections.
	maxStreams = 128
)

// Secret is a value that is sent to Hosts in place of StandIn, which has the same length.
type Secret struct {
	Name, Value, StandIn string
	Hosts                []policy.Rule
}

// Event is a request, or with no Method, something that befell the connection.
// A request whose response has to be cut off gives a second Event, with a Failure and no Verdict.
type Event struct {
	// Path has no query. Both are the client's text.
	Method, Path string
	// Verdict is a refusal if it is not Allowed and Failure is nil.
	Verdict policy.Verdict
	// Advice is a refusal's fix in words, where no flag would do.
	Advice string
	// Secrets names those that were sent.
	Secrets []string
	// Failure says why the connection or an allowed request failed. It may have a fix, and holds no secret.
	Failure error
}

// Config describes a Server. Policy and Secrets are called for each request, from any goroutine.
type Config struct {
	Authority *Authority
	Policy    func() policy.Policy
	Secrets   func() []Secret
	// Roots returns the CAs of real servers. It is called for each TLS connection that carries an allowed request.
	Roots func() *x509.CertPool
	// AskLogin returns what the Keeper of one of the Logins serves.
	Logins   []logins.Login
	AskLogin func(login int, ask logins.Ask) ([]byte, error)
}

// Server serves the intercepted connections of one sandbox.
type Server struct {
	config  Config
	masks   masks
	buffers bufferPool
	logins  []*login
	asking  chan struct{}
	// draining ends when no client is left to read a response.
	draining context.Context
	drain    context.CancelFunc
}

// New returns a Server.
func New(config Config) *Server {
	s := &Server{config: config, asking: make(chan struct{}, maxAsks)}
	s.draining, s.drain = context.WithCancel(context.Background())
	for i, l := range config.Logins {
		s.logins = append(s.logins, &login{Login: l, index: i, policy: l.Policy(), endpoint: l.Endpoint()})
	}
	return s
}

// Drain says that the clients have ended. What they have sent is still passed on, but no response is waited for.
func (s *Server) Drain() { s.drain() }

// Serve serves a client that has connected to host and port, until that connection or ctx ends. It closes client and
// all that dial returned: no upstream connection is shared between clients. dial may be called concurrently.
// report is called for one Event at a time, and not after Serve has returned.
//
// net/http logs what a server sends out of turn, so the program must discard the standard logger's output.
func (s *Server) Serve(ctx context.Context, client net.Conn, host policy.Host, port uint16,
	dial func(context.Context) (net.Conn, error), report func(Event),
) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer func() { _ = client.Close() }()
	context.AfterFunc(ctx, func() { _ = client.Close() })
	c := &connection{server: s, host: host, port: port, onEvent: report}
	c.serve(ctx, client, dial)
}
