//go:build e2e

package e2e

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/netip"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/net/dns/dnsmessage"
	"golang.org/x/sys/unix"
)

// A netWorld's thread leaves the suite's namespaces for good. /proc/self
// describes the main thread, so no test may be given that one.
func init() { runtime.LockOSThread() }

// netWorld is a world on a host of its own, wired to a mock internet:
//
//	host: the test's thread and all that it starts ══ veth ══ internet: the servers
//
// The host has a private /etc. Neither namespace has any other link.
type netWorld struct {
	*world
	internet *os.File
	// web answers on ports 80, 443 and 8080 of every address in the internet.
	web *http.ServeMux

	mu sync.Mutex
	// zone holds a name's addresses, or the one name that it is an alias of.
	zone    map[string][]string
	queries []string
	// requests holds the Host of each HTTP request and the name in each TLS hello.
	requests []string
}

const (
	ownIPv4, ownIPv6       = "203.0.113.2", "2001:db8:1::2"
	publicIPv4, publicIPv6 = "192.0.2.10", "2001:db8::10"
	secondIPv4             = "198.51.100.10"
	lanIPv4, lanIPv6       = "10.9.0.1", "fd09::1"
	linkLocalIPv4          = "169.254.9.1"
	sharedIPv4             = "100.64.9.1"
	// These two have lanIPv4 in them.
	nat64IPv6, sixToFourIPv6 = "64:ff9b::a09:1", "2002:a09:1::1"

	nameServer   = "192.0.2.53"
	trustedCerts = "/etc/ssl/certs/ca-certificates.crt"
	// webGet fails on an HTTP error too.
	webGet = "curl -gfsS "
)

// online runs a test as asEach does, in a netWorld.
func online(t *testing.T, test func(w *netWorld)) {
	t.Helper()
	asEach(t, func(plain *world) {
		w := &netWorld{world: plain, web: http.NewServeMux(), zone: map[string][]string{
			"api.test": {publicIPv4}, "other.test": {publicIPv4}, "second.test": {secondIPv4}, "v6.test": {publicIPv6},
			"wild.test": {publicIPv4}, "a.wild.test": {publicIPv4}, "b.a.wild.test": {publicIPv4}, "lan.test": {lanIPv4},
		}}
		runtime.LockOSThread()
		w.setUpLinks()
		w.replaceEtc()
		w.outside(func() { w.serveDNS(nameServer) })
		w.serveWeb()
		test(w)
	})
}

// onEachRoute runs the steps by the veth and by the loopback proxy.
func (w *netWorld) onEachRoute(steps func()) {
	var current string
	defer func() {
		if w.t.Failed() {
			w.t.Log("on the route", current)
		}
	}()
	for _, route := range []string{"veth", "loopback"} {
		w.write("~/.config/cordon/settings.json", `{"network": {"route": "`+route+`"}}`)
		current = route
		steps()
	}
	w.must(os.Remove(w.path("~/.config/cordon/settings.json")))
}

func (w *netWorld) setUpLinks() {
	var err error
	w.must(unix.Unshare(unix.CLONE_NEWNET))
	w.internet, err = os.Open("/proc/thread-self/ns/net")
	w.must(err, unix.Unshare(unix.CLONE_NEWNET|unix.CLONE_NEWNS))
	w.t.Cleanup(func() { w.must(w.internet.Close()) })
	// With one hardware address and no ARP, no packet waits for a neighbour.
	const link = "address 02:00:00:00:00:09"
	const up = "link set lo up\nlink set wan arp off up\n"
	w.ip(fmt.Sprintf("link add wan index 50 %s type veth peer name wan %[1]s netns /proc/%d/fd/%d\n",
		link, os.Getpid(), w.internet.Fd()) + up +
		"addr add " + ownIPv4 + "/24 dev wan\naddr add " + ownIPv6 +
		"/64 dev wan nodad\nroute add default dev wan\nroute add ::/0 dev wan\n")
	script := up + "addr add 203.0.113.1/24 dev wan\naddr add 2001:db8:1::1/64 dev wan nodad\n"
	for _, addr := range []string{
		nameServer, publicIPv4, publicIPv6, secondIPv4, lanIPv4,
		lanIPv6, linkLocalIPv4, sharedIPv4, nat64IPv6, sixToFourIPv6,
	} {
		script += "addr add " + addr + " dev lo\n"
	}
	w.outside(func() {
		w.ip(script)
		w.awaitIPv6("2001:db8:1::1", publicIPv6, lanIPv6, nat64IPv6, sixToFourIPv6)
	})
	w.awaitIPv6(ownIPv6)
}

