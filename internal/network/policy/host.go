package policy

import (
	"encoding/binary"
	"errors"
	"net/netip"
	"strconv"
	"strings"
	"unicode/utf8"

	"golang.org/x/net/idna"
)

// Host is a destination in its one canonical spelling: a name or an address.
type Host struct {
	// Name is lower-case ASCII with no trailing dot, or "" for an address.
	Name string
	// Addr has no zone and is never IPv4-mapped.
	Addr netip.Addr
}

const (
	maxName  = 253
	maxLabel = 63
)

var errHost = errors.New("not a host name or an address")

// ParseHost accepts a name in any case, with a trailing dot or in Unicode, and
// an address in any spelling that a C library would take for one.
func ParseHost(text string) (Host, error) {
	if len(text) > utf8.UTFMax*maxName || !utf8.ValidString(text) {
		return Host{}, errHost
	}
	if addr, err := netip.ParseAddr(unbracket(text)); err == nil {
		return AddrHost(addr), nil
	}
	if strings.ContainsFunc(text, func(r rune) bool { return r >= utf8.RuneSelf }) {
		// Real hosts have underscores and double hyphens, which idna.Lookup refuses.
		lenient := idna.New(idna.MapForLookup(), idna.BidiRule(), idna.StrictDomainName(false), idna.CheckHyphens(false))
		var err error
		if text, err = lenient.ToASCII(text); err != nil {
			return Host{}, errHost
		}
	}
	name := strings.ToLower(strings.TrimSuffix(text, "."))
	labels := strings.Split(name, ".")
	for _, label := range labels {
		if label == "" || len(label) > maxLabel || strings.Trim(label, "abcdefghijklmnopqrstuvwxyz0123456789-_") != "" {
			return Host{}, errHost
		}
	}
	// A company proxy would read 0x7f.1 as an address, so it must never pass as a name.
	if isNumber(labels[len(labels)-1]) {
		return parseLegacyIPv4(labels)
	}
	if len(name) > maxName {
		return Host{}, errHost
	}
	return Host{Name: name}, nil
}

// AddrHost returns the Host for an address.
func AddrHost(addr netip.Addr) Host { return Host{Addr: addr.WithZone("").Unmap()} }

func (h Host) String() string {
	if h.Name != "" {
		return h.Name
	}
	return h.Addr.String()
}

// WithPort returns HOST:PORT, with brackets around an IPv6 address.
func (h Host) WithPort(port uint16) string {
	if h.Name != "" {
		return h.Name + ":" + strconv.Itoa(int(port))
	}
	return netip.AddrPortFrom(h.Addr, port).String()
}

// IsLoopback reports whether a command that uses h means its own machine.
func (h Host) IsLoopback() bool {
	return h.Addr.IsLoopback() || h.Name == "localhost" || strings.HasSuffix(h.Name, ".localhost")
}

func unbracket(text string) string {
	if strings.HasPrefix(text, "[") && strings.HasSuffix(text, "]") {
		return text[1 : len(text)-1]
	}
	return text
}

func isNumber(label string) bool {
	if digits, ok := strings.CutPrefix(label, "0x"); ok {
		return strings.Trim(digits, "0123456789abcdef") == ""
	}
	return strings.Trim(label, "0123456789") == ""
}

// parseLegacyIPv4 follows inet_aton: up to four numbers in C notation, of which
// the last fills the remaining bytes.
func parseLegacyIPv4(parts []string) (Host, error) {
	if len(parts) > 4 {
		return Host{}, errHost
	}
	var value uint32
	for i, part := range parts {
		bits, shift := 8, 24-8*i
		if i == len(parts)-1 {
			bits, shift = 32-8*i, 0
		}
		n, err := strconv.ParseUint(part, 0, bits)
		if err != nil || !isNumber(part) {
			return Host{}, errHost
		}
		value |= uint32(n) << shift
	}
	return Host{Addr: netip.AddrFrom4([4]byte(binary.BigEndian.AppendUint32(nil, value)))}, nil
}
