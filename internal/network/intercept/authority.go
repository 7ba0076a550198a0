package intercept

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"net"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/cordon/cordon/internal/network/policy"
)

const (
	day = 24 * time.Hour
	// backdate is for clocks that are set back during a run.
	backdate = 7 * day
	// The key ends with the process, so a long life costs nothing.
	authorityLife = 3650 * day
	// Some clients refuse a server's certificate that is valid for over a year.
	leafLife, leafRenewal = 90 * day, 30 * day
	maxLeaves             = 1024
)

// Authority is the CA of one sandbox. Its key exists only in this process's memory.
type Authority struct {
	certificate *x509.Certificate
	key         *ecdsa.PrivateKey

	mutex   sync.Mutex
	leafKey *ecdsa.PrivateKey
	leaves  map[policy.Host]*tls.Certificate
}

// NewAuthority makes a CA whose name constraints admit hosts, among which is no group, and nothing else.
func NewAuthority(hosts []policy.Rule) (*Authority, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	template := &x509.Certificate{
		// Clients look an issuer up by name, and a nested sandbox trusts two of these.
		Subject:               pkix.Name{Organization: []string{"cordon"}, CommonName: "cordon sandbox CA " + rand.Text()[:8]},
		NotBefore:             time.Now().Add(-backdate),
		NotAfter:              time.Now().Add(authorityLife),
		KeyUsage:              x509.KeyUsageCertSign | x509.KeyUsageCRLSign,
		BasicConstraintsValid: true,
		IsCA:                  true,
		MaxPathLenZero:        true,
	}
	constrain(template, hosts)
	certificate, err := sign(template, template, key, key)
	if err != nil {
		return nil, fmt.Errorf("cannot make the sandbox's CA: %w", err)
	}
	return &Authority{certificate: certificate, key: key, leaves: map[policy.Host]*tls.Certificate{}}, nil
}

// PEM returns the CA's certificate.
func (a *Authority) PEM() []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: a.certificate.Raw})
}

func constrain(ca *x509.Certificate, hosts []policy.Rule) {
	var patterns []string
	for _, rule := range hosts {
		if pattern := rule.Pattern(); pattern != "" {
			patterns = append(patterns, pattern)
		}
		if prefix := rule.Prefix(); prefix.IsValid() {
			ca.PermittedIPRanges = append(ca.PermittedIPRanges,
				&net.IPNet{IP: prefix.Addr().AsSlice(), Mask: net.CIDRMask(prefix.Bits(), prefix.Addr().BitLen())})
		}
	}
	slices.Sort(patterns)
	patterns = slices.Compact(patterns)
	for _, pattern := range patterns {
		name := strings.TrimPrefix(pattern, "*.")
		ca.PermittedDNSDomains = append(ca.PermittedDNSDomains, name)
		// A permitted name includes its subdomains.
		if !slices.ContainsFunc(patterns, func(other string) bool {
			return strings.HasSuffix(other, "."+name) || other[0] == '*' && strings.HasSuffix(name, other[1:])
		}) {
			ca.ExcludedDNSDomains = append(ca.ExcludedDNSDomains, "."+name)
		}
	}
	// A kind of name with no constraint is unlimited.
	if ca.PermittedDNSDomains == nil {
		ca.PermittedDNSDomains = []string{"invalid"}
	}
	if ca.PermittedIPRanges == nil {
		for _, size := range []int{net.IPv4len, net.IPv6len} {
			ca.ExcludedIPRanges = append(ca.ExcludedIPRanges, &net.IPNet{IP: make(net.IP, size), Mask: make(net.IPMask, size)})
		}
	}
	ca.PermittedDNSDomainsCritical = true
}

// leaf returns a server's certificate for host.
func (a *Authority) leaf(host policy.Host) (_ *tls.Certificate, err error) {
	a.mutex.Lock()
	defer a.mutex.Unlock()
	now := time.Now()
	cached := a.leaves[host]
	if cached != nil && now.After(cached.Leaf.NotBefore) && now.Add(leafRenewal).Before(cached.Leaf.NotAfter) {
		return cached, nil
	}
	if a.leafKey == nil {
		if a.leafKey, err = ecdsa.GenerateKey(elliptic.P256(), rand.Reader); err != nil {
			return nil, err
		}
	}
	template := &x509.Certificate{
		// No common name: it holds only 64 bytes, and OpenSSL would hold an address there against the DNS constraints.
		Subject:               pkix.Name{Organization: []string{"cordon"}},
		NotBefore:             now.Add(-backdate),
		NotAfter:              now.Add(leafLife),
		KeyUsage:              x509.KeyUsageDigitalSignature,
		ExtKeyUsage:           []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
		BasicConstraintsValid: true,
	}
	if host.Name != "" {
		template.DNSNames = []string{host.Name}
	} else {
		template.IPAddresses = []net.IP{host.Addr.AsSlice()}
	}
	certificate, err := sign(template, a.certificate, a.leafKey, a.key)
	if err != nil {
		return nil, fmt.Errorf("cannot make a certificate for %s: %w", host, err)
	}
	if len(a.leaves) >= maxLeaves {
		clear(a.leaves)
	}
	a.leaves[host] = &tls.Certificate{Certificate: [][]byte{certificate.Raw}, PrivateKey: a.leafKey, Leaf: certificate}
	return a.leaves[host], nil
}

// sign gives the certificate a key identifier, which Python's strict mode asks for, and a random serial number.
func sign(template, issuer *x509.Certificate, key, issuerKey *ecdsa.PrivateKey) (*x509.Certificate, error) {
	public, err := key.PublicKey.Bytes()
	if err != nil {
		return nil, err
	}
	id := sha256.Sum256(public)
	template.SubjectKeyId = id[:20]
	der, err := x509.CreateCertificate(rand.Reader, template, issuer, &key.PublicKey, issuerKey)
	if err != nil {
		return nil, err
	}
	return x509.ParseCertificate(der)
}