// awaitIPv6 waits for the kernel's worker that makes new addresses usable, and then adds their local routes.
func (w *netWorld) awaitIPv6(addrs ...string) {
	var routes string
	w.eventually(func() bool {
		routes = w.ip("route show table all type local\n")
		return !slices.ContainsFunc(addrs, func(addr string) bool { return !strings.Contains(routes, "local "+addr+" ") })
	}, func() string { return fmt.Sprint("not all of ", addrs, " have a local route:\n", routes) })
}

func (w *netWorld) ip(script string) string {
	cmd := exec.Command("ip", "-batch", "-")
	cmd.Stdin = strings.NewReader(script)
	out, err := cmd.CombinedOutput()
	if err != nil {
		w.t.Fatalf("ip: %v: %s", err, out)
	}
	return string(out)
}

func (w *netWorld) replaceEtc() {
	layers := w.dir + "/etc"
	passwd, group := w.read("/etc/passwd"), w.read("/etc/group")
	w.must(unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""),
		os.Mkdir(layers, 0o700), unix.Mount("tmpfs", layers, "tmpfs", 0, ""),
		os.Mkdir(layers+"/upper", 0o755), os.Mkdir(layers+"/work", 0o755))
	w.must(unix.Mount("overlay", "/etc", "overlay", 0, "lowerdir=/etc,upperdir="+layers+"/upper,workdir="+layers+"/work"),
		unix.Unmount(layers, unix.MNT_DETACH))
	// The real machine's mirrors are no part of a test.
	for _, name := range []string{"pip.conf", "npmrc", "apt", "uv", "xdg/pip", "gitconfig"} {
		w.must(os.RemoveAll("/etc/" + name))
	}
	w.replace("/etc/passwd", passwd)
	w.replace("/etc/group", group)
	w.replace("/etc/nsswitch.conf", "passwd: files\ngroup: files\nhosts: files dns\n")
	w.replace("/etc/hosts", "127.0.0.1 localhost\n::1 localhost\n")
	w.replace("/etc/resolv.conf", "nameserver "+nameServer+"\n")
}

// replace renames a new file over one of root's, as network managers do.
func (w *netWorld) replace(path, text string) {
	w.must(os.WriteFile(path+".new", []byte(text), 0o644), os.Rename(path+".new", path))
}

// outside runs act in the internet, where its sockets and processes then stay.
func (w *netWorld) outside(act func()) {
	runtime.LockOSThread()
	home, err := os.Open("/proc/thread-self/ns/net")
	if err = errors.Join(err, unix.Setns(int(w.internet.Fd()), unix.CLONE_NEWNET)); err != nil {
		panic(err)
	}
	act()
	if err := errors.Join(unix.Setns(int(home.Fd()), unix.CLONE_NEWNET), home.Close()); err != nil {
		panic(err)
	}
	runtime.UnlockOSThread()
}

// listen listens on the host, or in the internet if called from outside.
func (w *netWorld) listen(address string) net.Listener {
	listener, err := net.Listen("tcp", address)
	w.must(err)
	w.t.Cleanup(func() { _ = listener.Close() })
	return listener
}

func (w *netWorld) serveTCP(address string, handle func(*net.TCPConn)) {
	listener := w.listen(address)
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go func() {
				defer func() { _ = conn.Close() }()
				handle(conn.(*net.TCPConn))
			}()
		}
	}()
}

func (w *netWorld) serveHTTP(listener net.Listener, handler http.Handler) {
	server := &http.Server{Handler: handler, ErrorLog: log.New(io.Discard, "", 0)}
	go func() { _ = server.Serve(listener) }()
}

// replyWithLocalAddress answers with the address at which it was reached.
func replyWithLocalAddress(out http.ResponseWriter, r *http.Request) {
	_, _ = fmt.Fprintln(out, r.Context().Value(http.LocalAddrContextKey))
}

func (w *netWorld) serveWeb() {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	w.must(err)
	template := &x509.Certificate{
		DNSNames: []string{"api.test", "other.test", "v6.test", "lan.test", "intranet.test"},
		NotAfter: time.Now().Add(24 * time.Hour), NotBefore: time.Now().
				Add(-time.Hour), IsCA: true, BasicConstraintsValid: true,
	}
	template.Subject.CommonName = "mock internet"
	cert, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	w.must(err)
	w.replace(trustedCerts, string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert})))
	secure := &tls.Config{GetCertificate: func(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
		w.record(&w.requests, hello.ServerName)
		return &tls.Certificate{Certificate: [][]byte{cert}, PrivateKey: key}, nil
	}}
	w.web.HandleFunc("/{$}", replyWithLocalAddress)
	logged := http.HandlerFunc(func(out http.ResponseWriter, r *http.Request) {
		w.record(&w.requests, r.Host)
		w.web.ServeHTTP(out, r)
	})
	w.outside(func() {
		w.serveHTTP(w.listen(":80"), logged)
		w.serveHTTP(w.listen(":8080"), logged)
		w.serveHTTP(tls.NewListener(w.listen(":443"), secure), logged)
	})
}

