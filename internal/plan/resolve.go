package plan

import (
	"cmp"
	"errors"
	"path"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/fsat"
)

// file is what lstat and readlink say of one path.
type file struct {
	fsat.Info
	target string
	// blocked is set if the directory that holds it may not be searched.
	blocked bool
	// names is set for a folder that has been listed, to spare the lookups of what it lacks.
	names fsat.Names
}

// hostFiles looks at each host path once, so that one plan has one picture of the host.
type hostFiles map[string]*file

var noFile = &file{}

// at describes a path whose directory holds no link.
func (h hostFiles) at(p string) *file {
	f, ok := h[p]
	if ok {
		return f
	}
	f = noFile
	slash := strings.LastIndexByte(p, '/')
	if p == "/" || h.at(cmp.Or(p[:max(slash, 0)], "/")).mayHold(p[slash+1:]) {
		if info, err := local.Stat(p); err == nil {
			f = &file{Info: info}
		} else if errors.Is(err, unix.EACCES) {
			f = &file{blocked: true}
		}
	}
	if f.IsLink() {
		f.target, _ = local.Readlink(p) // a link that just went leads nowhere
	}
	h[p] = f
	return f
}

func (f *file) mayHold(name string) bool {
	return f.IsDir() && (name == "." || name == ".." || !f.names.Lacks(name))
}

// list prepares for the lookup of many names in a folder, most of which it will lack.
func (h hostFiles) list(spelled string) {
	if dir := h.resolve(spelled); dir.file.IsDir() && dir.file.names == nil {
		dir.file.names = local.Names(dir.path)
	}
}

// resolve is the function of that name on the host. It starts at the deepest folder that it has seen,
// to which the way holds no link.
func (h hostFiles) resolve(unsafePath string) resolved {
	for end := len(unsafePath); end > 0; {
		end = max(strings.LastIndexByte(unsafePath[:end], '/'), 0)
		if dir := unsafePath[:end]; h[dir] != nil && h[dir].IsDir() && path.Clean(dir) == dir {
			return resolved{path: dir, file: h[dir]}.walk(unsafePath[end:], h.at)
		}
	}
	return resolve(unsafePath, h.at)
}

// resolved is where a path leads.
type resolved struct {
	// path holds no link. It need not exist.
	path string
	file *file
	// links are the links that were followed.
	links []string
	// blockedAt is a directory on the way that may not be searched.
	blockedAt string
	// broken is set where the kernel would get nowhere, even to create a file:
	// a loop of links, or ".." out of what is not a directory.
	broken bool
}

// maxLinks is the kernel's bound on one walk.
const maxLinks = 40

// resolve walks an absolute path as the kernel would, seeing files through at.
func resolve(unsafePath string, at func(string) *file) resolved {
	return resolved{path: "/", file: at("/")}.walk(unsafePath, at)
}

// walk goes on from r.
func (r resolved) walk(rest string, at func(string) *file) resolved {
	for rest != "" {
		var name string
		name, rest, _ = strings.Cut(rest, "/")
		if name == "" || name == "." {
			continue
		}
		if name == ".." {
			r.broken = !r.file.IsDir()
			if r.broken {
				return r
			}
			r.path = path.Dir(r.path)
			r.file = at(r.path)
			continue
		}
		next := join(r.path, name)
		f := at(next)
		if f.blocked {
			r.blockedAt = r.path
		}
		if !f.IsLink() {
			r.path, r.file = next, f
			continue
		}
		r.links = append(r.links, next)
		if len(r.links) > maxLinks {
			return resolved{path: next, file: noFile, links: r.links, broken: true}
		}
		rest = f.target + "/" + rest
		if strings.HasPrefix(f.target, "/") {
			r.path, r.file = "/", at("/")
		}
	}
	return r
}

func join(dir, name string) string {
	if dir == "/" {
		return dir + name
	}
	return dir + "/" + name
}

// rebase moves p, which is within from, to the same place within to.
func rebase(p, from, to string) string { return path.Join(to, p[len(from):]) }

func isDevice(f *file) bool { return f.Type() == unix.S_IFCHR || f.Type() == unix.S_IFBLK }
