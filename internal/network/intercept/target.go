package intercept

import (
	"cmp"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"github.com/cordon/cordon/internal/network/policy"
)

func (c *connection) scheme() (name, usualPort string) {
	if c.secure {
		return "https", "443"
	}
	return "http", "80"
}

// checkTarget refuses a request that is not plainly for this connection's host and port. A status of 0 lets it go on.
func (c *connection) checkTarget(r *http.Request) (status int, refusal policy.Verdict) {
	scheme, _ := c.scheme()
	switch {
	case r.Method == http.MethodConnect:
		return http.StatusForbidden, policy.Verdict{Reason: "a tunnel would hide its requests"}
	case c.otherName != "":
		return http.StatusMisdirectedRequest, c.misdirected(c.otherName)
	case r.URL.Opaque != "" || r.URL.User != nil || r.URL.Scheme != "" && r.URL.Host == "" ||
		strings.ContainsFunc(r.RequestURI, func(r rune) bool { return r <= ' ' }):
		// HTTP/2 lets a space through, which would end the target in an HTTP/1 request line.
		return http.StatusBadRequest, policy.Verdict{Reason: "the request's target is malformed"}
	case r.URL.Scheme != "" && r.URL.Scheme != scheme:
		return http.StatusMisdirectedRequest, c.misdirected(r.URL.Scheme + "://" + r.URL.Host)
	}
	// HTTP/2 can have a Host beside :authority, and HTTP/1.0 may have none.
	for _, authority := range append([]string{r.Host, r.URL.Host}, r.Header["Host"]...) {
		if authority != "" && !c.isAuthority(authority) {
			return http.StatusMisdirectedRequest, c.misdirected(authority)
		}
	}
	return 0, policy.Verdict{}
}

func (c *connection) isAuthority(authority string) bool {
	name, port, err := net.SplitHostPort(authority)
	if err != nil {
		name, port = authority, ""
	}
	_, usualPort := c.scheme()
	host, err := policy.ParseHost(name)
	return err == nil && host == c.host && cmp.Or(port, usualPort) == strconv.Itoa(int(c.port))
}

func (c *connection) misdirected(name string) policy.Verdict {
	return policy.Verdict{Reason: "it names " + strconv.Quote(name[:min(len(name), 300)]) + " on a connection to " + c.target()}
}

// authority returns the Host to send. An odd spelling, which a server might take for another site, is not passed on.
func (c *connection) authority(sent string) string {
	if strings.EqualFold(sent, c.target()) {
		return c.target()
	}
	_, usualPort := c.scheme()
	return strings.TrimSuffix(c.target(), ":"+usualPort)
}

// outgoingURL returns a URL that net/http sends with the client's own spelling of the path and the query.
func (c *connection) outgoingURL(r *http.Request) *url.URL {
	path, query, hasQuery := strings.Cut(r.RequestURI, "?")
	if r.URL.Host != "" {
		_, rest, _ := strings.Cut(path, "://")
		_, rest, _ = strings.Cut(rest, "/")
		path = "/" + rest
	}
	scheme, _ := c.scheme()
	out := &url.URL{Scheme: scheme, Host: c.target(), Opaque: path, RawQuery: query, ForceQuery: hasQuery}
	if strings.HasPrefix(path, "//") {
		// As Opaque this would be sent as an absolute URL.
		out.Opaque, out.Path, out.RawPath = "", r.URL.Path, path
	}
	return out
}
