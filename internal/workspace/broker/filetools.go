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
func (s *Server) Create(path string) (int, error) {
	if err := s.open(); err != nil {
		return -1, err
	}
	p, err := dropPrivilege()
	if err != nil {
		return -1, err
	}
	defer p.restore()
	c := &call{Server: s, privilege: p, caller: fileTool{s.umask}}
	file := request{kind: open, flags: unix.O_WRONLY | unix.O_CREAT | unix.O_NONBLOCK, mode: 0o666}
	if err := c.performWithParents(file, path); err != nil {
		return -1, err
	}
	if info, _ := fsat.Dir(c.result.fd).Stat(""); !info.IsRegular() {
		fsat.Dir(c.result.fd).Close()
		return -1, fsat.ErrNotRegular
	}
	return c.result.fd, nil
}

func (c *call) performWithParents(r request, path string) error {
	r.at.unsafePath, r.resolve = path, unix.RESOLVE_NO_SYMLINKS
	c.request = r
	err := c.perform()
	if errors.Is(err, unix.ENOENT) && path != "/" {
		err = c.performWithParents(request{kind: mkdir, mode: 0o777}, gopath.Dir(path))
		if err == nil || errors.Is(err, unix.EEXIST) {
			c.request = r
			err = c.perform()
		}
	}
	if errors.Is(err, errKernel) || errors.Is(err, errElsewhere) {
		return unix.EACCES
	}
	return err
}
