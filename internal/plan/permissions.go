package plan

import (
	"path"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/fsat"
)

// permitted applies the host file's own mode.
func (p *Plan) permitted(host resolved, write bool) bool {
	existing, want := host.path, uint32(unix.R_OK)
	if write {
		want = unix.W_OK
		for !p.files.at(existing).Exists() && existing != "/" {
			existing = path.Dir(existing)
		}
	}
	f := p.files.at(existing)
	switch {
	case host.blockedAt != "" || existing != host.path && !f.IsDir():
		return false
	case !f.Exists(), write && p.Writes.IsForeign(existing):
		return true
	case p.uid != 0:
		return local.Access(existing, want) == nil
	}
	// Root has no capability inside, so access(2) would promise too much.
	owner := 0
	for _, remap := range p.Remaps {
		if fsat.Within(existing, remap.Path) {
			owner = remap.UID
		}
	}
	if f.UID == owner {
		want <<= 6
	} else if f.GID == 0 {
		want <<= 3
	}
	return f.Perm()&want != 0
}

// permittedOnceGranted reports whether the host file's own mode would allow an act if the rules did.
func (p *Plan) permittedOnceGranted(act Act, host resolved) bool {
	if act == Read {
		return p.permitted(host, false)
	}
	// Root acts as the owner of what it is given to write.
	target := host.path
	if act.changesEntry(host.file) {
		target = path.Dir(target)
	}
	err := local.Access(target, unix.W_OK)
	return err == nil || err == unix.ENOENT
}
