//go:build e2e

package e2e

import (
	"encoding/base64"
	"io"
	"net"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"
)

const companyAddress = lanIPv4 + ":3128"

// serveCompanyProxy wants me:hunter/2, takes every name for secondIPv4, and
// like most of its kind opens tunnels to port 443 alone.
func (w *netWorld) serveCompanyProxy(asked *[]string) {
	handle := func(out http.ResponseWriter, r *http.Request) {
		w.record(asked, r.Host)
		switch {
		case r.Header.Get("Proxy-Authorization") != "Basic "+base64.StdEncoding.EncodeToString([]byte("me:hunter/2")):
			out.WriteHeader(http.StatusProxyAuthRequired)
		case r.Method != http.MethodConnect:
			_, _ = io.WriteString(out, "proxied "+r.RequestURI+"\n")
		case !strings.HasSuffix(r.Host, ":443"):
			out.WriteHeader(http.StatusForbidden)
		default:
			w.tunnel(out, secondIPv4+":443")
		}
	}
	w.outside(func() { w.serveHTTP(w.listen(companyAddress), http.HandlerFunc(handle)) })
}

func (w *netWorld) tunnel(out http.ResponseWriter, address string) {
	var server net.Conn
	var err error
	w.outside(func() { server, err = net.Dial("tcp", address) })
	if err != nil {
		out.WriteHeader(http.StatusBadGateway)
		return
	}
	defer func() { _ = server.Close() }()
	client, in, err := http.NewResponseController(out).Hijack()
	if err != nil {
		return
	}
	defer func() { _ = client.Close() }()
	_, _ = io.WriteString(client, "HTTP/1.1 200 OK\r\n\r\n")
	go func() { _, _ = io.Copy(client, server) }()
	_, _ = io.Copy(server, in)
}

func TestCompanyProxy(t *testing.T) {
	online(t, func(w *netWorld) {
		var asked []string
		w.serveCompanyProxy(&asked)
		plain := w.env
		withProxy := func(variables ...string) { w.env = slices.Concat(plain, variables) }
		w.onEachRoute(func() {
			withProxy("HTTPS_PROXY=http://me:hunter%2F2@"+companyAddress,
				"http_proxy=me:hunter%2F2@"+companyAddress, "NO_PROXY=api.test")
			flags := allowHosts("intranet.test", "api.test")
			w.inside(webGet+"https://intranet.test intranet.test/a", flags...).
				succeeds().prints(secondIPv4 + ":443\nproxied http://intranet.test/a\n")
			w.inside(webGet+"https://intranet.test", "-p", "ci", "--allow-host", "intranet.test").succeeds()
			w.expect(&w.queries, "", false)
			w.expect(&asked, "intranet.test", true)

			w.inside(webGet+"https://api.test", flags...).succeeds().prints(publicIPv4 + ":443\n")
			w.inside(webGet+"https://other.test", flags...).fails()
			w.inside(webGet+"-k https://"+lanIPv4, "--net", "open").fails().says("a private address")
			w.inside(webGet+"-x "+companyAddress+" https://other.test", "--net", "open").fails()
			w.expect(&asked, "", false)

			for _, mode := range [][]string{flags, {"--net", "none"}, netHostFlags()} {
				w.inside("cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline; curl -sv https://intranet.test; true", mode...).
					succeeds().shows("HOME=").lacks("hunter")
			}
			withProxy("HTTPS_PROXY=http://me:hunter3@" + companyAddress)
			w.inside(webGet+"https://intranet.test", flags...).fails().
				says("wants a valid user name and password").lacks("hunter")
			w.expect(&w.queries, "api.test", true) // what NO_PROXY exempts is resolved here
		})
		withProxy("HTTPS_PROXY=http://me:hunter%2F2@" + companyAddress)
		w.must(os.Remove("/etc/resolv.conf"))
		w.inside(webGet+"https://intranet.test", "--allow-host", "intranet.test").succeeds()
		withProxy("HTTPS_PROXY=http://me:hunter/2@" + companyAddress)
		w.inside("true", "--net", "open").refuses("HTTPS_PROXY is not a proxy's URL").lacks("hunter")
	})
}
