package proxy

import (
	"cmp"
	"io"
	"math"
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
func pump(to, from *peer) error { return pumpUpTo(to, from, math.MaxInt64) }

// pumpUpTo is pump that stops after left bytes, if the input has not ended by then.
func pumpUpTo(to, from *peer, left int64) error {
	if ahead := min(int64(from.in.Buffered()), left); ahead > 0 {
		if _, err := io.CopyN(to.conn, from.in, ahead); err != nil {
			return err
		}
		left -= ahead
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
		size, readErr = unix.Read(int(fd), data[:min(left, bufferSize)])
		if size <= 0 {
			buffers.Put(data)
		}
		return readErr != unix.EAGAIN
	}
	for left > 0 {
		err := raw.Read(read)
		if err = cmp.Or(err, readErr); err != nil || size == 0 {
			return err
		}
		_, err = to.conn.Write(data[:size])
		buffers.Put(data)
		left -= int64(size)
		if err == nil && size == bufferSize {
			left, err = spliceQueued(to, from, left)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// spliceQueued splices for as long as a lot keeps arriving, and returns how much of limit is left.
func spliceQueued(to, from *peer, limit int64) (left int64, err error) {
	defer splices.Add(-1)
	if splices.Add(1) > maxSplices {
		return limit, nil
	}
	for left = limit; left >= bufferSize; {
		queued := 0
		withFD(from.conn, func(fd int) { queued, _ = unix.IoctlGetInt(fd, unix.SIOCINQ) })
		if queued < bufferSize {
			break
		}
		// A stream this fast goes on, and asking before each piece would cost as much as moving it.
		// Each piece is passed on as it comes, so only the pipe waits for the rest.
		moved, err := io.CopyN(to.conn, from.conn, min(left, int64(max(queued, spliceRun))))
		left -= moved
		if err == io.EOF {
			break // the caller's next read finds the end too
		} else if err != nil {
			return left, err
		}
	}
	return left, nil
}
