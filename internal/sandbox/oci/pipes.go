package oci

import (
	"errors"
	"io"
	"os"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// pipes stand between the caller's streams and a runtime with its own kernel.
// Given the streams themselves, gVisor writes a file from its start whatever it
// holds, and leaves the caller's pipes non-blocking.
type pipes struct {
	runtimeEnds []*os.File
	outputs     []output
	copying     sync.WaitGroup
}

type output struct{ from, to *os.File }

// open returns the three streams for the runtime.
func (p *pipes) open() (streams []uintptr, err error) {
	var previous unix.Stat_t
	for fd := range 3 {
		var st unix.Stat_t
		if err := unix.Fstat(fd, &st); err != nil {
			return nil, err
		}
		// One pipe for both keeps the order of what goes to one place.
		if fd == 2 && st.Dev == previous.Dev && st.Ino == previous.Ino {
			return append(streams, streams[1]), nil
		}
		previous = st
		callers, err := unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 3)
		reader, writer, pipeErr := os.Pipe()
		if err := errors.Join(err, pipeErr); err != nil {
			return nil, err
		}
		stream, runtimeEnd := os.NewFile(uintptr(callers), "a stream"), writer
		if fd == 0 {
			runtimeEnd = reader
			go copyAndClose(stream, writer)
		} else {
			p.outputs = append(p.outputs, output{reader, stream})
			p.copying.Go(func() { copyAndClose(reader, stream) })
		}
		p.runtimeEnds, streams = append(p.runtimeEnds, runtimeEnd), append(streams, runtimeEnd.Fd())
	}
	return streams, nil
}

func (p *pipes) closeRuntimeEnds() {
	for _, end := range p.runtimeEnds {
		_ = end.Close() // the runtime has its copy
	}
}

// copyAndClose passes on the end of either side by closing both. At a deadline it leaves them open.
func copyAndClose(from, to *os.File) {
	// The wrappers hide the files' own ways to copy, which go by offsets or lose data at a deadline.
	if _, err := io.Copy(struct{ io.Writer }{to}, struct{ io.Reader }{from}); !errors.Is(err, os.ErrDeadlineExceeded) {
		_, _ = from.Close(), to.Close()
	}
}

// finish returns when all that has been written so far is out. If the container
// goes on, so does the copying, in processes that outlast the shim.
func (p *pipes) finish(stillRunning bool) {
	for _, o := range p.outputs {
		_ = o.from.SetReadDeadline(time.Now()) // it may have ended already
	}
	p.copying.Wait()
	for _, o := range p.outputs {
		waiting, err := unix.IoctlGetInt(int(o.from.Fd()), unix.TIOCINQ)
		if err != nil || o.from.SetReadDeadline(time.Time{}) != nil {
			continue
		}
		if _, err := io.CopyN(struct{ io.Writer }{o.to}, o.from, int64(waiting)); err == nil && stillRunning {
			// Without it the processes that are left lose their output, as if the reader had gone.
			_, _ = syscall.ForkExec(cordonFile, []string{CopyName}, &syscall.ProcAttr{Files: []uintptr{o.from.Fd(), o.to.Fd()}})
		}
	}
}

// CopyStream is the main function of a process that copies one output after the shim has ended.
func CopyStream() error {
	copyAndClose(os.Stdin, os.Stdout)
	return nil
}
