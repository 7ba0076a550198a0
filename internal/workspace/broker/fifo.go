package broker

import (
	"errors"
	"strconv"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/fsat"
	"github.com/cordon/cordon/internal/notify"
)

// maxWaiting bounds the opens that wait for a FIFO's reader, each of which takes a thread.
const maxWaiting = 256

// openSpecial opens a FIFO, or fails on a socket. Neither changes a file.
func (c *call) openSpecial(file fsat.Dir) error {
	if c.flags&unix.O_ACCMODE == unix.O_RDONLY {
		return errKernel
	}
	err := c.reopen(file, c.flags)
	if info, _ := file.Stat(""); !errors.Is(err, unix.ENXIO) || c.flags&unix.O_NONBLOCK != 0 || info.Type() != unix.S_IFIFO {
		return err
	}
	fd, err := unix.Openat(int(c.ownFDs), strconv.Itoa(int(file)), unix.O_PATH|unix.O_CLOEXEC, 0)
	c.result = openedFile{fd: fd, given: err == nil, fifo: true}
	return err
}

// waitForReader finishes the open of a FIFO in the background, so that the worker is free.
func (c *call) waitForReader() {
	fifo := c.result.fd
	if !c.beginWait(maxWaiting) {
		fsat.Dir(fifo).Close()
		c.thread.Fail(unix.ENFILE)
		return
	}
	own := &call{Server: c.Server, request: c.request, thread: c.thread.Detach()}
	go func() {
		defer own.endWait()
		defer own.thread.Close()
		fd, err := own.openBlocking(fifo)
		fsat.Dir(fifo).Close()
		if err != nil {
			own.thread.Fail(errnoOf(err))
			return
		}
		own.result = openedFile{fd: fd, given: true}
		own.give()
	}()
}

// openBlocking makes a real open that waits, since a reader can tell whether a writer does.
func (c *call) openBlocking(fifo int) (fd int, err error) {
	threads, done := make(chan int, 1), make(chan struct{})
	go func() {
		defer close(done)
		defer close(threads)
		var p *privilege
		if p, err = dropPrivilege(); err != nil {
			return
		}
		defer p.restore()
		threads <- unix.Gettid()
		fd, err = openRetrying(c.ownFDs, strconv.Itoa(fifo), c.flags&^reopenFlags, 0)
	}()
	tid := <-threads
	interruption := c.awaitInterruption(done)
	if interruption == nil {
		return fd, err
	}
	// The Go runtime's handler restarts the open, which then finds a folder under that number, and fails.
	_ = unix.Dup3(int(c.root), fifo, unix.O_CLOEXEC) // both are open
	_ = unix.Tgkill(unix.Getpid(), tid, unix.SIGURG) // the thread may be done, and the signal harms no other
	<-done
	if err != nil {
		return -1, interruption
	}
	if info, _ := fsat.Dir(fd).Stat(""); info.IsDir() { // which an open for reading takes
		fsat.Dir(fd).Close()
		return -1, interruption
	}
	return fd, nil
}

// awaitInterruption returns nil when done closes, or what the call is to fail with.
func (c *call) awaitInterruption(done <-chan struct{}) error {
	ticks := time.NewTicker(notify.SignalPoll)
	defer ticks.Stop()
	for {
		select {
		case <-done:
			return nil
		case <-c.stopping:
			return unix.ESRCH
		case <-ticks.C:
		}
		if err := c.thread.Interruption(); err != nil {
			return err
		}
	}
}
