package session

import (
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/internal/fsat"
	"github.com/cordon/cordon/internal/store/state"
	"github.com/cordon/cordon/internal/wire"
)

// A session is two files in the state folder. The supervisor listens on
// sessions/NAME.sock and holds the lock on sessions/NAME.lock, which records how
// it was started. A record with no lock tells of a crash, unless it says otherwise.
const (
	folder       = "sessions"
	socketSuffix = ".sock"
	lockSuffix   = ".lock"

	// maxName keeps a socket's address within its 108 bytes.
	maxName   = 64
	maxRecord = 1 << 20
	backlog   = 1024
)

// checkName refuses what is not a plain name.
func checkName(name string) error {
	const first = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"
	if name == "" || len(name) > maxName || !strings.Contains(first, name[:1]) || strings.Trim(name, first+"._-") != "" {
		return fault.New(fmt.Sprintf("%.80q is not a session's name", name),
			fmt.Sprintf("use up to %d letters, digits, dots, dashes and underscores, starting with a letter or digit", maxName))
	}
	return nil
}

// endpoint is where one session is, or would be.
type endpoint struct {
	dir  fsat.Dir
	name string
}

// openEndpoint opens the folder of the sessions. close must follow.
func openEndpoint(store state.Dir, name string) (endpoint, error) {
	if err := checkName(name); err != nil {
		return endpoint{}, err
	}
	dir, err := store.Make(folder)
	if err != nil {
		return endpoint{}, fmt.Errorf("use %s/%s: %w", store.Path, folder, err)
	}
	return endpoint{dir, name}, nil
}

func (p endpoint) close() { p.dir.Close() }

