package proxy

import (
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/cordon/cordon/internal/network/policy"
)

// forwardNext serves a client that believes it has reached the target, when it
// has reached an upstream proxy that takes only plain requests.
func (s *Server) forwardNext(accepted *connection, to target, via *upstreamProxy) {
	_ = accepted.client.conn.SetReadDeadline(time.Now().Add(connectTimeout))
	r, err := readRequest(accepted.client.in)
	if err != nil {
		_ = s.record(to, fmt.Errorf("the company proxy opens no tunnel to this port, and no HTTP request came: %w", err))
		return
	}
	_ = accepted.client.conn.SetReadDeadline(time.Time{})
	s.forward(accepted, to, via, r)
}

// forward passes on one plain HTTP request, to the target and nowhere else, and
// makes it the connection's last. via is nil if the connection's server is the target.
func (s *Server) forward(accepted *connection, to target, via *upstreamProxy, r request) {
	if accepted.intercepted {
		r.header.Del("Host") // the companion has checked it, and it is the one name that checkNamedHost would refuse
	}
	if err := s.record(to, s.rewriteForNextHop(&r, to, via)); err != nil {
		accepted.answer(errorResponse(err))
		return
	}
	accepted.relay(accepted.client, func(server, client *peer) error {
		if err := r.writeTo(server.conn); err != nil {
			return err
		}
		if err := r.copyBody(server.conn, client.in); err != nil {
			return err
		}
		_, err := io.Copy(io.Discard, client.in)
		return err
	}, func(client, server *peer) error {
		return s.forwardResponse(client, server, to, via)
	})
}

// rewriteForNextHop rewrites a request for the next hop.
func (s *Server) rewriteForNextHop(r *request, to target, via *upstreamProxy) error {
	claims := r.header["Host"]
	if authority, _, ok := cutAuthority(r.uri); ok {
		claims = append(claims, authority)
	}
	for _, claim := range claims {
		if err := s.checkNamedHost(to, hostOf(claim)); err != nil {
			return err
		}
	}
	return r.addressTo(to, via)
}

// addressTo makes a request the last of its connection, in the form that the target takes, or via if that is not nil.
func (r *request) addressTo(to target, via *upstreamProxy) error {
	path := r.uri
	if _, rest, ok := cutAuthority(r.uri); ok {
		path = rest
	}
	// Anything else could lengthen the host that is put in front of it.
	if !strings.HasPrefix(path, "/") || strings.EqualFold(r.method, "CONNECT") {
		return errMalformed
	}
	r.closeAfter()
	authority := strings.TrimSuffix(to.String(), ":80")
	if via != nil || len(r.header["Host"]) != 1 {
		r.header.Set("Host", authority)
	}
	if via != nil {
		path = "http://" + authority + path
	}
	r.first = r.method + " " + path + " " + r.version
	if via.hasPassword() {
		if policy.IsEcho(r.method) {
			return require(to, policy.Verdict{Reason: strings.ToUpper(r.method) + " would echo the company proxy's password"})
		}
		via.authorize(r.header)
	}
	return nil
}

func (s *Server) forwardResponse(client, server *peer, to target, via *upstreamProxy) error {
	for {
		h, status, err := readResponse(server.in)
		if err != nil {
			return err
		}
		if status < 200 {
			if err := h.writeTo(client.conn); err != nil {
				return err
			}
			continue
		}
		h.closeAfter()
		if via != nil && status == statusProxyAuthRequired {
			_ = s.record(to, via.refused(status))
		}
		if via.hasPassword() && status >= 400 {
			// A proxy's error page may quote the request, password and all, and
			// nothing tells it apart from the server's own.
			h.header.Del("Transfer-Encoding")
			h.header.Del("Content-Encoding")
			h.header.Set("Content-Length", "0")
			return h.writeTo(client.conn)
		}
		if err := h.writeTo(client.conn); err != nil {
			return err
		}
		return pump(client, server)
	}
}

// errorResponse leaves the details to the supervisor, which tells the user. The
// command has no need of the host's paths and addresses.
func errorResponse(err error) []byte {
	status, body := "502 Bad Gateway", "cordon: cannot connect\n"
	if refused, ok := errors.AsType[*refusal](err); ok {
		status, body = "403 Forbidden", "cordon: the sandbox may not connect to "+refused.target.String()+"\n"
	} else if errors.Is(err, errMalformed) {
		status, body = "400 Bad Request", "cordon: not a valid request to a proxy\n"
	}
	return fmt.Appendf(nil, "HTTP/1.1 %s\r\nContent-Type: text/plain\r\nContent-Length: %d\r\nConnection: close\r\n\r\n%s",
		status, len(body), body)
}
