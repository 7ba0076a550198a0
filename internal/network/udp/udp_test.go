package udp

import (
	"bytes"
	"encoding/binary"
	"errors"
	"net/netip"
	"strconv"
	"testing"

	"golang.org/x/sys/unix"
)

// memory is a caller whose addresses are offsets in it.
type memory []byte

// The places in a memory at which the tests put things.
const atName, atSize, atHeader, atPieces, atData, memorySize = 8, 40, 64, 192, 256, 512

func (m memory) Read(address uint64, buf []byte) ([]byte, error) {
	return buf[:copy(buf, m[min(address, uint64(len(m))):])], nil
}

func (m memory) Write(address uint64, data []byte) error {
	if copy(m[min(address, uint64(len(m))):], data) < len(data) {
		return unix.EFAULT
	}
	return nil
}

func (memory) Waiting() bool       { return true }
func (memory) Interruption() error { return nil }

func (m memory) put(address int, words ...uint64) {
	for i, word := range words {
		binary.NativeEndian.PutUint64(m[address+8*i:], word)
	}
}

// client is a stand-in with a copy of the command's end.
type client struct {
	*socket
	fd     int
	memory memory
}

func newNetwork(t testing.TB, answer func([]byte) []byte) *Network {
	t.Helper()
	n := New(answer)
	t.Cleanup(n.Close)
	return n
}

func shout(query []byte) []byte { return bytes.ToUpper(query) }

func newClient(t testing.TB, n *Network, is6 bool) *client {
	t.Helper()
	s, err := newSocket(n, is6, false)
	if err != nil {
		t.Fatal(err)
	}
	c := &client{socket: s, memory: make(memory, memorySize)}
	withFD(s.theirs, func(fd int) { c.fd, err = unix.Dup(fd) })
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(c.closeEnd)
	s.link = "/proc/self/fd/" + strconv.Itoa(c.fd)
	n.add(s)
	return c
}

func (c *client) closeEnd() {
	_ = unix.Close(c.fd) // it may be closed already
	c.fd = -1
}

// call takes the arguments that follow the descriptor.
func (c *client) call(number uint32, args ...uint64) (int, error) {
	call := request{Number: number, caller: c.memory}
	copy(call.Args[1:], args)
	return actFor(number)(c.socket, call)
}

func (c *client) putName(addr string) (size uint64) {
	return uint64(copy(c.memory[atName:], c.encode(netip.MustParseAddrPort(addr))))
}

func (c *client) set(number uint32, addr string) error {
	_, err := c.call(number, atName, c.putName(addr))
	return err
}

func (c *client) sendTo(text, addr string) error {
	_, err := c.call(unix.SYS_SENDTO, atData, uint64(copy(c.memory[atData:], text)), 0, atName, c.putName(addr))
	return err
}

// expect receives a datagram, and waits for it.
func (c *client) expect(t *testing.T, text, from string) {
	t.Helper()
	c.memory.put(atSize, unix.SizeofSockaddrInet6)
	size, err := c.call(unix.SYS_RECVFROM, atData, 64, 0, atName, atSize)
	source, _ := c.decode(c.memory[atName:])
	if got := string(c.memory[atData:][:size]); err != nil || got != text || source.String() != from {
		t.Fatalf("got %q from %v (%v), want %q from %s", got, source, err, text, from)
	}
}

