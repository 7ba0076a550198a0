package proxy

import (
	"cmp"
	"io"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"
)

const (
	bufferSize = 16 << 10
	// maxSplices bounds the pipes in use. Go gives each 1 MiB, and once a user's
	// pipes add up to 64 MiB, every new pipe of that user's gets only 8 KiB.
	maxSplices = 16
	spliceRun  = 8 << 20
)

type buffer [bufferSize]byte

var (
	buffers = sync.Pool{New: func() any { return new(buffer) }}
	splices atomic.Int32
)

// pump copies a direction unchanged. io.Copy would hold a pipe for as long as
// the connection lasts; this holds a buffer only while data moves, and one of a few pipes only in a fast stream.
func pump(to, from *peer) error {
	if ahead := from.in.Buffered(); ahead > 0 {
		if _, err := io.CopyN(to.conn, from.in, int64(ahead)); err != nil {
			return err
		}
	}
	raw, err := from.conn.SyscallConn()
	if err != nil {
		return err
	}
	var (
		data    *buffer
		size    int
		readErr error
	)
	read := func(fd uintptr) bool {
		data = buffers.Get().(*buffer)
		if size, readErr = unix.Read(int(fd), data[:]); size <= 0 {
			buffers.Put(data)
		}
		return readErr != unix.EAGAIN
	}
	for {
		err := raw.Read(read)
		if err = cmp.Or(err, readErr); err != nil || size == 0 {
			return err
		}
		_, err = to.conn.Write(data[:size])
		buffers.Put(data)
		if err == nil && size == bufferSize {
			err = spliceQueued(to, from)
		}
		if err != nil {
			return err
		}
	}
}

// spliceQueued splices for as long as a lot keeps arriving.
func spliceQueued(to, from *peer) error {
	defer splices.Add(-1)
	if splices.Add(1) > maxSplices {
		return nil
	}
	for {
		queued := 0
		withFD(from.conn, func(fd int) { queued, _ = unix.IoctlGetInt(fd, unix.SIOCINQ) })
		if queued < bufferSize {
			return nil
		}
		// A stream this fast goes on, and asking before each piece would cost as much as moving it.
		// Each piece is passed on as it comes, so only the pipe waits for the rest.
		if _, err := io.CopyN(to.conn, from.conn, int64(max(queued, spliceRun))); err == io.EOF {
			return nil // the caller's next read finds the end too
		} else if err != nil {
			return err
		}
	}
}
