package broker

import (
	"strings"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/fsat"
	"github.com/cordon/cordon/internal/plan"
	"github.com/cordon/cordon/internal/workspace/writes"
)

// bind gives a unix socket a path. Init makes the call, since the socket keeps the path as it was spelled,
// and programs hand that on to their clients: it must be resolved from the sandbox's root.
func (c *call) bind() error {
	if c.Sockets != nil {
		return c.bindHeld()
	}
	if c.Observer != nil {
		c.Observer.NoteSocket()
	}
	socket, err := c.keep(c.thread.Descriptor(c.socket))
	if err != nil {
		return err
	}
	if domain, _ := unix.GetsockoptInt(int(socket), unix.SOL_SOCKET, unix.SO_DOMAIN); domain != unix.AF_UNIX {
		return errKernel
	}
	f, at, err := c.findFree(unix.EADDRINUSE)
	if err != nil {
		return err
	}
	first := len(c.opened)
	stable, err := c.leadsAgainTo(f, at.mount)
	if err != nil {
		return err
	}
	start, path := f.dir, c.at.unsafePath
	switch {
	case !stable:
		path = c.plainPath(f)
	case !strings.HasPrefix(path, "/"):
		start = fsat.Dir(c.opened[first]) // the caller's folder is the first that the walk opened
	}
	return c.change(&writes.Change{Op: writes.Special, Mode: 0o777}, &at, nil, func() error {
		return c.Bind(int(socket), int(start), path, c.caller.Umask())
	})
}

// leadsAgainTo resolves the path once more, now that the mount is held. It reports whether the path will lead init to the
// same place: each folder on its way must be on that mount or read-only, and none in /proc, whose self is init's own.
func (c *call) leadsAgainTo(f found, mount uint64) (stable bool, err error) {
	stable = true
	c.visit = func(dir fsat.Dir) {
		path, err := c.readPath(dir)
		info, _ := dir.Stat("")
		isFixed := info.MountID == mount || c.plan.DecideWrite(path).Area == plan.ReadOnly
		stable = stable && err == nil && isFixed && !fsat.Within(path, "/proc")
	}
	defer func() { c.visit = nil }()
	again, err := c.find(c.at, entry)
	if err != nil {
		return false, err
	}
	before, _ := f.dir.Stat("")
	if now, _ := again.dir.Stat(""); !sameFile(before, now) {
		return false, errMoved
	}
	return stable, nil
}

// plainPath returns a socket's path with no link in it, which clients can use too, or else only its name.
func (c *call) plainPath(f found) string {
	above, err := c.readPath(f.dir)
	if err != nil || len(above+"/"+f.spelled()) >= len(unix.RawSockaddrUnix{}.Path) {
		return f.spelled()
	}
	// A folder on the way may be closed to the caller.
	again, err := c.keep(c.root.Open("."+above, unix.O_PATH, 0))
	there, _ := again.Stat("")
	if here, _ := f.dir.Stat(""); err != nil || !sameFile(here, there) {
		return f.spelled()
	}
	return above + "/" + f.spelled()
}