func must(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func TestAReplyComesFromTheServerThatWasAsked(t *testing.T) {
	n := newNetwork(t, shout)
	for _, server := range []string{"127.0.0.11:53", "10.96.0.10:53", "[fd00::a]:53"} {
		for _, is6 := range []bool{server[0] == '[', true} {
			c := newClient(t, n, is6)
			must(t, c.sendTo("first", server))
			c.expect(t, "FIRST", server)
			must(t, c.set(unix.SYS_CONNECT, server))
			_, err := unix.Write(c.fd, []byte("second"))
			must(t, err)
			c.expect(t, "SECOND", server)
		}
	}
}

func TestOnlyQueriesLeave(t *testing.T) {
	on, off := newNetwork(t, shout), newNetwork(t, nil)
	for _, c := range []struct {
		network *Network
		to      string
		want    error
	}{
		{on, "192.0.2.1:53", nil},
		{on, "192.0.2.1:443", unix.EPERM},
		{on, "224.0.0.251:5353", unix.EPERM},
		{on, "255.255.255.255:67", unix.EPERM},
		{on, "127.0.0.1:9", nil},
		{off, "127.0.0.1:9", nil},
		{off, "127.0.0.53:53", unix.ENETUNREACH},
		{off, "192.0.2.1:443", unix.ENETUNREACH},
	} {
		err := newClient(t, c.network, false).sendTo("x", c.to)
		if tried := c.network.TriedToLeave(); err != c.want || tried != (c.want == unix.ENETUNREACH) {
			t.Errorf("%s: got %v and %t, want %v", c.to, err, tried, c.want)
		}
	}
	c := newClient(t, on, false)
	must(t, c.set(unix.SYS_CONNECT, "192.0.2.1:443"))
	if _, err := unix.Write(c.fd, []byte("x")); err == nil {
		t.Error("a write to a refused peer has succeeded")
	}
}

func TestStandInsReachEachOtherInOneSandbox(t *testing.T) {
	n := newNetwork(t, nil)
	server, local := newClient(t, n, true), newClient(t, n, false)
	must(t, server.set(unix.SYS_BIND, "[::]:9000"), local.set(unix.SYS_BIND, "127.0.0.1:9001"))
	must(t, newClient(t, newNetwork(t, nil), false).sendTo("stranger", "127.0.0.1:9000"))
	must(t, local.sendTo("", "127.0.0.1:9000"), local.sendTo("ping", "127.0.0.1:9000"))
	server.expect(t, "", "127.0.0.1:9001")
	server.expect(t, "ping", "127.0.0.1:9001")
	must(t, server.sendTo("pong", "127.0.0.1:9001"))
	local.expect(t, "pong", "127.0.0.1:9000")

	next := newClient(t, n, true)
	if err := next.set(unix.SYS_BIND, "[::]:9000"); err != unix.EADDRINUSE {
		t.Errorf("a second bind: %v", err)
	}
	server.closeEnd()
	must(t, next.set(unix.SYS_BIND, "[::]:9000"))
}

func TestARawReadDoesNotShiftTheSenders(t *testing.T) {
	c := newClient(t, newNetwork(t, nil), false)
	other := newClient(t, c.Network, false)
	must(t, c.set(unix.SYS_BIND, "127.0.0.1:9000"), other.set(unix.SYS_BIND, "127.0.0.1:9001"))
	must(t, c.sendTo("own", "127.0.0.1:9000"), other.sendTo("other", "127.0.0.1:9000"))
	_, err := unix.Read(c.fd, make([]byte, 8))
	must(t, err)
	c.expect(t, "other", "127.0.0.1:9001")
}

func TestMessagesAreGatheredScatteredAndCut(t *testing.T) {
	c := newClient(t, newNetwork(t, shout), false)
	copy(c.memory[atData:], "abc..def")
	c.memory.put(atHeader, atName, c.putName("192.0.2.1:53"), atPieces, 2)
	c.memory.put(atPieces, atData, 3, atData+5, 3)
	if sent, err := c.call(unix.SYS_SENDMMSG, atHeader, 1); sent != 1 || c.memory[atHeader+unix.SizeofMsghdr] != 6 {
		t.Fatal(sent, err)
	}
	if received, err := c.call(unix.SYS_RECVMMSG, atHeader, 0); received != 0 || err != nil {
		t.Fatal(received, err)
	}
	c.memory.put(atPieces, atData, 1, atData+5, 3)
	size, err := c.call(unix.SYS_RECVMSG, atHeader)
	flags := c.memory[atHeader+offsetControlSize+8]
	if got := string(c.memory[atData:][:8]); size != 4 || got != "Abc..BCD" || flags != unix.MSG_TRUNC {
		t.Fatal(size, err, got, flags)
	}
}

func TestClosedStandInsMakeRoom(t *testing.T) {
	n := newNetwork(t, nil)
	kept := newClient(t, n, false)
	for range 2 * maxSockets {
		if !n.hasRoom() {
			t.Fatal("no room")
		}
		newClient(t, n, false).closeEnd()
	}
	if n.sockets[kept.inode] == nil || len(n.sockets) > 16 {
		t.Errorf("%d are left, and the open one is %v", len(n.sockets), n.sockets[kept.inode])
	}
}

// FuzzCalls makes any call with any arguments and memory, on a stand-in that has a datagram waiting.
func FuzzCalls(f *testing.F) {
	seed := make(memory, memorySize)
	copy(seed[atName:], new(socket).encode(netip.MustParseAddrPort("192.0.2.1:53")))
	seed.put(atSize, unix.SizeofSockaddrInet4)
	seed.put(atHeader, atName, unix.SizeofSockaddrInet4, atPieces, 2)
	seed.put(atPieces, atData, 3, atData, 1<<63)
	for number := range uint32(512) {
		if actFor(number) != nil {
			f.Add(number, false, uint64(atHeader), uint64(2), uint64(0), uint64(atName), uint64(atSize), []byte(seed))
			f.Add(number, true, uint64(atName), uint64(16), uint64(0), uint64(atName), uint64(16), []byte(seed))
		}
	}
	f.Fuzz(func(t *testing.T, number uint32, is6 bool, a, b, c, d, e uint64, data []byte) {
		if actFor(number) == nil {
			return
		}
		s := newClient(t, newNetwork(t, shout), is6)
		must(t, s.set(unix.SYS_BIND, "127.0.0.1:9000"), s.sendTo("waiting", "127.0.0.1:9000"))
		s.memory = bytes.Clone(data)
		result, err := s.call(number, a, b, c, d, e)
		errno, _ := errors.AsType[unix.Errno](err)
		if err == nil && (result < 0 || result > maxDatagram) || err != nil && err != errKernel && errno == 0 {
			t.Fatal(result, err)
		}
		if err == errKernel && number != unix.SYS_GETSOCKOPT && number != unix.SYS_SETSOCKOPT {
			t.Fatal("a call with an address was left to the kernel")
		}
	})
}
