// Command bench-https is the server and the clients of the benchmark's part "intercept". It is a program of its own
// because bench embeds the Go API, whose launches would pay for net/http.
package main

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	mathrand "math/rand/v2"
	"net"
	"net/http"
	"os"
	"slices"
	"time"
)

const bulkBytes = 1 << 30

// Each client times one exchange, so many times.
var clients = map[string]struct {
	rounds   int
	exchange func(origin string) error
}{
	"request": {2000, func(origin string) error { return fetch(origin+"/", nil, 2) }},
	// The server sends no more than its first event.
	"stream":   {200, func(origin string) error { return fetch(origin+"/stream", nil, 1) }},
	"download": {1, func(origin string) error { return fetch(origin+"/download", nil, bulkBytes) }},
	"upload":   {1, func(origin string) error { return fetch(origin+"/", bulk(), 2) }},
}

func main() {
	var err error
	switch {
	case len(os.Args) == 4 && os.Args[1] == "serve":
		err = serve(os.Args[2], os.Args[3])
	case len(os.Args) == 3 && clients[os.Args[1]].rounds > 0:
		err = measure(os.Args[1], "https://"+os.Args[2])
	default:
		err = errors.New("usage: bench-https serve ADDRESS CERTIFICATE-FILE, or bench-https CLIENT ADDRESS")
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench-https:", err)
		os.Exit(1)
	}
}

// measure prints the median in milliseconds, on a connection that is open already. It ends with its input.
func measure(name, origin string) error {
	if err := fetch(origin+"/", nil, 2); err != nil {
		return err
	}
	var times []time.Duration
	for range clients[name].rounds {
		start := time.Now()
		if err := clients[name].exchange(origin); err != nil {
			return err
		}
		times = append(times, time.Since(start))
	}
	slices.Sort(times)
	fmt.Println(times[len(times)/2].Seconds() * 1000)
	_, err := io.Copy(io.Discard, os.Stdin)
	return err
}

// fetch reads size bytes of the response.
func fetch(url string, body io.Reader, size int64) error {
	request, err := http.NewRequest(http.MethodPost, url, body)
	if err != nil {
		return err
	}
	request.Header.Set("Authorization", "Bearer "+os.Getenv("KEY"))
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("%s: %s", url, response.Status)
	}
	_, err = io.CopyN(io.Discard, response.Body, size)
	return err
}

// repeater yields the same bytes for ever.
type repeater []byte

func (r repeater) Read(data []byte) (int, error) { return copy(data, r), nil }

// bulk is random, as an archive is to the search for secrets.
func bulk() io.Reader {
	block := make([]byte, 1<<20)
	_, _ = mathrand.NewChaCha8([32]byte{}).Read(block) // it never fails
	return io.LimitReader(repeater(block), bulkBytes)
}

// serve prints a line once it listens. It wants the real value of $KEY, and ends with its input.
func serve(address, certificateFile string) error {
	certificate, err := selfSigned(address, certificateFile)
	if err != nil {
		return err
	}
	listener, err := tls.Listen("tcp", address, &tls.Config{Certificates: []tls.Certificate{certificate}, NextProtos: []string{"h2"}})
	if err != nil {
		return err
	}
	go func() { _ = http.Serve(listener, http.HandlerFunc(answer)) }() // the clients tell if it fails
	fmt.Println("ready")
	_, err = io.Copy(io.Discard, os.Stdin)
	return err
}

// answer leaves it to the client to notice a failed write.
func answer(out http.ResponseWriter, r *http.Request) {
	_, err := io.Copy(io.Discard, r.Body)
	switch {
	case err != nil || r.Header.Get("Authorization") != "Bearer "+os.Getenv("KEY"):
		out.WriteHeader(http.StatusUnauthorized)
	case r.URL.Path == "/download":
		_, _ = io.Copy(out, bulk())
	case r.URL.Path == "/stream":
		out.Header().Set("Content-Type", "text/event-stream")
		_, _ = io.WriteString(out, "data: first\n\n")
		_ = http.NewResponseController(out).Flush()
		<-r.Context().Done()
	default:
		_, _ = io.WriteString(out, "ok")
	}
}

func selfSigned(address, file string) (tls.Certificate, error) {
	host, _, err := net.SplitHostPort(address)
	key, keyErr := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err := errors.Join(err, keyErr); err != nil {
		return tls.Certificate{}, err
	}
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: "bench"}, IPAddresses: []net.IP{net.ParseIP(host)}, IsCA: true, BasicConstraintsValid: true,
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(24 * time.Hour),
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err == nil {
		err = os.WriteFile(file, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}), 0o644)
	}
	return tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key}, err
}
