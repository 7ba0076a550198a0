package intercept

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptrace"
	"sync"
	"time"

	"github.com/cordon/cordon/internal/fault"
)

// upstream holds one client's connections to the real server. They end with ctx.
type upstream struct {
	ctx        context.Context
	connection *connection
	dial       func(context.Context) (net.Conn, error)

	once      sync.Once
	transport *http.Transport
	// connected is closed when the first request has its connection, or has failed.
	connected chan struct{}

	// mutex guards open, which is nil after close.
	mutex sync.Mutex
	open  map[*serverConn]struct{}
}

func (u *upstream) roundTrip(request *http.Request) (*http.Response, error) {
	first := false
	u.once.Do(func() { first = true; u.start(request) })
	// Until the server is known to speak HTTP/2, the transport would dial once for each waiting request.
	if first {
		connected := sync.OnceFunc(func() { close(u.connected) })
		defer connected()
		request = request.WithContext(httptrace.WithClientTrace(request.Context(),
			&httptrace.ClientTrace{GotConn: func(httptrace.GotConnInfo) { connected() }}))
	} else {
		select {
		case <-u.connected:
		case <-request.Context().Done():
			return nil, request.Context().Err()
		}
	}
	response, err := u.transport.RoundTrip(request)
	return response, ExplainCertificate(err)
}

func (u *upstream) start(first *http.Request) {
	c := u.connection
	// Nothing negotiates HTTP/2 in the clear, so there the server is taken to speak what the client does.
	clearHTTP2 := !c.secure && first.ProtoMajor == 2
	var protocols http.Protocols
	protocols.SetHTTP1(!clearHTTP2)
	protocols.SetHTTP2(c.secure)
	protocols.SetUnencryptedHTTP2(clearHTTP2)
	u.connected, u.open = make(chan struct{}), map[*serverConn]struct{}{}
	u.transport = &http.Transport{
		DialContext:            u.connect,
		Protocols:              &protocols,
		DisableCompression:     true,
		MaxConnsPerHost:        maxStreams,
		MaxIdleConnsPerHost:    maxStreams / 8,
		MaxResponseHeaderBytes: maxReplyHeader,
		TLSHandshakeTimeout:    handshakeTimeout,
		IdleConnTimeout:        upstreamIdle,
		ExpectContinueTimeout:  time.Second,
	}
	if c.secure {
		u.transport.TLSClientConfig = &tls.Config{ServerName: c.host.String(), RootCAs: c.server.config.Roots()}
	}
}

func (u *upstream) connect(context.Context, string, string) (net.Conn, error) {
	raw, err := u.dial(u.ctx)
	if err != nil {
		return nil, err
	}
	u.mutex.Lock()
	defer u.mutex.Unlock()
	if u.open == nil {
		_ = raw.Close()
		return nil, net.ErrClosed
	}
	conn := &serverConn{raw, u}
	u.open[conn] = struct{}{}
	return conn, nil
}

// close is called when no request is under way.
func (u *upstream) close() {
	u.mutex.Lock()
	open := u.open
	u.open = nil
	u.mutex.Unlock()
	for conn := range open {
		_ = conn.Conn.Close()
	}
	if u.transport != nil {
		u.transport.CloseIdleConnections()
	}
}

type serverConn struct {
	net.Conn
	upstream *upstream
}

func (c *serverConn) Close() error {
	err := c.Conn.Close() // first, or Serve could return while it is open
	c.upstream.mutex.Lock()
	defer c.upstream.mutex.Unlock()
	delete(c.upstream.open, c)
	return err
}

// ExplainCertificate gives the fix for a server that is not trusted. It returns any other error as it is.
func ExplainCertificate(err error) error {
	failed, ok := errors.AsType[*tls.CertificateVerificationError](err)
	if !ok {
		return err
	}
	fix := "check the host's name and this machine's clock, or have the server's certificate renewed"
	if _, unknown := errors.AsType[x509.UnknownAuthorityError](err); unknown {
		fix = "add the server's CA to this machine's, or set SSL_CERT_FILE for cordon to a file that holds it"
	}
	return fault.WithFix(fmt.Errorf("the server's certificate is not trusted: %w", failed.Err), fix)
}
