package main

import (
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"sync"
	"sync/atomic"

	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/internal/fsat"
	"github.com/cordon/cordon/internal/network/handover"
	"github.com/cordon/cordon/internal/network/intercept"
	"github.com/cordon/cordon/internal/network/policy"
	"github.com/cordon/cordon/internal/wire"
)

// httpMode serves the connections that the supervisor's proxy hands over.
type httpMode struct {
	supervisor wire.Conn
	sending    sync.Mutex

	roots     handover.Roots
	authority *intercept.Authority
	policy    atomic.Pointer[policy.Policy]
	secrets   atomic.Pointer[[]intercept.Secret]
	// server is nil until the first client.
	server *intercept.Server

	// mu guards dials, which await their answers, and lastCall.
	mu       sync.Mutex
	dials    map[uint64]chan<- dialed
	lastCall uint64
}

type dialed struct {
	conn *handedConn
	err  error
}

// dialError is a failure that the supervisor has recorded itself.
type dialError struct{ error }

func serveHTTP(supervisor wire.Conn) error {
	// net/http logs what a server sends out of turn, which may be a secret.
	log.SetOutput(io.Discard)
	h := &httpMode{supervisor: supervisor, dials: map[uint64]chan<- dialed{}}
	h.secrets.Store(new([]intercept.Secret))
	for {
		m := new(handover.Message)
		fds, err := supervisor.Receive(m)
		if err == nil {
			err = h.handle(m, fds)
		}
		if err != nil {
			return err
		}
	}
}

func (h *httpMode) handle(m *handover.Message, fds []int) (err error) {
	switch m.Kind {
	case handover.Setup:
		hosts, _ := m.Policy.Intercepted()
		if h.authority, err = intercept.NewAuthority(hosts); err != nil {
			return err
		}
		h.roots = m.Roots
		h.policy.Store(&m.Policy)
		h.send(handover.Message{Kind: handover.Ready, Data: h.authority.PEM()})
	case handover.SetPolicy:
		h.policy.Store(&m.Policy)
	case handover.SetSecrets:
		var secrets []intercept.Secret
		for _, secret := range m.Secrets {
			secrets = append(secrets, intercept.Secret(secret))
		}
		h.secrets.Store(&secrets)
	case handover.Serve:
		if h.server == nil {
			if err := h.startServer(); err != nil {
				return err
			}
		}
		go h.serve(m, fds)
	case handover.Dialed:
		h.answerDial(m, fds)
	case handover.Ping:
		h.send(handover.Message{Kind: handover.Pong, Call: m.Call})
	default:
		return fmt.Errorf("unknown message %d", m.Kind)
	}
	return nil
}

// startServer comes before the first hostile byte is read, and no sooner: most runs of the ci profile hand nothing over.
func (h *httpMode) startServer() error {
	certificates := readRoots(h.roots.Trusted)
	if err := confine(); err != nil {
		return err
	}
	roots := sync.OnceValue(func() *x509.CertPool {
		pool := x509.NewCertPool()
		for _, text := range certificates {
			pool.AppendCertsFromPEM(text)
		}
		return pool
	})
	go roots() // beside the client's handshake
	h.server = intercept.New(intercept.Config{
		Authority: h.authority,
		Policy:    func() policy.Policy { return *h.policy.Load() },
		Secrets:   func() []intercept.Secret { return *h.secrets.Load() },
		Roots:     roots,
	})
	return nil
}

// send drops a message if the supervisor has gone, since the next Receive ends the process.
func (h *httpMode) send(m handover.Message) {
	h.sending.Lock()
	defer h.sending.Unlock()
	_ = h.supervisor.Send(&m)
}

func (h *httpMode) serve(m *handover.Message, fds []int) {
	defer h.send(handover.Message{Kind: handover.Done, Client: m.Client})
	report := func(event intercept.Event) { h.report(m.Client, event) }
	host, err := policy.ParseHost(m.Host)
	client, connErr := newHandedConn(fds, m.Data)
	if err = errors.Join(err, connErr); err != nil {
		report(intercept.Event{Failure: err})
		return
	}
	dial := func(ctx context.Context) (net.Conn, error) { return h.dial(ctx, m.Client) }
	h.server.Serve(context.Background(), client, host, m.Port, dial, report)
}

func (h *httpMode) report(client uint64, event intercept.Event) {
	m := handover.Message{
		Kind: handover.Event, Client: client, Method: event.Method, Path: event.Path, Verdict: event.Verdict, Used: event.Secrets,
	}
	if _, recorded := errors.AsType[dialError](event.Failure); event.Failure != nil && !recorded {
		m.Failure, m.Fix = event.Failure.Error(), fault.Fix(event.Failure)
	}
	if _, unknown := errors.AsType[x509.UnknownAuthorityError](event.Failure); unknown && len(h.roots.Writable) > 0 {
		m.Fix = "cordon does not trust " + fault.ShellWord(h.roots.Writable[0]) + ", since a sandbox could have written it: " +
			"keep the server's CA in a folder that none may write, and set SSL_CERT_FILE for cordon to that file"
	}
	h.send(m)
}

// dial asks the supervisor for a connection to the client's server.
func (h *httpMode) dial(ctx context.Context, client uint64) (net.Conn, error) {
	answer := make(chan dialed, 1)
	h.mu.Lock()
	h.lastCall++
	call := h.lastCall
	h.dials[call] = answer
	h.mu.Unlock()
	h.send(handover.Message{Kind: handover.Dial, Client: client, Call: call})
	select {
	case got := <-answer:
		if got.err != nil {
			return nil, got.err
		}
		return got.conn, nil
	case <-ctx.Done():
		// Every Dial is answered.
		go func() {
			if late := <-answer; late.err == nil {
				_ = late.conn.Close()
			}
		}()
		return nil, ctx.Err()
	}
}

func (h *httpMode) answerDial(m *handover.Message, fds []int) {
	h.mu.Lock()
	answer := h.dials[m.Call]
	delete(h.dials, m.Call)
	h.mu.Unlock()
	switch {
	case answer == nil:
		fsat.CloseAll(fds)
	case m.Failure != "":
		answer <- dialed{err: dialError{errors.New(m.Failure)}}
	default:
		conn, err := newHandedConn(fds, m.Data)
		if err == nil {
			conn.closed = sync.OnceFunc(func() { h.send(handover.Message{Kind: handover.Release, Client: m.Client}) })
		}
		answer <- dialed{conn, err}
	}
}
