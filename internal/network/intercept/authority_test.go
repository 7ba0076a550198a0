package intercept

import (
	"bytes"
	"crypto/x509"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cordon/cordon/internal/network/policy"
)

func verify(authority *Authority, host string, at time.Time) error {
	leaf := must(authority.leaf(must(policy.ParseHost(host)))).Leaf
	_, err := leaf.Verify(x509.VerifyOptions{Roots: poolOf(authority), DNSName: host, CurrentTime: at})
	return err
}

func TestAuthorityVouchesForItsHostsAlone(t *testing.T) {
	for _, c := range []struct{ hosts, good, bad []string }{
		{[]string{"a.test"}, []string{"a.test"}, []string{"b.test", "x.a.test", "xa.test", "test", "192.0.2.1", "2001:db8::1"}},
		{[]string{"a.test", "a.test:443", "x.a.test:8443"}, []string{"a.test", "x.a.test"}, []string{"y.x.a.test"}},
		{[]string{"*.a.test", "x.a.test", "a.test"}, []string{"a.test", "y.x.a.test", "under_score.a.test"}, []string{"b.test"}},
		{[]string{"192.0.2.0/28", "2001:db8::1"}, []string{"192.0.2.7", "2001:db8::1"}, []string{"a.test", "192.0.2.16"}},
		{[]string{"192.0.2.7", "a.test"}, []string{"192.0.2.7", "a.test"}, []string{"2001:db8::1"}},
	} {
		authority := must(NewAuthority(rules(c.hosts...)))
		for _, host := range c.good {
			if err := verify(authority, host, time.Now()); err != nil {
				t.Errorf("%q: %v", c.hosts, err)
			}
		}
		for _, host := range c.bad {
			if verify(authority, host, time.Now()) == nil {
				t.Errorf("%q vouches for %s", c.hosts, host)
			}
		}
	}
}

func TestCertificatesHaveWhatStrictClientsAskFor(t *testing.T) {
	authority := must(NewAuthority(rules(site)))
	ca, leaf := authority.certificate, must(authority.leaf(policy.Host{Name: site})).Leaf
	if len(ca.SubjectKeyId) == 0 || !bytes.Equal(leaf.AuthorityKeyId, ca.SubjectKeyId) || len(leaf.SubjectKeyId) == 0 ||
		ca.KeyUsage&x509.KeyUsageCertSign == 0 || leaf.KeyUsage != x509.KeyUsageDigitalSignature || leaf.IsCA {
		t.Errorf("the CA is %+v and the leaf %+v", ca, leaf)
	}
	if bytes.Contains(authority.PEM(), []byte("PRIVATE")) {
		t.Error("the PEM has the key")
	}
}

func TestCertificatesLastAndAreBounded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		authority, host := must(NewAuthority(rules("*.test"))), policy.Host{Name: site}
		if first := must(authority.leaf(host)); must(authority.leaf(host)) != first {
			t.Error("the certificate is not kept")
		}
		for week := range 60 {
			for _, skew := range []time.Duration{-2 * day, 2 * day} {
				if err := verify(authority, site, time.Now().Add(skew)); err != nil {
					t.Fatalf("week %d: %v", week, err)
				}
			}
			time.Sleep(7 * day)
		}
		for i := range maxLeaves + 1 {
			must(authority.leaf(policy.Host{Name: fmt.Sprintf("h%d.test", i)}))
		}
		if len(authority.leaves) > maxLeaves {
			t.Errorf("%d are kept", len(authority.leaves))
		}
	})
}

func BenchmarkNewAuthority(b *testing.B) {
	hosts := rules(site)
	for b.Loop() {
		must(NewAuthority(hosts))
	}
}
