package broker

import (
	"errors"
	gopath "path"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/fsat"
)

// fileTool is the caller of a change that the supervisor asks for itself.
type fileTool struct{ umask uint32 }

func (t fileTool) Umask() uint32   { return t.umask }
func (fileTool) Command() []string { return []string{"cordon"} }

// Create opens a regular file for an agent's file tools to write, as the command could. It makes the file and its
// folders if need be. The path is the sandbox's, lies in a brokered area, and holds no link. The caller closes the file.
func (s *Server) Create(path string) (fd int, err error) {
	err = s.ownCall(func(c *call) error {
		err := c.performWithParents(request{kind: open, flags: unix.O_WRONLY | unix.O_CREAT | unix.O_NONBLOCK, mode: 0o666}, path)
		fd = c.result.fd
		return err
	})
	if err != nil {
		return -1, err
	}
	if info, _ := fsat.Dir(fd).Stat(""); !info.IsRegular() {
		fsat.Dir(fd).Close()
		return -1, fsat.ErrNotRegular
	}
	return fd, nil
}

// Mkdir makes a folder and its parents. Its path, and those of the three below, are as for Create.
func (s *Server) Mkdir(path string, mode uint32) error {
	return s.ownCall(func(c *call) error { return c.performWithParents(request{kind: mkdir, mode: mode}, path) })
}

// Symlink makes a link and its parents.
func (s *Server) Symlink(target, path string) error {
	return s.ownCall(func(c *call) error { return c.performWithParents(request{kind: symlink, target: target}, path) })
}

// Rename replaces what is at to.
func (s *Server) Rename(from, to string) error {
	return s.ownCall(func(c *call) error { return c.performAt(request{kind: rename, from: operand{unsafePath: from}}, to) })
}

// Remove removes anything but a folder.
func (s *Server) Remove(path string) error {
	return s.ownCall(func(c *call) error { return c.performAt(request{kind: unlink}, path) })
}

// ownCall gives act a call of the supervisor's own, which has no more privilege than a command.
func (s *Server) ownCall(act func(*call) error) error {
	if err := s.open(); err != nil {
		return err
	}
	p, err := dropPrivilege()
	if err != nil {
		return err
	}
	defer p.restore()
	err = act(&call{Server: s, privilege: p, caller: fileTool{s.umask}})
	if errors.Is(err, errKernel) || errors.Is(err, errElsewhere) {
		return unix.EACCES
	}
	return err
}

func (c *call) performAt(r request, path string) error {
	r.at.unsafePath, r.resolve = path, unix.RESOLVE_NO_SYMLINKS
	c.request = r
	return c.perform()
}

func (c *call) performWithParents(r request, path string) error {
	err := c.performAt(r, path)
	if errors.Is(err, unix.ENOENT) && path != "/" {
		err = c.performWithParents(request{kind: mkdir, mode: 0o777}, gopath.Dir(path))
		if err == nil || errors.Is(err, unix.EEXIST) {
			err = c.performAt(r, path)
		}
	}
	return err
}
