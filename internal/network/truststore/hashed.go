package truststore

import (
	"bytes"
	"crypto/sha1"
	"encoding/asn1"
	"encoding/binary"
	"encoding/pem"
	"fmt"
)

// nameSET is one part of a distinguished name. Package asn1 takes a type whose name ends so for a SET.
type nameSET []struct {
	Type  asn1.ObjectIdentifier
	Value asn1.RawValue
}

// HashedName returns the name under which OpenSSL looks for the authority in a folder of certificates.
// Its subject must be ASCII.
func HashedName(authority *pem.Block) (string, error) {
	var certificate struct {
		Signed struct {
			Version, Serial, Algorithm, Issuer, Validity asn1.RawValue
			Subject                                      []nameSET
		}
	}
	if _, err := asn1.Unmarshal(authority.Bytes, &certificate); err != nil {
		return "", fmt.Errorf("read the certificate's subject: %w", err)
	}
	digest := sha1.New()
	for _, part := range certificate.Signed.Subject {
		for i := range part {
			canonical := bytes.ToLower(bytes.Join(bytes.Fields(part[i].Value.Bytes), []byte(" ")))
			part[i].Value = asn1.RawValue{Tag: asn1.TagUTF8String, Bytes: canonical}
		}
		digest.Write(marshal(part))
	}
	return fmt.Sprintf("%08x.0", binary.LittleEndian.Uint32(digest.Sum(nil))), nil
}
