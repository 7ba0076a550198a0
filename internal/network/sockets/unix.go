package sockets

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"maps"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/fsat"
)

// unixNames tells the sandbox's own unix sockets from the host's.
type unixNames struct {
	mu sync.Mutex
	// salt makes the sandbox's abstract names its own.
	salt string
	// files are those that the command has bound. Each is kept open, so that no other file gets its inode.
	files   map[fileID]fsat.Dir
	sweepAt int
}

type fileID struct{ device, inode uint64 }

func describe(file fsat.Dir) (id fileID, status unix.Stat_t) {
	_ = unix.Fstat(int(file), &status) // then it is no socket, and has no link
	return fileID{status.Dev, status.Ino}, status
}

// abstract returns the host's address for an abstract name of the sandbox's.
func (u *unixNames) abstract(name string) address {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.salt == "" {
		u.salt = rand.Text()
	}
	sum := sha256.Sum256([]byte(u.salt + name))
	return unixAddress("\x00cordon-" + hex.EncodeToString(sum[:16]))
}

// makeRoom reports whether one more file can be added.
func (u *unixNames) makeRoom() bool {
	u.mu.Lock()
	defer u.mu.Unlock()
	if len(u.files) >= min(u.sweepAt, maxHeld) {
		maps.DeleteFunc(u.files, func(_ fileID, file fsat.Dir) bool {
			_, status := describe(file)
			if status.Nlink == 0 {
				file.Close()
			}
			return status.Nlink == 0
		})
		u.sweepAt = nextSweep(len(u.files))
	}
	return len(u.files) < maxHeld
}

// add takes the descriptor over.
func (u *unixNames) add(file fsat.Dir) {
	id, status := describe(file)
	u.mu.Lock()
	defer u.mu.Unlock()
	if _, has := u.files[id]; has || status.Mode&unix.S_IFMT != unix.S_IFSOCK {
		file.Close()
		return
	}
	if u.files == nil {
		u.files = map[fileID]fsat.Dir{}
	}
	u.files[id] = file
}

func (u *unixNames) has(file fsat.Dir) bool {
	id, _ := describe(file)
	u.mu.Lock()
	defer u.mu.Unlock()
	_, has := u.files[id]
	return has
}

func (u *unixNames) close() {
	u.mu.Lock()
	defer u.mu.Unlock()
	for _, file := range u.files {
		file.Close()
	}
	clear(u.files)
}

// unixName returns a path, an abstract name with its leading NUL, or "" if the address has neither.
func (a address) unixName() (string, error) {
	name := a[2:]
	switch {
	case a.family() != unix.AF_UNIX || len(a) > unix.SizeofSockaddrUnix:
		return "", unix.EINVAL
	case len(name) > 0 && name[0] == 0:
		return string(name), nil
	}
	return unix.ByteSliceToString(name), nil
}

func isAbstract(name string) bool { return strings.HasPrefix(name, "\x00") }

// shownUnix returns the address as the kernel gives it back.
func shownUnix(name string) address {
	if isAbstract(name) {
		return unixAddress(name)
	}
	return unixAddress(name + "\x00")
}

func (n *Network) bindUnix(c Call, s *socket, a address) error {
	name, err := a.unixName()
	if err != nil || s.isBound {
		return unix.EINVAL
	}
	if name == "" { // the kernel would choose five characters
		name = "\x00" + rand.Text()[:5]
	}
	fd, err := n.named(s)
	switch {
	case err != nil:
	case isAbstract(name):
		err = n.bindReclaiming(func() error { return bind(fd, n.unixNames.abstract(name)) },
			func(other *socket) bool { return other.isBound })
	case !n.unixNames.makeRoom():
		err = unix.ENOSPC
	default:
		// The file gets the mode that the command has given its own socket, for which fd may stand in.
		if own, statErr := fsat.Dir(s.fd).Stat(""); statErr == nil && fd != s.fd {
			_ = unix.Fchmod(fd, own.Perm()) // it is our own
		}
		var file fsat.Dir
		if file, err = c.Broker.BindPath(fd, name); err == nil {
			n.unixNames.add(file)
		}
	}
	if err != nil {
		return err
	}
	s.isBound = true
	n.mu.Lock()
	defer n.mu.Unlock()
	n.bound.put(s.inode, shownUnix(name))
	if s.relay != nil {
		bound, _ := unix.Getsockname(fd) // it is bound
		s.relay.name = unixNameOf(bound)
		n.datagramNames[s.relay.name] = shownUnix(name)
	}
	return nil
}

// target is a unix socket that the command may reach. close must follow.
type target struct {
	// real is its address for this process, and shown for the command.
	real, shown address
	// file is -1 for an abstract name.
	file fsat.Dir
}

func (t target) close() { t.file.Close() }

// findTarget refuses any socket but the command's own and those that it is granted.
func (n *Network) findTarget(c Call, a address) (target, error) {
	name, err := a.unixName()
	switch {
	case err != nil, name == "":
		return target{}, unix.EINVAL
	case isAbstract(name):
		return target{n.unixNames.abstract(name), shownUnix(name), -1}, nil
	}
	file, isGranted, err := c.Broker.FindSocket(name)
	if err != nil {
		return target{}, err
	}
	t := target{unixAddress(file.ProcPath()), shownUnix(name), file}
	if !isGranted && !n.unixNames.has(file) {
		defer t.close()
		return target{}, t.refusal()
	}
	return t, nil
}

// refusal tells a socket that nobody serves from one that is closed to the command: a server removes the one that its
// last run has left only after ECONNREFUSED. The probe is a datagram socket, whose connect no server can notice.
func (t target) refusal() error {
	probe, err := newUnixSocket(unix.SOCK_DGRAM)
	if err != nil {
		return err
	}
	defer func() { _ = unix.Close(probe) }()
	if connect(probe, t.real) == unix.ECONNREFUSED {
		return unix.ECONNREFUSED
	}
	return unix.EACCES
}

func (n *Network) connectUnix(c Call, s *socket, a address) error {
	t, err := n.findTarget(c, a)
	if err != nil {
		return err
	}
	if s.isUnixDatagram() {
		defer t.close()
		return n.connectDatagram(s, t)
	}
	return c.retryWhileFull(s, t, 0, true, func() error {
		err := s.connect(t.real)
		if err == nil {
			n.connected(s, &peer{shown: t.shown})
		}
		return err
	})
}
