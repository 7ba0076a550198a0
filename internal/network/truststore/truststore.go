// Package truststore adds a certificate authority to the files from which programs take those that they trust:
// PEM bundles and Java's keystores. It runs on the host, opens no file, and does not trust a store's contents.
// It is linked into every launch, so it does without crypto/x509.
package truststore

import (
	"bytes"
	"encoding/pem"
	"slices"
)

// Extension is a store with room for an authority. Head, which is most of it, can be written before that is known.
type Extension struct {
	Head []byte
	// Tail returns what follows Head. It may be called once.
	Tail func(authority *pem.Block) []byte
}

// Extend prepares a store to trust one more authority. One in a format that cannot be extended stays as it is, so
// that it goes on working.
func Extend(store []byte) Extension {
	switch {
	case bytes.HasPrefix(store, jksHeader):
		return extendJKS(store)
	case isDER(store):
		return Extension{Tail: func(authority *pem.Block) []byte { return addToPKCS12(store, authority.Bytes) }}
	case len(store) == 0 || bytes.Contains(store, []byte("-----BEGIN ")):
		return Extension{Join(store, nil), pem.EncodeToMemory}
	}
	return unchanged(store)
}

func unchanged(store []byte) Extension {
	return Extension{store, func(*pem.Block) []byte { return nil }}
}

// Join makes one PEM bundle of two.
func Join(first, second []byte) []byte {
	if len(first) == 0 {
		return second
	}
	if first[len(first)-1] != '\n' {
		return slices.Concat(first, []byte("\n"), second)
	}
	return append(slices.Clip(first), second...)
}

// isDER reports whether data starts as a SEQUENCE of 128 bytes or more, which no text does.
func isDER(data []byte) bool { return len(data) > 1 && data[0] == 0x30 && data[1]&0xf8 == 0x80 }
