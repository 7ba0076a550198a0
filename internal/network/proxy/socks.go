package proxy

import (
	"bufio"
	"encoding/binary"
	"errors"
	"io"
	"net/netip"
	"slices"
	"time"

	"github.com/cordon/cordon/internal/network/policy"
)

// From RFC 1928.
const (
	socksVersion = 5

	socksNoAuthentication = 0
	socksNoMethod         = 0xff

	socksConnect = 1

	socksIPv4 = 1
	socksName = 3
	socksIPv6 = 4

	socksSucceeded   = 0
	socksNotAllowed  = 2
	socksUnreachable = 4
	socksUnsupported = 7
)

var errSOCKS = errors.New("not a SOCKS5 CONNECT request")

func (s *Server) serveSOCKS(accepted *connection) {
	client := accepted.client
	_, _ = client.in.Discard(1) // the version
	if methods, err := readCounted(client.in); err != nil || !slices.Contains(methods, socksNoAuthentication) {
		accepted.answer([]byte{socksVersion, socksNoMethod})
		return
	}
	if _, err := client.conn.Write([]byte{socksVersion, socksNoAuthentication}); err != nil {
		return
	}
	to, err := readSOCKSRequest(client.in)
	if err != nil {
		accepted.answer(socksReply(socksUnsupported))
		return
	}
	_ = client.conn.SetReadDeadline(time.Time{})

	via, err := s.connect(accepted, to, nil, to.port == httpPort)
	if _, refused := errors.AsType[*refusal](err); refused {
		accepted.answer(socksReply(socksNotAllowed))
	} else if err != nil {
		accepted.answer(socksReply(socksUnreachable))
	} else if _, err := client.conn.Write(socksReply(socksSucceeded)); err == nil {
		s.relayOpaque(accepted, to, via)
	}
}

func readSOCKSRequest(in *bufio.Reader) (to target, err error) {
	var header struct{ Version, Command, _, AddressType byte }
	if err := binary.Read(in, binary.BigEndian, &header); err != nil {
		return to, err
	}
	if header.Version != socksVersion || header.Command != socksConnect {
		return to, errSOCKS
	}
	var raw []byte
	switch header.AddressType {
	case socksIPv4:
		raw, err = readBytes(in, 4)
	case socksIPv6:
		raw, err = readBytes(in, 16)
	case socksName:
		raw, err = readCounted(in)
	default:
		err = errSOCKS
	}
	if err == nil {
		err = binary.Read(in, binary.BigEndian, &to.port)
	}
	if err != nil {
		return to, err
	}
	if header.AddressType == socksName {
		to.host, err = policy.ParseHost(string(raw))
		return to, err
	}
	addr, _ := netip.AddrFromSlice(raw)
	to.host = policy.AddrHost(addr)
	return to, nil
}

func readCounted(in *bufio.Reader) ([]byte, error) {
	size, err := in.ReadByte()
	if err != nil {
		return nil, err
	}
	return readBytes(in, size)
}

func readBytes(in io.Reader, size byte) ([]byte, error) {
	data := make([]byte, size)
	_, err := io.ReadFull(in, data)
	return data, err
}

// socksReply gives 0.0.0.0:0 for the host's end of the connection.
func socksReply(code byte) []byte {
	return []byte{socksVersion, code, 0, socksIPv4, 0, 0, 0, 0, 0, 0}
}
