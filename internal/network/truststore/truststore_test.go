package truststore

import (
	"bytes"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"encoding/pem"
	"slices"
	"testing"
)

func newAuthority(t testing.TB, subject pkix.Name) []byte {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		t.Fatal(err)
	}
	template := &x509.Certificate{Subject: subject}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		t.Fatal(err)
	}
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})
}

func blockOf(certificate []byte) *pem.Block {
	block, _ := pem.Decode(certificate)
	return block
}

func derOf(certificate []byte) []byte { return blockOf(certificate).Bytes }

func add(store, authority []byte) []byte {
	extension := Extend(store)
	return slices.Concat(extension.Head, extension.Tail(blockOf(authority)))
}

func emptyJKS() []byte {
	body := slices.Concat(jksHeader, make([]byte, 4))
	return jksDigest(body).Sum(body)
}

// pkcs12 has one content, which is not looked into.
func pkcs12(mac []byte) []byte {
	content := asn1.RawValue{FullBytes: marshal(typedBytes{oidData, make([]byte, 200)})}
	return marshal(pfx{3, typedBytes{oidData, marshal([]asn1.RawValue{content})}, asn1.RawValue{FullBytes: mac}})
}

// The end-to-end tests have Java read the keystores.
func TestExtendKeepsWhatAStoreTrusted(t *testing.T) {
	old, added := newAuthority(t, pkix.Name{CommonName: "old"}), newAuthority(t, pkix.Name{CommonName: "new"})
	for _, store := range [][]byte{old, bytes.TrimSpace(old), append([]byte("0 is a comment\n"), old...)} {
		var got [][]byte
		for block, rest := pem.Decode(add(store, added)); block != nil; block, rest = pem.Decode(rest) {
			got = append(got, block.Bytes)
		}
		if !slices.EqualFunc(got, [][]byte{derOf(old), derOf(added)}, bytes.Equal) {
			t.Errorf("%q became %d certificates", store, len(got))
		}
	}
	if got := add(nil, added); !bytes.Equal(got, added) {
		t.Errorf("an empty bundle became %q", got)
	}
	for name, store := range map[string][]byte{"JKS": emptyJKS(), "PKCS12": pkcs12(nil)} {
		if got := add(add(store, old), added); !bytes.Contains(got, derOf(old)) || !bytes.Contains(got, derOf(added)) {
			t.Errorf("%s lacks a certificate", name)
		}
	}
}

func TestExtendLeavesAloneWhatItCannotExtend(t *testing.T) {
	authority := newAuthority(t, pkix.Name{CommonName: "new"})
	ownPassword := emptyJKS()
	ownPassword[len(ownPassword)-1]++
	for name, store := range map[string][]byte{
		"a certificate in DER": derOf(authority), "JKS with a password": ownPassword, "a cut JKS": emptyJKS()[:10],
		"PKCS12 with a password": pkcs12([]byte{0x30, 0}), "a cut PKCS12": pkcs12(nil)[:100], "text": []byte("hello\n"),
	} {
		if !bytes.Equal(add(store, authority), store) {
			t.Errorf("%s was changed", name)
		}
	}
}

func TestHashedNameIsOpenSSLs(t *testing.T) {
	// This root is in every distribution's /etc/ssl/certs.
	for _, name := range []string{"ISRG Root X1", " isrg  ROOT x1"} {
		subject := pkix.Name{Country: []string{"US"}, Organization: []string{"Internet Security Research Group"}, CommonName: name}
		if got, err := HashedName(blockOf(newAuthority(t, subject))); got != "4042bcee.0" {
			t.Errorf("%q: got %q, %v", name, got, err)
		}
	}
}

func FuzzExtend(f *testing.F) {
	authority := newAuthority(f, pkix.Name{CommonName: "new"})
	for _, store := range [][]byte{authority, emptyJKS(), pkcs12(nil)} {
		f.Add(store)
	}
	f.Fuzz(func(t *testing.T, store []byte) {
		got := add(slices.Clone(store), authority)
		if !bytes.Equal(got, store) && !bytes.Contains(got, authority) && !bytes.Contains(got, derOf(authority)) {
			t.Errorf("%x became %x", store, got)
		}
	})
}
