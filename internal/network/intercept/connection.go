package intercept

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/internal/network/policy"
)

// A connection is one client's, to one host and port.
type connection struct {
	server *Server
	host   policy.Host
	port   uint16
	secure bool
	// otherName is the name in the TLS hello, if that is not the host's.
	otherName string
	upstream  *upstream

	// mutex guards onEvent and ended. No request starts once ended is set.
	mutex    sync.Mutex
	onEvent  func(Event)
	ended    bool
	requests sync.WaitGroup
}

const (
	tlsHandshakeRecord = 0x16
	untrustedFix       = "make the program trust the CA in $SSL_CERT_FILE and turn its pinning off, " +
		"or give this host no bound secret and no request rule"
)

func quiet() *log.Logger { return log.New(io.Discard, "", 0) }

func (c *connection) report(event Event) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	c.onEvent(event)
}

func (c *connection) target() string { return c.host.WithPort(c.port) }

func (c *connection) serve(ctx context.Context, raw net.Conn, dial func(context.Context) (net.Conn, error)) {
	_ = raw.SetDeadline(time.Now().Add(handshakeTimeout))
	first := make([]byte, 1)
	if _, err := io.ReadFull(raw, first); err != nil {
		if errors.Is(err, os.ErrDeadlineExceeded) {
			c.refuseProtocol()
		}
		return
	}
	client := &clientConn{Conn: raw, unread: first, closed: make(chan struct{})}
	var conn net.Conn = client
	c.secure = first[0] == tlsHandshakeRecord
	if c.secure {
		conn = c.handshake(ctx, client)
		if conn == nil {
			return
		}
	} else if first[0] < 'A' || first[0] > 'Z' {
		c.refuseProtocol()
		return
	}
	_ = raw.SetDeadline(time.Time{})

	spoke, understood := c.serveHTTP(ctx, conn, client.closed, dial)
	switch {
	case ctx.Err() != nil || understood:
	case spoke || !c.secure:
		c.refuseProtocol()
	case c.secure && c.otherName == "" && client.hungUp():
		c.report(Event{Failure: fault.New("the program closed its connection to "+c.target()+
			" straight after the TLS handshake: it may pin certificates, and so refuse cordon's", untrustedFix)})
	}
	client.linger()
}

func (c *connection) refuseProtocol() {
	c.report(Event{Verdict: policy.Verdict{
		Reason: "only valid HTTP and HTTPS pass to a host and port that have a bound secret or a request rule",
	}})
}

// handshake returns nil if it fails, and has then reported why.
func (c *connection) handshake(ctx context.Context, client *clientConn) net.Conn {
	offered := false
	conn := tls.Server(client, &tls.Config{
		NextProtos:             []string{"h2", "http/1.1"},
		SessionTicketsDisabled: true,
		// A hello for another name gets this host's certificate too, so that a client that goes on can read the refusal.
		GetCertificate: func(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
			if named, err := policy.ParseHost(hello.ServerName); hello.ServerName != "" && (err != nil || named != c.host) {
				c.otherName = hello.ServerName
			}
			leaf, err := c.server.config.Authority.leaf(c.host)
			offered = err == nil
			return leaf, err
		},
	})
	err := conn.Handshake()
	switch {
	case err == nil:
		return conn
	case ctx.Err() != nil:
	case c.otherName != "":
		c.report(Event{Verdict: c.misdirected(c.otherName)})
	case offered && !errors.Is(err, os.ErrDeadlineExceeded) && !strings.HasPrefix(err.Error(), "tls: "):
		// Clients say so by an alert, by an alert under the wrong key, or by hanging up. Our own objections start with "tls: ".
		c.report(Event{Failure: fault.WithFix(fmt.Errorf("the program refused cordon's certificate for %s: "+
			"it pins certificates, or has its own list of CAs (%w)", c.target(), err), untrustedFix)})
	default:
		c.report(Event{Failure: fault.WithFix(fmt.Errorf("the program's TLS handshake for %s failed: %w", c.target(), err),
			"use HTTP over TLS 1.2 or later, or give this host no bound secret and no request rule")})
	}
	return nil
}

// serveHTTP returns when conn is closed and every request has ended. It reports whether the client sent anything, and
// whether that was HTTP.
func (c *connection) serveHTTP(ctx context.Context, conn net.Conn, closed <-chan struct{},
	dial func(context.Context) (net.Conn, error),
) (spoke, understood bool) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	c.upstream = &upstream{ctx: ctx, connection: c, dial: dial}
	var active, valid atomic.Bool
	var protocols http.Protocols
	protocols.SetHTTP1(true)
	protocols.SetHTTP2(true)
	protocols.SetUnencryptedHTTP2(!c.secure)
	server := &http.Server{
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			valid.Store(true)
			if !c.beginRequest() {
				panic(http.ErrAbortHandler)
			}
			defer c.requests.Done()
			c.forward(w, r)
		}),
		ConnState: func(_ net.Conn, state http.ConnState) {
			switch state {
			case http.StateActive:
				active.Store(true)
			case http.StateIdle: // as after HTTP/2's preface
				valid.Store(true)
			}
		},
		BaseContext:                  func(net.Listener) context.Context { return ctx },
		Protocols:                    &protocols,
		HTTP2:                        &http.HTTP2Config{MaxConcurrentStreams: maxStreams, MaxReadFrameSize: 64 << 10},
		ReadHeaderTimeout:            handshakeTimeout,
		IdleTimeout:                  clientIdle,
		MaxHeaderBytes:               maxRequestHeader,
		DisableGeneralOptionsHandler: true,
		ErrorLog:                     quiet(),
	}
	_ = server.Serve(&oneConn{conn: conn, address: conn.LocalAddr()})
	select {
	case <-closed:
	case <-ctx.Done():
	}
	cancel()
	c.mutex.Lock()
	c.ended = true
	c.mutex.Unlock()
	c.requests.Wait()
	c.upstream.close()
	return active.Load(), valid.Load()
}

func (c *connection) beginRequest() bool {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if !c.ended {
		c.requests.Add(1)
	}
	return !c.ended
}
