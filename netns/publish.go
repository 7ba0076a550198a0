package netns

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"slices"
	"strconv"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// A socket belongs for life to the namespace it was made in, so the supervisor
// reaches a published port with sockets that init makes for it:
//
//	supervisor ── one byte: the address family ──▶ init
//	           ◀─ one byte: errno, and if that is 0, a new TCP socket ──

func (ns *Namespace) addPublisher(ports []uint16) error {
	if lowest := slices.Min(ports); lowest < firstUnprivilegedPort {
		if err := openPortsFrom(lowest); err != nil {
			return fmt.Errorf("cannot let the command listen on port %d: %w", lowest, err)
		}
	}
	theirs, ours, err := publisherPair()
	if err == nil {
		ns.Sockets.add(Publisher, theirs)
		ns.publisher = ours
	}
	return err
}

func publisherPair() (theirs int, ours *net.UnixConn, err error) {
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_SEQPACKET|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return -1, nil, fmt.Errorf("cannot create a socket pair for published ports: %w", err)
	}
	if ours, err = unixConn(pair[1]); err != nil {
		closeFD(pair[0])
		return -1, nil, err
	}
	return pair[0], ours, nil
}

// StartPublisher returns a Publisher socket, which it serves from now on. It is for a namespace that was
// set up with no published port, and needs no capability. The caller closes the socket.
func StartPublisher() (int, error) {
	theirs, ours, err := publisherPair()
	if err == nil {
		go (&Namespace{publisher: ours}).ServePublished()
	}
	return theirs, err
}

const firstUnprivilegedPort = 1024

// openPortsFrom lets a command with no capability listen on low ports. It uses
// a procfs of its own, as /proc may be moving, and ends up read-only.
func openPortsFrom(port uint16) error {
	config, err := unix.Fsopen("proc", unix.FSOPEN_CLOEXEC)
	if err != nil {
		return err
	}
	defer closeFD(config)
	if err := unix.FsconfigCreate(config); err != nil {
		return err
	}
	proc, err := unix.Fsmount(config, unix.FSMOUNT_CLOEXEC, unix.MOUNT_ATTR_NOSUID|unix.MOUNT_ATTR_NODEV|unix.MOUNT_ATTR_NOEXEC)
	if err != nil {
		return err
	}
	defer closeFD(proc)
	setting, err := unix.Openat(proc, "sys/net/ipv4/ip_unprivileged_port_start", unix.O_WRONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer closeFD(setting)
	_, err = unix.Write(setting, strconv.AppendUint(nil, uint64(port), 10))
	return err
}

// ServePublished makes sockets for the supervisor's Dialer until that is closed.
// init runs it on a goroutine once it has dropped its capabilities. It needs
// socket, recvmsg and sendmsg, and returns at once if nothing is published.
func (ns *Namespace) ServePublished() {
	if ns.publisher == nil {
		return
	}
	defer func() { _ = ns.publisher.Close() }()
	for family := make([]byte, 1); ; {
		if _, err := ns.publisher.Read(family); err != nil {
			return
		}
		fd, err := newSocket(int(family[0]), unix.SOCK_STREAM)
		if errno, failed := errors.AsType[unix.Errno](err); failed {
			_, err = ns.publisher.Write([]byte{byte(errno)})
		} else {
			_, _, err = ns.publisher.WriteMsgUnix([]byte{0}, unix.UnixRights(fd), nil)
			closeFD(fd)
		}
		if err != nil {
			return
		}
	}
}

// Dialer connects the supervisor to servers inside the sandbox.
type Dialer struct {
	turn sync.Mutex
	init *net.UnixConn
}

// NewDialer takes over the Publisher socket.
func NewDialer(fd int) (*Dialer, error) {
	conn, err := unixConn(fd)
	if err != nil {
		return nil, err
	}
	return &Dialer{init: conn}, nil
}

// Close ends ServePublished. Connections that were made live on.
func (d *Dialer) Close() error { return d.init.Close() }

// Dial connects to an address as the sandbox sees it.
func (d *Dialer) Dial(ctx context.Context, to netip.AddrPort) (*net.TCPConn, error) {
	family, addr := sockaddr(to)
	file, err := d.socket(family)
	if err != nil {
		return nil, fmt.Errorf("cannot get a socket in the sandbox: %w", err)
	}
	defer func() { _ = file.Close() }()
	defer context.AfterFunc(ctx, func() { _ = file.SetDeadline(time.Now()) })()
	raw, err := file.SyscallConn()
	if err != nil {
		return nil, err
	}
	// Calling connect again tells how the first call has fared.
	var outcome error
	err = raw.Write(func(fd uintptr) bool {
		outcome = unix.Connect(int(fd), addr)
		return outcome != unix.EINPROGRESS && outcome != unix.EALREADY
	})
	if err = cmp.Or(err, outcome); err != nil {
		return nil, fmt.Errorf("connect to %s in the sandbox: %w", to, err)
	}
	conn, err := net.FileConn(file)
	if err != nil {
		return nil, err
	}
	// With no server there, the kernel may pick the very port as the source,
	// and the socket then talks to itself.
	if conn.LocalAddr().String() == to.String() {
		return nil, errors.Join(unix.ECONNREFUSED, conn.Close())
	}
	return conn.(*net.TCPConn), nil
}

func (d *Dialer) socket(family int) (*os.File, error) {
	d.turn.Lock()
	defer d.turn.Unlock()
	if _, err := d.init.Write([]byte{byte(family)}); err != nil {
		return nil, err
	}
	errno, control := make([]byte, 1), make([]byte, unix.CmsgSpace(4))
	_, size, _, _, err := d.init.ReadMsgUnix(errno, control)
	if err != nil {
		return nil, err
	}
	if errno[0] != 0 {
		return nil, unix.Errno(errno[0])
	}
	if messages, _ := unix.ParseSocketControlMessage(control[:size]); len(messages) == 1 {
		if fds, _ := unix.ParseUnixRights(&messages[0]); len(fds) == 1 {
			return os.NewFile(uintptr(fds[0]), "sandbox socket"), nil
		}
	}
	return nil, errors.New("no socket arrived")
}

func unixConn(fd int) (*net.UnixConn, error) {
	file := os.NewFile(uintptr(fd), "publisher")
	defer func() { _ = file.Close() }()
	conn, err := net.FileConn(file)
	if err != nil {
		return nil, err
	}
	pair, ok := conn.(*net.UnixConn)
	if !ok {
		return nil, errors.Join(errors.New("the publisher is not a Unix socket"), conn.Close())
	}
	return pair, nil
}
