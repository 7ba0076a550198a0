package wire

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// maxMessage is well above the 6 MiB that the kernel allows a command line.
	maxMessage = 32 << 20
	// maxFDs is the kernel's SCM_MAX_FD.
	maxFDs = 253
)

// Conn is one end of a blocking unix stream socket.
type Conn int

// Pair returns two connected ends, both closed on exec.
func Pair() (Conn, Conn, error) {
	fds, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	return Conn(fds[0]), Conn(fds[1]), err
}

// Close closes this end.
func (c Conn) Close() { _ = unix.Close(int(c)) }

// SetTimeout makes a Receive that waits longer fail with EAGAIN. Zero is for ever.
func (c Conn) SetTimeout(limit time.Duration) error {
	timeout := unix.NsecToTimeval(limit.Nanoseconds())
	return unix.SetsockoptTimeval(int(c), unix.SOL_SOCKET, unix.SO_RCVTIMEO, &timeout)
}

// Send writes m, with copies of fds.
func (c Conn) Send(m Message, fds ...int) error {
	room := 512
	if large, ok := m.(interface{ Room() int }); ok { // a buffer that grows touches its pages twice
		room = large.Room()
	}
	data, err := appendMessage(make([]byte, 4, room), m)
	if err != nil {
		return err
	}
	if len(data)-4 > maxMessage {
		return fmt.Errorf("a message of %d bytes is over the limit of %d", len(data)-4, maxMessage)
	}
	binary.LittleEndian.PutUint32(data, uint32(len(data)-4))
	var rights []byte
	if len(fds) > 0 {
		rights = unix.UnixRights(fds...)
	}
	for len(data) > 0 {
		n, err := unix.SendmsgN(int(c), data, rights, nil, unix.MSG_NOSIGNAL)
		if errors.Is(err, unix.EINTR) {
			continue
		}
		if err != nil {
			return err
		}
		data, rights = data[n:], nil
	}
	return nil
}

// Receive fills m and returns the descriptors that came with it. It returns
// io.EOF once the other end is gone.
func (c Conn) Receive(m Message) ([]int, error) {
	var header [4]byte
	fds, err := c.fill(header[:], make([]byte, unix.CmsgSpace(4*maxFDs)))
	if err != nil {
		return nil, err
	}
	size := binary.LittleEndian.Uint32(header[:])
	if size > maxMessage {
		return nil, errMalformed
	}
	body := make([]byte, size)
	if _, err := c.fill(body, nil); err != nil {
		return nil, err
	}
	return fds, Decode(body, m)
}

func (c Conn) fill(buf, control []byte) (fds []int, err error) {
	for len(buf) > 0 {
		n, controlLen, _, _, err := unix.Recvmsg(int(c), buf, control, unix.MSG_CMSG_CLOEXEC|unix.MSG_WAITALL)
		switch {
		case errors.Is(err, unix.EINTR):
			continue
		case errors.Is(err, unix.ECONNRESET), err == nil && n == 0:
			return nil, io.EOF
		case err != nil:
			return nil, err
		}
		if controlLen > 0 {
			messages, err := unix.ParseSocketControlMessage(control[:controlLen])
			if err != nil {
				return nil, err
			}
			if fds, err = unix.ParseUnixRights(&messages[0]); err != nil {
				return nil, err
			}
		}
		buf = buf[n:]
	}
	return fds, nil
}
