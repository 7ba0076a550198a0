package proxy

import (
	"cmp"
	"context"
	"encoding/base64"
	"fmt"
	"net"
	"net/textproto"
	"net/url"
	"strings"

	"golang.org/x/net/http/httpproxy"
	socks "golang.org/x/net/proxy"

	"github.com/cordon/cordon/internal/fault"
)

const statusProxyAuthRequired = 407

// upstream is the caller's proxy settings. The zero value is none.
type upstream struct {
	// plain is for port 80, and secure for every other.
	plain, secure *upstreamProxy
	// applies returns nil for what NO_PROXY exempts.
	applies func(*url.URL) (*url.URL, error)
}

type upstreamProxy struct {
	variable string
	address  string
	isSOCKS  bool
	user     *url.Userinfo
}

func parseUpstream(env []string) (u upstream, err error) {
	values := map[string]string{}
	for _, entry := range env {
		if name, value, _ := strings.Cut(entry, "="); strings.HasSuffix(name, "_proxy") ||
			strings.HasSuffix(name, "_PROXY") {
			values[name] = strings.TrimSpace(value)
		}
	}
	first := func(names ...string) (*upstreamProxy, error) {
		for _, name := range names {
			if values[name] != "" {
				return parseUpstreamProxy(name, values[name])
			}
		}
		return nil, nil
	}
	if u.plain, err = first("http_proxy", "HTTP_PROXY", "all_proxy", "ALL_PROXY"); err != nil {
		return u, err
	}
	u.secure, err = first("https_proxy", "HTTPS_PROXY", "all_proxy", "ALL_PROXY")
	// httpproxy ignores a proxy that it cannot parse, so it only gets a stand-in.
	exemptions := httpproxy.Config{HTTPProxy: "proxy.invalid", NoProxy: cmp.Or(values["no_proxy"], values["NO_PROXY"])}
	u.applies = exemptions.ProxyFunc()
	return u, err
}

// parseUpstreamProxy never quotes the value, which may hold a password.
func parseUpstreamProxy(variable, value string) (*upstreamProxy, error) {
	if !strings.Contains(value, "://") {
		value = "http://" + value
	}
	u, err := url.Parse(value)
	// With a / in the password, the user name would pass for the host.
	if err != nil || u.Hostname() == "" || u.User == nil && strings.Contains(value, "@") {
		return nil, fault.New(variable+" is not a proxy's URL",
			"write http://USER:PASSWORD@HOST:PORT, with special characters percent-encoded")
	}
	p := &upstreamProxy{variable: variable, user: u.User, isSOCKS: u.Scheme == "socks5" ||
		u.Scheme == "socks5h" || u.Scheme == "socks"}
	switch {
	case p.isSOCKS:
		p.address = net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), "1080"))
	case u.Scheme == "http":
		p.address = net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), "80"))
	default:
		// Linking crypto/tls would slow every launch, with or without a network.
		return nil, fault.New(variable+
			" names a kind of proxy that cordon cannot use; it speaks http:// and socks5://, not https://",
			"set "+variable+" to the proxy's http:// URL, or use --net host")
	}
	return p, nil
}

func (u upstream) isSet() bool { return u.plain != nil || u.secure != nil }

func (u upstream) proxyFor(to target) *upstreamProxy {
	p := u.secure
	if to.port == httpPort {
		p = u.plain
	}
	if p == nil {
		return nil
	}
	if standIn, _ := u.applies(&url.URL{Scheme: "http", Host: to.String()}); standIn == nil {
		return nil
	}
	return p
}

// open returns a tunnel to the target. Many proxies open one only to port 443;
// for an HTTP client it then returns a connection to the proxy, and p.
func (p *upstreamProxy) open(ctx context.Context, to target, isHTTP bool) (*peer, *upstreamProxy, error) {
	server, err := p.dial(ctx)
	if err != nil {
		return nil, nil, err
	}
	stop := context.AfterFunc(ctx, func() { _ = server.conn.Close() })
	err = p.tunnel(server, to)
	if !stop() {
		return nil, nil, fmt.Errorf("the proxy in %s did not answer: %w", p.variable, ctx.Err())
	}
	if err == nil {
		return server, nil, nil
	}
	_ = server.conn.Close()
	if !isHTTP || p.isSOCKS {
		return nil, nil, err
	}
	server, err = p.dial(ctx)
	return server, p, err
}

// dial is exempt from the guard: the user named this address.
func (p *upstreamProxy) dial(ctx context.Context) (*peer, error) {
	conn, err := dialTCP(ctx, p.address)
	if err != nil {
		return nil, fmt.Errorf("cannot reach the proxy in %s: %w", p.variable, err)
	}
	return newPeer(conn), nil
}

func (p *upstreamProxy) tunnel(server *peer, to target) error {
	if p.isSOCKS {
		return p.tunnelSOCKS(server, to)
	}
	connect := head{"CONNECT " + to.String() + " HTTP/1.1", textproto.MIMEHeader{"Host": {to.String()}}}
	if p.hasPassword() {
		p.authorize(connect.header)
	}
	status, err := 0, connect.writeTo(server.conn)
	for err == nil && status < 200 {
		_, status, err = readResponse(server.in)
	}
	if err != nil {
		// Not wrapped, so that a malformed answer is not blamed on the client.
		return fmt.Errorf("the proxy in %s gave no valid answer", p.variable)
	}
	if status >= 300 {
		return p.refused(status)
	}
	return nil
}

func (p *upstreamProxy) tunnelSOCKS(server *peer, to target) error {
	var auth *socks.Auth
	if p.hasPassword() {
		auth = &socks.Auth{User: p.user.Username()}
		auth.Password, _ = p.user.Password()
	}
	dialer, err := socks.SOCKS5("tcp", p.address, auth, dialed{server.conn})
	if err == nil {
		_, err = dialer.Dial("tcp", to.String())
	}
	if err != nil {
		return fmt.Errorf("the proxy in %s: %w", p.variable, err)
	}
	return nil
}

// dialed gives the SOCKS client a connection that exists already.
type dialed struct{ conn net.Conn }

func (d dialed) Dial(_, _ string) (net.Conn, error) { return d.conn, nil }

// refused gives only the number, as the proxy's own words may quote the request.
func (p *upstreamProxy) refused(status int) error {
	if status == statusProxyAuthRequired {
		return fmt.Errorf("the proxy in %s wants a valid user name and password (407)", p.variable)
	}
	return fmt.Errorf("the proxy in %s answered %d", p.variable, status)
}

func (p *upstreamProxy) hasPassword() bool { return p != nil && p.user != nil }

func (p *upstreamProxy) authorize(header textproto.MIMEHeader) {
	password, _ := p.user.Password()
	header.Set("Proxy-Authorization", "Basic "+base64.StdEncoding.EncodeToString([]byte(p.user.Username()+":"+password)))
}
