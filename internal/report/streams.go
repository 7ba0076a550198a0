package report

import (
	"errors"
	"fmt"
	"io"
	"os"
	"time"
	"unicode/utf8"

	"golang.org/x/sys/unix"
)

// keptEach is how much is kept of the start of a stream, and again of its end.
const keptEach = 512 << 10

// Divert points a standard stream of this process, and so of the command, at
// the descriptor to. Until restore, *stream leads where the stream did before.
func Divert(stream **os.File, to int) (restore func(), err error) {
	original := *stream
	fd := int(original.Fd())
	saved, err := unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 10)
	if err != nil {
		return nil, fmt.Errorf("keep %s: %w", original.Name(), err)
	}
	kept := os.NewFile(uintptr(saved), original.Name())
	if err := unix.Dup3(to, fd, 0); err != nil {
		return nil, errors.Join(fmt.Errorf("divert %s: %w", original.Name(), err), kept.Close())
	}
	*stream = kept
	return func() {
		_ = unix.Dup3(saved, fd, 0) // both are open
		*stream = original
		_ = kept.Close()
	}, nil
}

// Capture keeps the start and the end of what the command writes to a stream.
type Capture struct {
	restore func()
	fd      int
	pipe    *os.File
	copied  chan struct{}
	kept    excerpt
}

// NewCapture diverts a standard stream. End must follow.
func NewCapture(stream **os.File) (*Capture, error) {
	var ends [2]int
	if err := unix.Pipe2(ends[:], unix.O_CLOEXEC); err != nil {
		return nil, fmt.Errorf("capture the output: %w", err)
	}
	defer func() { _ = unix.Close(ends[1]) }()
	// Only our end: programs do not expect EAGAIN from their output.
	_ = unix.SetNonblock(ends[0], true) // a pipe always takes this
	c := &Capture{fd: ends[0], pipe: os.NewFile(uintptr(ends[0]), "captured output"), copied: make(chan struct{})}
	var err error
	if c.restore, err = Divert(stream, ends[1]); err != nil {
		return nil, errors.Join(err, c.pipe.Close())
	}
	go func() {
		defer close(c.copied)
		_, _ = io.Copy(&c.kept, c.pipe) // it ends with the pipe, or at End's deadline
	}()
	return c, nil
}

// End gives the stream back. It takes what the pipe holds and does not wait for
// its end, since the command may have passed it to a process outside.
func (c *Capture) End() (text string, truncated bool) {
	c.restore()
	_ = c.pipe.SetReadDeadline(time.Now()) // a pipe always takes this
	<-c.copied
	if size, err := unix.IoctlGetInt(c.fd, unix.TIOCINQ); err == nil && size > 0 {
		rest := make([]byte, size)
		n, _ := unix.Read(c.fd, rest)
		_, _ = c.kept.Write(rest[:max(n, 0)])
	}
	_ = c.pipe.Close()
	return c.kept.text()
}

// excerpt holds the first keptEach bytes, and at least the last keptEach.
type excerpt struct {
	head, tail []byte
	total      int64
}

func (e *excerpt) Write(data []byte) (int, error) {
	room := min(len(data), keptEach-len(e.head))
	e.head, e.tail, e.total = append(e.head, data[:room]...), append(e.tail, data[room:]...), e.total+int64(len(data))
	if len(e.tail) > 2*keptEach {
		e.tail = append(e.tail[:0], e.tail[len(e.tail)-keptEach:]...)
	}
	return len(data), nil
}

func (e *excerpt) text() (text string, truncated bool) {
	if e.total <= 2*keptEach {
		return string(e.head) + string(e.tail), false
	}
	head, tail := e.head, e.tail[len(e.tail)-keptEach:]
	// Neither cut may split a character.
	for range utf8.UTFMax - 1 {
		if r, size := utf8.DecodeLastRune(head); r == utf8.RuneError && size == 1 {
			head = head[:len(head)-1]
		}
		if !utf8.RuneStart(tail[0]) {
			tail = tail[1:]
		}
	}
	return fmt.Sprintf("%s\n[cordon: %d bytes left out]\n%s", head, e.total-int64(len(head)+len(tail)), tail), true
}
