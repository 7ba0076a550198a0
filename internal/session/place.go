// Package session is where a session's supervisor and its callers find each
// other, and what the supervisor keeps of a job's output. It runs on the host.
// It trusts the state folder, and no process that has merely reached a socket.
package session

import (
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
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

	// MaxName keeps a socket's address within its 108 bytes.
	MaxName   = 64
	maxRecord = 1 << 20
	backlog   = 1024
)

// CheckName refuses what is not a plain name.
func CheckName(name string) error {
	const first = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"
	if name == "" || len(name) > MaxName || !strings.Contains(first, name[:1]) || strings.Trim(name, first+"._-") != "" {
		return fault.New(fmt.Sprintf("%.80q is not a session's name", name),
			fmt.Sprintf("use up to %d letters, digits, dots, dashes and underscores, starting with a letter or digit", MaxName))
	}
	return nil
}

// Place is where one session is, or would be.
type Place struct {
	dir  fsat.Dir
	name string
}

// Find returns the place of a session. Close must follow.
func Find(store state.Dir, name string) (Place, error) {
	if err := CheckName(name); err != nil {
		return Place{}, err
	}
	dir, err := store.Make(folder)
	if err != nil {
		return Place{}, fmt.Errorf("use %s/%s: %w", store.Path, folder, err)
	}
	return Place{dir, name}, nil
}

// Close lets go of the place.
func (p Place) Close() { p.dir.Close() }

// Names lists the sessions that run or have crashed.
func Names(store state.Dir) (names []string) {
	entries, _ := store.ListPath(folder, fsat.NoLimit) // absent before the first
	for _, entry := range entries {
		if name, ok := strings.CutSuffix(entry.Name, lockSuffix); ok && CheckName(name) == nil {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

// address goes through the folder's descriptor, since its path may be too long.
func (p Place) address() *unix.SockaddrUnix {
	return &unix.SockaddrUnix{Name: "/proc/self/fd/" + strconv.Itoa(int(p.dir)) + "/" + p.name + socketSuffix}
}

// ErrAbsent means that no supervisor answers.
var ErrAbsent = errors.New("no such session")

// Dial connects to the supervisor, sends greeting, and fills answer. If that takes longer than patience, it fails with EAGAIN.
func (p Place) Dial(greeting, answer wire.Message, patience time.Duration) (wire.Conn, error) {
	// Where Landlock cannot stop a connect, it still stops this open.
	proof, err := p.dir.Open(p.name+lockSuffix, unix.O_RDWR|unix.O_NONBLOCK, 0)
	if fsat.Absent(err) {
		return -1, ErrAbsent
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
		err = conn.Send(greeting, proof)
	}
	if err == nil {
		err = errors.Join(conn.SetTimeout(patience), receive(conn, answer), conn.SetTimeout(0))
	}
	if err == nil {
		return conn, nil
	}
	conn.Close()
	// A supervisor that is stopping drops those who wait.
	if fsat.Absent(err) || errors.Is(err, unix.ECONNREFUSED) || errors.Is(err, unix.EPIPE) || errors.Is(err, io.EOF) {
		err = ErrAbsent
	}
	return -1, err
}

func receive(conn wire.Conn, m wire.Message) error {
	_, err := conn.Receive(m)
	return err
}

// Seat is the right to be a session's supervisor.
type Seat struct {
	Place
	Lock, Listener int
}

// Claim takes the seat, and returns what a supervisor that crashed had recorded.
// The Seat is nil if another has it, who may be starting or stopping.
func (p Place) Claim() (seat *Seat, record []byte, err error) {
	lock, err := p.dir.Open(p.name+lockSuffix, unix.O_RDWR|unix.O_CREAT|unix.O_NONBLOCK, 0o600)
	if err != nil {
		return nil, nil, err
	}
	err = state.Lock(fsat.Dir(lock), unix.LOCK_EX|unix.LOCK_NB)
	if info, _ := fsat.Dir(lock).Stat(""); err != nil || info.Links == 0 { // one that stopped has just removed it
		fsat.Dir(lock).Close()
		if errors.Is(err, unix.EWOULDBLOCK) {
			err = nil
		}
		return nil, nil, err
	}
	record, _ = p.dir.ReadFile(p.name+lockSuffix, maxRecord) // what cannot be read is no record
	return &Seat{p, lock, -1}, record, nil
}

// Record says how the session was started.
func (s *Seat) Record(record []byte) error {
	_, err := unix.Pwrite(s.Lock, record, 0)
	return errors.Join(err, unix.Ftruncate(s.Lock, int64(len(record))))
}

// Listen replaces whatever has the socket's name.
func (s *Seat) Listen() (err error) {
	if err := s.dir.RemoveAll(s.name + socketSuffix); err != nil {
		return err
	}
	if s.Listener, err = unix.Socket(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0); err != nil {
		return err
	}
	// The file takes the socket's mode.
	return errors.Join(unix.Fchmod(s.Listener, 0o600), unix.Bind(s.Listener, s.address()), unix.Listen(s.Listener, backlog))
}

// Accept waits for a caller. It fails for good after Refuse.
func (s *Seat) Accept() (wire.Conn, error) {
	fd, _, err := unix.Accept4(s.Listener, unix.SOCK_CLOEXEC)
	return wire.Conn(fd), err
}

// Admit reads a caller's greeting, and reports whether it is this user, outside any sandbox.
func (s *Seat) Admit(conn wire.Conn, greeting wire.Message) bool {
	peer, err := unix.GetsockoptUcred(int(conn), unix.SOL_SOCKET, unix.SO_PEERCRED)
	if err != nil || int(peer.Uid) != os.Geteuid() {
		return false
	}
	fds, err := conn.Receive(greeting)
	for _, fd := range fds {
		defer fsat.Dir(fd).Close()
	}
	if err != nil || len(fds) != 1 {
		return false
	}
	flags, err := unix.FcntlInt(uintptr(fds[0]), unix.F_GETFL, 0)
	shown, _ := fsat.Dir(fds[0]).Stat("")
	own, _ := fsat.Dir(s.Lock).Stat("")
	return err == nil && flags&(unix.O_ACCMODE|unix.O_PATH) == unix.O_RDWR && shown.Exists() && shown.Identity == own.Identity
}

// remove leaves alone the files of a successor, who can be there if somebody has removed this one's.
func (s *Seat) remove(suffix string) {
	if own, _ := fsat.Dir(s.Lock).Stat(""); own.Links > 0 {
		_ = s.dir.RemoveAll(s.name + suffix) // what stays reads as a crash
	}
}

// Refuse turns away all callers from now on. They wait until the seat is free.
func (s *Seat) Refuse() {
	s.remove(socketSuffix)
	_ = unix.Shutdown(s.Listener, unix.SHUT_RDWR)
}

// Vacate removes the session's files, and gives the seat up.
func (s *Seat) Vacate() {
	s.Refuse()
	s.remove(lockSuffix)
	s.Leave()
}

// Leave closes the descriptors, which a supervisor may have inherited.
func (s *Seat) Leave() {
	fsat.Dir(s.Listener).Close()
	fsat.Dir(s.Lock).Close()
}