// names lists the sessions that run or have crashed.
func names(store state.Dir) (names []string) {
	entries, _ := store.ListPath(folder, fsat.NoLimit) // absent before the first
	for _, entry := range entries {
		if name, ok := strings.CutSuffix(entry.Name, lockSuffix); ok && checkName(name) == nil {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

// address goes through the folder's descriptor, since its path may be too long.
func (p endpoint) address() *unix.SockaddrUnix {
	return &unix.SockaddrUnix{Name: p.dir.ProcPath() + "/" + p.name + socketSuffix}
}

// errAbsent means that no supervisor answers.
var errAbsent = errors.New("no such session")

// dial connects to the supervisor, sends hello, and fills answer. If that takes longer than timeout, it fails with EAGAIN.
func (p endpoint) dial(hello, answer wire.Message, timeout time.Duration) (wire.Conn, error) {
	// Where Landlock cannot stop a connect, it still stops this open.
	proof, err := p.dir.Open(p.name+lockSuffix, unix.O_RDWR|unix.O_NONBLOCK, 0)
	if fsat.Absent(err) {
		return -1, errAbsent
	} else if err != nil {
		return -1, err
	}
	defer fsat.Dir(proof).Close()
	fd, err := unix.Socket(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return -1, err
	}
	conn := wire.Conn(fd)
	for err = unix.EINTR; errors.Is(err, unix.EINTR); {
		err = unix.Connect(fd, p.address())
	}
	if err == nil {
		err = conn.Send(hello, proof)
	}
	if err == nil {
		err = errors.Join(conn.SetTimeout(timeout), receive(conn, answer), conn.SetTimeout(0))
	}
	if err == nil {
		return conn, nil
	}
	conn.Close()
	// A supervisor that is stopping drops those who wait.
	if fsat.Absent(err) || errors.Is(err, unix.ECONNREFUSED) || errors.Is(err, unix.EPIPE) || errors.Is(err, io.EOF) {
		err = errAbsent
	}
	return -1, err
}

func receive(conn wire.Conn, m wire.Message) error {
	_, err := conn.Receive(m)
	return err
}

// serverLock is the right to be a session's supervisor.
type serverLock struct {
	endpoint
	fd, listener int
}

// tryLock takes the lock, and returns what a supervisor that crashed had recorded.
// The lock is nil if another has it, who may be starting or stopping.
func (p endpoint) tryLock() (lock *serverLock, record []byte, err error) {
	fd, err := p.dir.Open(p.name+lockSuffix, unix.O_RDWR|unix.O_CREAT|unix.O_NONBLOCK, 0o600)
	if err != nil {
		return nil, nil, err
	}
	err = state.Lock(fsat.Dir(fd), unix.LOCK_EX|unix.LOCK_NB)
	if info, _ := fsat.Dir(fd).Stat(""); err != nil || info.Links == 0 { // one that stopped has just removed it
		fsat.Dir(fd).Close()
		if errors.Is(err, unix.EWOULDBLOCK) {
			err = nil
		}
		return nil, nil, err
	}
	record, _ = p.dir.ReadFile(p.name+lockSuffix, maxRecord) // what cannot be read is no record
	return &serverLock{p, fd, -1}, record, nil
}

// writeRecord says how the session was started.
func (s *serverLock) writeRecord(record []byte) error {
	_, err := unix.Pwrite(s.fd, record, 0)
	return errors.Join(err, unix.Ftruncate(s.fd, int64(len(record))))
}

// listen replaces whatever has the socket's name.
func (s *serverLock) listen() (err error) {
	if err := s.dir.RemoveAll(s.name + socketSuffix); err != nil {
		return err
	}
	if s.listener, err = unix.Socket(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0); err != nil {
		return err
	}
	// The file takes the socket's mode.
	return errors.Join(unix.Fchmod(s.listener, 0o600), unix.Bind(s.listener, s.address()), unix.Listen(s.listener, backlog))
}

// accept waits for a caller. It fails for good after stopListening.
func (s *serverLock) accept() (wire.Conn, error) {
	fd, _, err := unix.Accept4(s.listener, unix.SOCK_CLOEXEC)
	return wire.Conn(fd), err
}

// authenticate reads a caller's hello, and reports whether it is this user, outside any sandbox.
func (s *serverLock) authenticate(conn wire.Conn, hello wire.Message) bool {
	peer, err := unix.GetsockoptUcred(int(conn), unix.SOL_SOCKET, unix.SO_PEERCRED)
	if err != nil || int(peer.Uid) != os.Geteuid() {
		return false
	}
	fds, err := conn.Receive(hello)
	for _, fd := range fds {
		defer fsat.Dir(fd).Close()
	}
	if err != nil || len(fds) != 1 {
		return false
	}
	flags, err := unix.FcntlInt(uintptr(fds[0]), unix.F_GETFL, 0)
	shown, _ := fsat.Dir(fds[0]).Stat("")
	own, _ := fsat.Dir(s.fd).Stat("")
	return err == nil && flags&(unix.O_ACCMODE|unix.O_PATH) == unix.O_RDWR && shown.Exists() && shown.Identity == own.Identity
}

// removeFile leaves alone the files of a successor, who can be there if somebody has removed this one's.
func (s *serverLock) removeFile(suffix string) {
	if own, _ := fsat.Dir(s.fd).Stat(""); own.Links > 0 {
		_ = s.dir.RemoveAll(s.name + suffix) // what stays reads as a crash
	}
}

// stopListening turns away all callers from now on. They wait until the lock is free.
func (s *serverLock) stopListening() {
	s.removeFile(socketSuffix)
	_ = unix.Shutdown(s.listener, unix.SHUT_RDWR)
}

// removeAndUnlock removes the session's files, and releases the lock.
func (s *serverLock) removeAndUnlock() {
	s.stopListening()
	s.removeFile(lockSuffix)
	s.unlock()
}

// unlock closes the descriptors, which a supervisor may have inherited.
func (s *serverLock) unlock() {
	fsat.Dir(s.listener).Close()
	fsat.Dir(s.fd).Close()
}
