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
	"github.com/cordon/cordon/internal/logins"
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
	logins    []logins.Login
	authority *intercept.Authority
	policy    atomic.Pointer[policy.Policy]
	secrets   atomic.Pointer[[]intercept.Secret]
	// server is nil until the first client.
	server   *intercept.Server
	draining bool

	// mu guards dials and asks, which await their answers, and lastCall.
	mu       sync.Mutex
	dials    map[uint64]chan<- dialed
	asks     map[uint64]chan<- *handover.Message
	lastCall uint64
}

type dialed struct {
	conn *handedConn
	err  error
}

// recordedError is a failure that the supervisor has recorded itself.
type recordedError struct{ error }

func (e recordedError) Unwrap() error { return e.error }

func serveHTTP(supervisor wire.Conn) error {
	// net/http logs what a server sends out of turn, which may be a secret.
	log.SetOutput(io.Discard)
	h := &httpMode{supervisor: supervisor, dials: map[uint64]chan<- dialed{}, asks: map[uint64]chan<- *handover.Message{}}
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
		h.roots, h.logins = m.Roots, m.Logins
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
	case handover.Drain:
		h.draining = true
	case handover.Lent:
		h.answerAsk(m)
	case handover.Dialed:
		h.answerDial(m, fds)
	case handover.Ping:
		h.send(handover.Message{Kind: handover.Pong, Call: m.Call})
	default:
		return fmt.Errorf("unknown message %d", m.Kind)
	}
	if h.draining && h.server != nil {
		h.server.Drain()
	}
	return nil
}

// startServer comes before the first hostile byte is read, and no sooner: most runs of the ci profile hand nothing over.
func (h *httpMode) startServer() error {
	certificates := readRoots(h.roots.Trusted)
	if err := confine(); err != nil {
		return err
	}
	roots := sync.OnceValue(func() *x509.CertPool { return poolOf(certificates) })
	go roots() // beside the client's handshake
	h.server = intercept.New(intercept.Config{
		Authority: h.authority,
		Policy:    func() policy.Policy { return *h.policy.Load() },
		Secrets:   func() []intercept.Secret { return *h.secrets.Load() },
		Roots:     roots,
		Logins:    h.logins,
		AskLogin:  h.askLogin,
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
		Fix: event.Advice,
	}
	if _, recorded := errors.AsType[recordedError](event.Failure); event.Failure != nil && !recorded {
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
		answer <- dialed{err: recordedError{errors.New(m.Failure)}}
	default:
		conn, err := newHandedConn(fds, m.Data)
		if err == nil {
			conn.closed = sync.OnceFunc(func() { h.send(handover.Message{Kind: handover.Release, Client: m.Client}) })
		}
		answer <- dialed{conn, err}
	}
}

func (h *httpMode) askLogin(login int, ask logins.Ask) ([]byte, error) {
	answer := make(chan *handover.Message, 1)
	h.mu.Lock()
	h.lastCall++
	call := h.lastCall
	h.asks[call] = answer
	h.mu.Unlock()
	h.send(handover.Message{Kind: handover.AskLogin, Call: call, Login: login, Ask: ask})
	m := <-answer
	if err := m.LoginFailure.Err(); err != nil {
		return nil, recordedError{err}
	}
	return m.Data, nil
}

func (h *httpMode) answerAsk(m *handover.Message) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if answer := h.asks[m.Call]; answer != nil {
		answer <- m
	}
	delete(h.asks, m.Call)
}
