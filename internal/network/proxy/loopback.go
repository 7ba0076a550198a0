package proxy

import (
	"io"
	"strings"
	"time"
)

// serveProxyClient handles a client of the loopback route: SOCKS5, HTTP CONNECT
// or a plain HTTP request with an absolute URI.
func (s *Server) serveProxyClient(accepted *connection) {
	client := accepted.client
	_ = client.conn.SetReadDeadline(time.Now().Add(connectTimeout))
	first, err := client.in.Peek(1)
	if err != nil {
		return
	}
	if first[0] == socksVersion {
		s.serveSOCKS(accepted)
		return
	}
	r, err := readRequest(client.in)
	var to target
	if err == nil {
		to, err = r.target()
	}
	if err != nil {
		accepted.answer(errorResponse(errMalformed))
		return
	}
	_ = client.conn.SetReadDeadline(time.Time{})

	tunnel := r.method == "CONNECT"
	via, err := s.connect(accepted, to, nil, !tunnel || to.port == httpPort)
	if err != nil {
		accepted.answer(errorResponse(err))
	} else if !tunnel && accepted.intercepted {
		s.handOverRequest(accepted, to, r)
	} else if !tunnel {
		s.forward(accepted, to, via, r)
	} else if _, err := io.WriteString(client.conn, "HTTP/1.1 200 Connection established\r\n\r\n"); err == nil {
		s.relayOpaque(accepted, to, via)
	}
}

func (r request) target() (target, error) {
	if r.method == "CONNECT" {
		return parseTarget(r.uri, httpsPort)
	}
	// An https URI would have to be sent in the clear.
	authority, _, ok := cutAuthority(r.uri)
	if !ok || !strings.HasPrefix(strings.ToLower(r.uri), "http://") {
		return target{}, errMalformed
	}
	return parseTarget(authority, httpPort)
}
