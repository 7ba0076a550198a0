package changes

import (
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/internal/fsat"
)

// A rename puts another inode under the name, and a program that has the old one open goes on writing
// to a file that nobody will read. So a file is changed in place where the command did so, and where
// a program on the host has it open for writing.

// chooseInPlace decides how each regular file of the host's is changed. It marks as held those that would
// lose their name while open for writing. preferred says whether a step is best made in place, if nobody holds it.
func chooseInPlace(found []staged, preferred func(staged) bool) error {
	host := hostCursor()
	defer host.close()
	for i := range found {
		c := &found[i]
		if !c.before.isRegular() || !c.replaces() {
			continue
		}
		dir, name, err := host.at(c.step)
		if err != nil {
			return fmt.Errorf("%s: %w", c.full(), err)
		}
		held := isOpenForWriting(dir, name)
		c.inPlace = c.allowsInPlace(held) &&
			(held || preferred(*c) && (c.before.sameContents(c.after) || isWritable(dir, name)))
		c.held = held && !c.inPlace
	}
	return nil
}

func (s step) allowsInPlace(held bool) bool {
	switch {
	case !s.after.isRegular() || s.before.uid != os.Geteuid() && os.Geteuid() != 0:
		return false
	case held && s.before.same(s.after): // only its time changes
		return true
	}
	// Another hard link may lie outside the roots, in a store that other projects share.
	// And root's writes leave a setuid bit on, so the command's bytes would run with it.
	// Capabilities a write does take off, and only the file itself in the history can bring them back.
	privileged := s.before.isSetID() || s.before.hasCapabilities
	return s.before.links == 1 && (!privileged || s.before.sameContents(s.after))
}

// isWritable is false also for a program that is running (ETXTBSY).
func isWritable(dir fsat.Dir, name string) bool {
	fd, err := dir.Open(name, unix.O_RDWR|unix.O_NONBLOCK|unix.O_NOCTTY, 0)
	if err == nil {
		fsat.Dir(fd).Close()
	}
	return err == nil
}

// isOpenForWriting is false where there are no leases.
func isOpenForWriting(dir fsat.Dir, name string) bool {
	return errors.Is(read(dir, name, takeReadLease), unix.EAGAIN)
}

// errNoLeases is a file system that refuses a lease on every file that the server has not delegated.
var errNoLeases = errors.New("the file system has no leases")

// takeReadLease fails with EAGAIN while any process, in any namespace, has the file open or mapped for writing.
// Closing f ends the lease.
func takeReadLease(f *os.File) error {
	var fs unix.Statfs_t
	if err := unix.Fstatfs(int(f.Fd()), &fs); err != nil {
		return err
	}
	switch uint32(fs.Type) {
	case unix.NFS_SUPER_MAGIC, unix.CIFS_SUPER_MAGIC, unix.SMB2_SUPER_MAGIC:
		return errNoLeases
	}
	// A writer that comes before the close would otherwise raise SIGIO. Go's runtime expects stray SIGURGs.
	_, _ = unix.FcntlInt(f.Fd(), unix.F_SETSIG, int(unix.SIGURG))
	_, err := unix.FcntlInt(f.Fd(), unix.F_SETLEASE, unix.F_RDLCK)
	return err
}

// refuseHeld stops verb, such as "apply", before it removes or replaces a file that is open for writing.
func refuseHeld(found []staged, verb string) error {
	var paths []string
	for _, c := range found {
		if c.held {
			paths = append(paths, c.full())
		}
	}
	if len(paths) == 0 {
		return nil
	}
	cause := "nothing was changed: a program has these open for writing, and would lose what it writes next: " + listPaths(paths)
	fix := fmt.Sprintf("end that program (fuser -v %s names it), then cordon %s; or cordon %[2]s --force", fault.ShellWord(paths[0]), verb)
	return fault.WithKind(fault.New(cause, fix), fault.Conflict)
}
