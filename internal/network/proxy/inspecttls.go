package proxy

import (
	"encoding/binary"
	"io"

	"golang.org/x/crypto/cryptobyte"
)

const (
	recordChangeCipherSpec = 20
	recordHandshake        = 22
	recordApplicationData  = 23
	recordHeaderSize       = 5
	messageClientHello     = 1
	extensionServerName    = 0
	maxHello               = 32 << 10
)

// inspectTLS reads a ClientHello, however it is spread over records.
func inspectTLS(in io.Reader, check func(host string) error) error {
	stream := &handshake{records: in}
	var message [1]byte
	_, err := io.ReadFull(stream, message[:])
	if err == errUnreadable || err == nil && message[0] != messageClientHello {
		return nil // some other protocol
	}
	if err != nil {
		return err
	}
	names, err := stream.serverNames()
	if err == errUnreadable && !stream.usualVersion {
		// Some servers take any record version, so a hello in one is checked.
		// But such bytes also start other protocols, as a little-endian length.
		return nil
	}
	for _, name := range names {
		if err := check(name); err != nil {
			return err
		}
	}
	return err
}

// handshake reads the contents of successive handshake records. It skips other
// records, as servers skip an alert before the hello.
type handshake struct {
	records      io.Reader
	left         int
	usualVersion bool
}

func (h *handshake) Read(p []byte) (int, error) {
	for h.left == 0 {
		var header [recordHeaderSize]byte
		if _, err := io.ReadFull(h.records, header[:]); err != nil {
			return 0, err
		}
		if header[0] < recordChangeCipherSpec || header[0] > recordApplicationData {
			return 0, errUnreadable
		}
		h.usualVersion = h.usualVersion || header[1] == 3
		size := binary.BigEndian.Uint16(header[3:])
		if header[0] == recordHandshake {
			h.left = int(size)
		} else if _, err := io.CopyN(io.Discard, h.records, int64(size)); err != nil {
			return 0, err
		}
	}
	n, err := h.records.Read(p[:min(len(p), h.left)])
	h.left -= n
	return n, err
}

func (h *handshake) serverNames() ([]string, error) {
	var size [4]byte
	if _, err := io.ReadFull(h, size[1:]); err != nil {
		return nil, err
	}
	length := binary.BigEndian.Uint32(size[:])
	if length > maxHello {
		return nil, errUnreadable
	}
	hello := make(cryptobyte.String, length)
	if _, err := io.ReadFull(h, hello); err != nil {
		return nil, err
	}

	const versionAndRandom = 2 + 32
	var sessionID, ciphers, compressions, extensions cryptobyte.String
	if !hello.Skip(versionAndRandom) || !hello.ReadUint8LengthPrefixed(&sessionID) ||
		!hello.ReadUint16LengthPrefixed(&ciphers) || !hello.ReadUint8LengthPrefixed(&compressions) ||
		!hello.Empty() && !hello.ReadUint16LengthPrefixed(&extensions) {
		return nil, errUnreadable
	}
	// Servers disagree on which of several names counts, so all of them do.
	var names []string
	for !extensions.Empty() {
		var kind uint16
		var data, list, name cryptobyte.String
		if !extensions.ReadUint16(&kind) || !extensions.ReadUint16LengthPrefixed(&data) ||
			kind == extensionServerName && !data.ReadUint16LengthPrefixed(&list) {
			return nil, errUnreadable
		}
		for !list.Empty() {
			if !list.Skip(1) || !list.ReadUint16LengthPrefixed(&name) {
				return nil, errUnreadable
			}
			names = append(names, string(name))
		}
	}
	return names, nil
}
