package sockets

import (
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/notify"
)

// wait is the rest of a call that blocks.
type wait struct {
	// check returns the call's result, or errWaiting. It is called with the socket's lock.
	check func(*notify.Call) (int, error)
	// wake, if set, closes when check has a result. finish, if set, comes last.
	wake   <-chan struct{}
	finish func()
	// timedOut is the result once the time in the socket option timeout has passed.
	timeout  int
	timedOut error
}

// await frees the worker for other calls. It returns errWaiting, or an errno if it cannot wait.
func (c Call) await(s *socket, w wait) error {
	limit, _ := unix.GetsockoptTimeval(s.fd, unix.SOL_SOCKET, w.timeout) // it is a socket
	if w.finish == nil {
		w.finish = func() {}
	}
	if !c.Broker.InBackground(func(call *notify.Call, stopping <-chan struct{}) {
		defer w.finish()
		result, err := w.run(s, call, stopping, time.Duration(limit.Nano()))
		reply(call, result, err)
	}) {
		w.finish()
		return unix.ENOBUFS
	}
	return errWaiting
}

// retryWhileFull makes an attempt until a unix socket's queue has room, of which no event tells. It closes the target.
func (c Call) retryWhileFull(s *socket, t target, value int, mayWait bool, attempt func() error) error {
	check := func() error {
		if s.fd < 0 { // another thread has connected it
			return unix.EISCONN
		}
		err := attempt()
		if err == unix.EAGAIN && mayWait && s.blocks() {
			return errWaiting
		}
		return err
	}
	if err := check(); err != errWaiting {
		t.close()
		return err
	}
	unprivileged := func(*notify.Call) (int, error) { return value, c.Broker.Unprivileged(check) }
	return c.await(s, wait{check: unprivileged, finish: t.close, timeout: unix.SO_SNDTIMEO, timedOut: unix.EAGAIN})
}

func (w wait) run(s *socket, call *notify.Call, stopping <-chan struct{}, limit time.Duration) (int, error) {
	for began, pause := time.Now(), time.Millisecond; ; pause = min(2*pause, notify.SignalPoll) {
		select {
		case <-stopping:
			return 0, unix.ESRCH
		case <-w.wake:
		case <-time.After(pause):
		}
		if !call.Waiting() {
			return 0, unix.ESRCH
		}
		s.mu.Lock()
		result, err := w.check(call)
		s.mu.Unlock()
		if err != errWaiting {
			return result, err
		}
		interruption := call.Interruption()
		call.Close() // so that a waiting call holds no descriptor
		switch {
		case interruption == notify.ErrRestart && limit > 0:
			return 0, unix.EINTR
		case interruption != nil:
			return 0, interruption
		case limit > 0 && time.Since(began) >= limit:
			return 0, w.timedOut
		}
	}
}

// watcher is an epoll instance for the handshakes that are under way. It keeps no socket open.
type watcher struct {
	fd   int
	file *os.File
}

// watch has a socket settled when its handshake ends.
func (n *Network) watch(s *socket) (err error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	w := &n.handshakes
	if w.file == nil {
		if w.fd, err = unix.EpollCreate1(unix.EPOLL_CLOEXEC); err != nil {
			return err
		}
		_ = unix.SetNonblock(w.fd, true) // it is open; this makes os.NewFile poll it
		w.file = os.NewFile(uintptr(w.fd), "handshakes")
		go n.settleWatched(w.file)
	}
	event := unix.EpollEvent{Events: unix.EPOLLOUT | unix.EPOLLONESHOT, Fd: int32(s.inode), Pad: int32(s.inode >> 32)}
	if err = unix.EpollCtl(w.fd, unix.EPOLL_CTL_ADD, s.fd, &event); err == unix.EEXIST {
		err = unix.EpollCtl(w.fd, unix.EPOLL_CTL_MOD, s.fd, &event)
	}
	return err
}

// settleWatched ends when the file is closed.
func (n *Network) settleWatched(file *os.File) {
	raw, _ := file.SyscallConn() // which fails only for nil
	var events [32]unix.EpollEvent
	for count := 0; ; {
		if raw.Read(func(fd uintptr) bool {
			count, _ = unix.EpollWait(int(fd), events[:], 0)
			return count > 0
		}) != nil {
			return
		}
		for _, event := range events[:count] {
			n.settleByInode(uint64(uint32(event.Fd)) | uint64(event.Pad)<<32)
		}
	}
}

func (n *Network) settleByInode(inode uint64) {
	if s := n.lock(inode); s != nil {
		n.settle(s)
		s.mu.Unlock()
	}
}

func (w *watcher) close() {
	if w.file != nil {
		_ = w.file.Close()
	}
}
