package plan

import (
	"path"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/fsat"
)

// sight is how a decision sees the sandbox's files: as the plan predicts them, or as a running sandbox has them.
type sight interface {
	// look describes a path whose folder holds no link.
	look(path string) *file
	// madeSocket reports whether the command itself bound a socket.
	madeSocket(*file) bool
}

// predicted is the sight of a sandbox in which nothing has run yet.
type predicted struct{ *Plan }

func (predicted) madeSocket(*file) bool { return false }

var someFolder = &file{Info: fsat.Info{Mode: unix.S_IFDIR}}

func (p predicted) look(path string) *file {
	if !p.hasMounts {
		return p.files.at(path)
	}
	v, n := p.tree.at(path)
	switch {
	case fsat.Within(path, "/proc") && path != "/proc" || n != nil && n.fixed != nil && n.fixed[0].Data != "":
		return noFile // links to the command's own processes
	case v.access().fromHost() && p.files.at(v.host).Exists():
		return p.files.at(v.host)
	case n != nil && n.link != "" && !p.inLiveFolder(path):
		return &file{Info: fsat.Info{Mode: unix.S_IFLNK}, target: n.link}
	case n != nil && n.visible:
		return someFolder
	case v.isLasting():
		return p.lookInPrivate(path)
	}
	return noFile
}

// inLiveFolder reports whether a path's folder is the host's own, to which cordon adds nothing.
func (p *Plan) inLiveFolder(file string) bool {
	_, n := p.tree.at(path.Dir(file))
	return n != nil && n.file.Exists() && !n.rebuilt
}

// lookInPrivate describes what earlier runs have left at a path of a private folder.
func (p *Plan) lookInPrivate(inside string) *file {
	for top := path.Dir(inside); top != "/"; top = path.Dir(top) {
		if v, n := p.tree.at(top); n != nil && v.by.private != nil && n.decidesItself() {
			return p.files.at(p.files.resolve(v.by.private.Source).path + inside[len(top):])
		}
	}
	return noFile
}
