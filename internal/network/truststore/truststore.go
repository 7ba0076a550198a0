// Package truststore adds a certificate authority to the files from which programs take those that they trust:
// PEM bundles and Java's keystores. It runs on the host, opens no file, and does not trust a store's contents.
// It is linked into every launch, so it does without crypto/x509.
package truststore

import (
	"bytes"
	"encoding/pem"
	"slices"
)

// Add returns a store that trusts what it did, and the authority, which is one certificate in PEM.
// A store in a format that cannot be extended is returned as it is, so that it goes on working.
func Add(store, authority []byte) []byte {
	block, _ := pem.Decode(authority)
	switch {
	case block == nil:
		return store
	case bytes.HasPrefix(store, jksHeader):
		return addToJKS(store, block.Bytes)
	case isDER(store):
		return addToPKCS12(store, block.Bytes)
	case len(store) == 0 || bytes.Contains(store, []byte("-----BEGIN ")):
		return Join(store, authority)
	}
	return store
}

// Join makes one PEM bundle of two.
func Join(first, second []byte) []byte {
	if len(first) == 0 {
		return second
	}
	if first[len(first)-1] != '\n' {
		return slices.Concat(first, []byte("\n"), second)
	}
	return slices.Concat(first, second)
}

// isDER reports whether data starts as a SEQUENCE of 128 bytes or more, which no text does.
func isDER(data []byte) bool { return len(data) > 1 && data[0] == 0x30 && data[1]&0xf8 == 0x80 }
