package truststore

import (
	"bytes"
	"crypto/sha1"
	"encoding/asn1"
	"encoding/binary"
	"encoding/hex"
	"encoding/pem"
	"hash"
	"slices"
)

// alias names the authority in a keystore. A sandbox inside another finds the outer one's there, so it must differ.
func alias(certificate []byte) string {
	sum := sha1.Sum(certificate)
	return "cordon-" + hex.EncodeToString(sum[:8])
}

// jksHeader is the magic number and the version. The number of entries follows, then those, and then a digest.
var jksHeader = []byte{0xfe, 0xed, 0xfe, 0xed, 0, 0, 0, 2}

// extendJKS leaves a store with a password of its own alone: Java would refuse the new digest when given that password.
func extendJKS(store []byte) Extension {
	const trustedCertificate = 2
	end := len(store) - sha1.Size
	if end < len(jksHeader)+4 || !bytes.Equal(jksDigest(store[:end]).Sum(nil), store[end:]) {
		return unchanged(store)
	}
	head, order := slices.Clone(store[:end]), binary.BigEndian
	count := head[len(jksHeader):]
	order.PutUint32(count, order.Uint32(count)+1)
	digest := jksDigest(head)
	return Extension{head, func(authority *pem.Block) []byte {
		text := func(to []byte, s string) []byte { return append(order.AppendUint16(to, uint16(len(s))), s...) }
		entry := text(order.AppendUint32(nil, trustedCertificate), alias(authority.Bytes))
		entry = text(order.AppendUint64(entry, 0), "X.509") // the 0 is its date
		entry = append(order.AppendUint32(entry, uint32(len(authority.Bytes))), authority.Bytes...)
		digest.Write(entry)
		return digest.Sum(entry)
	}}
}

// jksDigest is keyed by the password that every JDK's cacerts has.
func jksDigest(body []byte) hash.Hash {
	digest := sha1.New()
	digest.Write(utf16BE("changeit"))
	digest.Write([]byte("Mighty Aphrodite"))
	digest.Write(body)
	return digest
}

func utf16BE(ascii string) (encoded []byte) {
	for _, c := range []byte(ascii) {
		encoded = append(encoded, 0, c)
	}
	return encoded
}

// The object identifiers of RFC 7292, and Java's mark of a trusted certificate.
var (
	oidData            = asn1.ObjectIdentifier{1, 2, 840, 113549, 1, 7, 1}
	oidCertBag         = asn1.ObjectIdentifier{1, 2, 840, 113549, 1, 12, 10, 1, 3}
	oidX509Certificate = asn1.ObjectIdentifier{1, 2, 840, 113549, 1, 9, 22, 1}
	oidFriendlyName    = asn1.ObjectIdentifier{1, 2, 840, 113549, 1, 9, 20}
	oidTrustedKeyUsage = asn1.ObjectIdentifier{2, 16, 840, 1, 113894, 746875, 1, 1}
	oidAnyKeyUsage     = asn1.ObjectIdentifier{2, 5, 29, 37, 0}
)

type pfx struct {
	Version int
	// AuthSafe holds a SEQUENCE of more of its type, each of which holds a SEQUENCE of bags.
	AuthSafe typedBytes
	MAC      asn1.RawValue `asn1:"optional"`
}

// typedBytes is the shape of an unencrypted ContentInfo, and of a CertBag.
type typedBytes struct {
	Type  asn1.ObjectIdentifier
	Bytes []byte `asn1:"explicit,tag:0"`
}

type safeBag struct {
	Type       asn1.ObjectIdentifier
	Value      typedBytes  `asn1:"explicit,tag:0"`
	Attributes []attribute `asn1:"set"`
}

type attribute struct {
	Type   asn1.ObjectIdentifier
	Values []asn1.RawValue `asn1:"set"`
}

// addToPKCS12 extends a store that has no password, as cacerts is from JDK 18 on.
func addToPKCS12(store, certificate []byte) []byte {
	var file pfx
	rest, err := asn1.Unmarshal(store, &file)
	if err != nil || len(rest)+len(file.MAC.FullBytes) > 0 {
		return store
	}
	var contents []asn1.RawValue
	if _, err := asn1.Unmarshal(file.AuthSafe.Bytes, &contents); err != nil || !file.AuthSafe.Type.Equal(oidData) {
		return store
	}
	bag := safeBag{Type: oidCertBag, Value: typedBytes{oidX509Certificate, certificate}, Attributes: []attribute{
		{oidFriendlyName, []asn1.RawValue{{Tag: asn1.TagBMPString, Bytes: utf16BE(alias(certificate))}}},
		{oidTrustedKeyUsage, []asn1.RawValue{{FullBytes: marshal(oidAnyKeyUsage)}}},
	}}
	added := asn1.RawValue{FullBytes: marshal(typedBytes{oidData, marshal([]safeBag{bag})})}
	file.AuthSafe.Bytes = marshal(append(contents, added))
	return marshal(file)
}

func marshal[T asn1.ObjectIdentifier | typedBytes | []safeBag | []asn1.RawValue | pfx | nameSET](value T) []byte {
	data, _ := asn1.Marshal(value) // it fails only for other types, and for an identifier that is not one of the above
	return data
}