func (w *netWorld) record(list *[]string, entry string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	*list = append(*list, entry)
}

// expect checks whether an entry of w.queries or w.requests holds text, and empties that list.
func (w *netWorld) expect(list *[]string, text string, want bool) {
	w.t.Helper()
	w.mu.Lock()
	defer w.mu.Unlock()
	if slices.ContainsFunc(*list, func(entry string) bool { return strings.Contains(entry, text) }) != want {
		w.t.Fatalf("the internet saw %q; want %q in that: %t", *list, text, want)
	}
	*list = nil
}

func (w *netWorld) setName(name string, values ...string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.zone[name] = values
}

func (w *netWorld) serveDNS(addr string) {
	conn, err := net.ListenPacket("udp", addr+":53")
	w.must(err)
	w.t.Cleanup(func() { _ = conn.Close() })
	go func() {
		for data := make([]byte, 1500); ; {
			size, client, err := conn.ReadFrom(data)
			if err != nil {
				return
			}
			var m dnsmessage.Message
			if m.Unpack(data[:size]) != nil || len(m.Questions) != 1 {
				continue
			}
			w.record(&w.queries, m.Questions[0].Name.String())
			m.Response, m.RecursionAvailable, m.Additionals = true, true, nil
			m.Answers, m.RCode = w.records(m.Questions[0])
			if reply, err := m.Pack(); err == nil {
				_, _ = conn.WriteTo(reply, client)
			}
		}
	}()
}

func (w *netWorld) records(q dnsmessage.Question) (answers []dnsmessage.Resource, code dnsmessage.RCode) {
	w.mu.Lock()
	values := w.zone[strings.TrimSuffix(q.Name.String(), ".")]
	w.mu.Unlock()
	if values == nil {
		return nil, dnsmessage.RCodeNameError
	}
	header := dnsmessage.ResourceHeader{Name: q.Name, Class: q.Class}
	for _, value := range values {
		switch addr, err := netip.ParseAddr(value); {
		case err != nil:
			q.Name = dnsmessage.MustNewName(value + ".")
			answers, code = w.records(q)
			return slices.Insert(answers, 0,
				dnsmessage.Resource{Header: header, Body: &dnsmessage.CNAMEResource{CNAME: q.Name}}), code
		case addr.Is4() && q.Type == dnsmessage.TypeA:
			answers = append(answers, dnsmessage.Resource{Header: header, Body: &dnsmessage.AResource{A: addr.As4()}})
		case addr.Is6() && q.Type == dnsmessage.TypeAAAA:
			answers = append(answers,
				dnsmessage.Resource{Header: header, Body: &dnsmessage.AAAAResource{AAAA: addr.As16()}})
		}
	}
	return answers, dnsmessage.RCodeSuccess
}

// refusedUntilFixed requires that the script fails for the cause, and succeeds
// once the fix that cordon printed is pasted after the flags.
func (w *netWorld) refusedUntilFixed(script, cause string, flags ...string) outcome {
	w.t.Helper()
	fix := w.inside(script, flags...).fails().says(cause).says("cordon: fix: ").printedFix()
	return w.exec(append([]string{"sh", "-c", `cordon run "$@" ` + fix + ` -c "$0"`, script}, flags...)...).succeeds()
}

// startWaiting starts a script that can wait, with "read _", until resume is called.
func (w *netWorld) startWaiting(script string, flags ...string) (p *process, resume func()) {
	cmd := w.sandbox(script, flags...)
	in, err := cmd.StdinPipe()
	w.must(err)
	return w.start(cmd), func() {
		_, err := io.WriteString(in, "\n")
		w.must(err)
	}
}

// netHostFlags select the host's own network on any kernel.
func netHostFlags() []string {
	if landlockABI < 6 {
		return []string{"--net", "host", "--waive", "host-sockets"}
	}
	return []string{"--net", "host"}
}

func allowHosts(rules ...string) (flags []string) {
	for _, rule := range rules {
		flags = append(flags, "--allow-host", rule)
	}
	return flags
}

// netSysctl changes a setting of the host's network namespace.
func (w *netWorld) netSysctl(name, value string) {
	w.must(os.WriteFile("/proc/sys/net/"+name, []byte(value), 0))
}
