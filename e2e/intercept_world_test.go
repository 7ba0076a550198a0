//go:build e2e

package e2e

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/netip"
	"os"
	"runtime"
	"sync"
	"testing"
	"time"
)

// interceptWorld is a netWorld in which a company's CA signs every server's certificate, for whatever name is asked.
// The system does not trust that CA; SSL_CERT_FILE names it. w.web answers on ports 80 and 8080, and with HTTP/1.1
// and HTTP/2 on 443 and 8443. Unless a test adds a handler, the answer is "METHOD HOST TARGET PROTOCOL".
//
//	api.test, other.test, a.wild.test   publicIPv4; add names with w.setName
//	second.test                         secondIPv4
//	http1.test                          offers no HTTP/2
//	untrusted.test                      has a certificate from another CA
type interceptWorld struct {
	*netWorld
	// requestsSeen is guarded by mu.
	requestsSeen []seenRequest
}

// seenRequest is a request as the server received it.
type seenRequest struct {
	Method, Host, Target, Proto string
	Header                      http.Header
	TLS                         bool
}

const companyCAFile = "/etc/company-ca.pem"

// intercepting runs a test as an ordinary user, in parallel with others. For root too, use asEach and newInterceptWorld.
func intercepting(t *testing.T, test func(w *interceptWorld)) {
	t.Helper()
	t.Parallel()
	test(newInterceptWorld(newWorld(t, userID)))
}

func newInterceptWorld(plain *world) *interceptWorld {
	w := &interceptWorld{netWorld: &netWorld{world: plain, web: http.NewServeMux(), zone: map[string][]string{
		"api.test": {publicIPv4}, "other.test": {publicIPv4}, "a.wild.test": {publicIPv4}, "second.test": {secondIPv4},
		"http1.test": {publicIPv4}, "untrusted.test": {publicIPv4}, "lan.test": {lanIPv4},
	}}}
	runtime.LockOSThread()
	w.setUpLinks()
	w.replaceEtc()
	company, stranger := w.newCA("company"), w.newCA("stranger")
	w.must(os.WriteFile(companyCAFile, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: company.cert.Raw}), 0o644))
	w.env = append(w.env, "SSL_CERT_FILE="+companyCAFile)

	secure := &tls.Config{GetConfigForClient: func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
		w.record(&w.requests, hello.ServerName)
		name, signer, protocols := hello.ServerName, company, []string{"h2", "http/1.1"}
		switch name {
		case "":
			name = hello.Conn.LocalAddr().(*net.TCPAddr).IP.String()
		case "http1.test":
			protocols = protocols[1:]
		case "untrusted.test":
			signer = stranger
		}
		cert, err := signer.issue(name)
		return &tls.Config{Certificates: []tls.Certificate{cert}, NextProtos: protocols}, err
	}}
	server := &http.Server{Handler: http.HandlerFunc(w.recordAndAnswer), ErrorLog: log.New(io.Discard, "", 0)}
	w.t.Cleanup(func() { _ = server.Close() })
	w.outside(func() {
		w.serveDNS(nameServer)
		for _, listener := range []net.Listener{
			w.listen(":80"), w.listen(":8080"), tls.NewListener(w.listen(":443"), secure), tls.NewListener(w.listen(":8443"), secure),
		} {
			go func() { _ = server.Serve(listener) }()
		}
	})
	return w
}

func (w *interceptWorld) recordAndAnswer(out http.ResponseWriter, r *http.Request) {
	w.record(&w.requests, r.Host)
	w.mu.Lock()
	w.requestsSeen = append(w.requestsSeen, seenRequest{r.Method, r.Host, r.RequestURI, r.Proto, r.Header.Clone(), r.TLS != nil})
	w.mu.Unlock()
	if _, pattern := w.web.Handler(r); pattern != "" {
		w.web.ServeHTTP(out, r)
		return
	}
	_, _ = io.Copy(io.Discard, r.Body)
	_, _ = fmt.Fprintln(out, r.Method, r.Host, r.RequestURI, r.Proto)
}

// received returns the requests that the server has seen since the last call.
func (w *interceptWorld) received() []seenRequest {
	w.mu.Lock()
	defer w.mu.Unlock()
	seen := w.requestsSeen
	w.requestsSeen = nil
	return seen
}

// mockCA has what the strictest clients ask of a CA.
type mockCA struct {
	cert   *x509.Certificate
	key    *ecdsa.PrivateKey
	mu     sync.Mutex
	issued map[string]tls.Certificate
}

func (w *world) newCA(name string) *mockCA {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	w.must(err)
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: name}, NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(24 * time.Hour),
		IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign,
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	w.must(err)
	cert, err := x509.ParseCertificate(der)
	w.must(err)
	return &mockCA{cert: cert, key: key, issued: map[string]tls.Certificate{}}
}

func (ca *mockCA) issue(name string) (tls.Certificate, error) {
	ca.mu.Lock()
	defer ca.mu.Unlock()
	if cert, ok := ca.issued[name]; ok {
		return cert, nil
	}
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: name}, NotBefore: ca.cert.NotBefore, NotAfter: ca.cert.NotAfter, DNSNames: []string{name},
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}
	if addr, err := netip.ParseAddr(name); err == nil {
		template.DNSNames, template.IPAddresses = nil, []net.IP{addr.AsSlice()}
	}
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return tls.Certificate{}, err
	}
	der, err := x509.CreateCertificate(rand.Reader, template, ca.cert, key.Public(), ca.key)
	ca.issued[name] = tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key}
	return ca.issued[name], err
}
