package login

import (
	"bytes"
	"crypto/hmac"
	"crypto/sha1"
	"encoding/base64"
	"encoding/binary"
	"slices"
	"strings"
)

// Key is a public key or a certificate, in SSH's wire format.
type Key string

// parseKey reads the two fields that spell a key. It returns "" for anything else, such as a private key.
func parseKey(fields []string) Key {
	if len(fields) < 2 {
		return ""
	}
	blob, err := base64.StdEncoding.DecodeString(fields[1])
	if err != nil || !isWord(fields[0], "@.-") || Key(blob).algorithm() != fields[0] {
		return ""
	}
	return Key(blob)
}

func (k Key) algorithm() string {
	if len(k) < 4 || uint64(binary.BigEndian.Uint32([]byte(k[:4]))) > uint64(len(k)-4) {
		return ""
	}
	return string(k[4 : 4+binary.BigEndian.Uint32([]byte(k[:4]))])
}

// Line returns the key as a .pub file has it, with no comment.
func (k Key) Line() string {
	return k.algorithm() + " " + base64.StdEncoding.EncodeToString([]byte(k)) + "\n"
}

// Marker says what a line of known_hosts means by its key.
type Marker string

// The markers.
const (
	HostKey   Marker = ""
	Authority Marker = "@cert-authority"
	Revoked   Marker = "@revoked"
)

// KnownKey is a line of known_hosts.
type KnownKey struct {
	Marker Marker
	Key    Key
}

// findKnown returns the lines of a known_hosts file that apply to a name, which is HOST or [HOST]:PORT.
func findKnown(text, name string) (known []KnownKey) {
	for line := range strings.Lines(text) {
		fields, marker := strings.Fields(line), HostKey
		if len(fields) > 0 && (Marker(fields[0]) == Authority || Marker(fields[0]) == Revoked) {
			fields, marker = fields[1:], Marker(fields[0])
		}
		if len(fields) < 3 || fields[0][0] == '#' || fields[0][0] == '@' || !namesHost(fields[0], name) {
			continue
		}
		if found := (KnownKey{marker, parseKey(fields[1:])}); found.Key != "" && !slices.Contains(known, found) {
			known = append(known, found)
		}
	}
	return known
}

// namesHost reads a line's first field: patterns, or |1|SALT|HMAC for one hashed name.
func namesHost(field, name string) bool {
	hashed, isHashed := strings.CutPrefix(field, "|1|")
	if !isHashed {
		return matchesHost(field, name)
	}
	encodedSalt, encodedSum, _ := strings.Cut(hashed, "|")
	salt, _ := base64.StdEncoding.DecodeString(encodedSalt) // a damaged line gives another sum
	sum, _ := base64.StdEncoding.DecodeString(encodedSum)
	mac := hmac.New(sha1.New, salt)
	mac.Write([]byte(name))
	return bytes.Equal(mac.Sum(nil), sum)
}

// vouches reports whether any of the lines could let a server in.
func vouches(known []KnownKey) bool {
	return slices.ContainsFunc(known, func(k KnownKey) bool {
		return k.Marker != Revoked && !slices.Contains(known, KnownKey{Revoked, k.Key})
	})
}

// MatchesPrincipal reports whether a name in a host's certificate, which may have wildcards, covers a host.
func MatchesPrincipal(pattern, host string) bool { return matchesList([]string{pattern}, host) }
