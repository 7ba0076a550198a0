package plan

import (
	"github.com/cordon/cordon/internal/landlock"
	"github.com/cordon/cordon/mounts"
)

// placeScratch gives the command a private, writable folder.
func (b *builder) placeScratch(n *node, in folder) error {
	switch {
	case n.view.granted == accessCache:
		b.emit(mounts.Op{Kind: mounts.Bind, Flags: mounts.Writable | in.create(), Source: n.view.by.source, Target: n.path})
	case in.writable && !in.live && !in.tracked:
		b.emit(mounts.Op{Kind: mounts.Dir, Target: n.path, Mode: 0o700})
	case n.path == "/tmp" || n.path == "/var/tmp" || n.path == "/dev/shm":
		b.emit(mounts.Op{Kind: mounts.Tmpfs, Flags: mounts.Writable | in.create(), Target: n.path, Mode: 0o1777})
	default:
		b.emit(mounts.Op{Kind: mounts.Tmpfs, Flags: mounts.Writable | in.create(), Target: n.path, Mode: 0o700})
	}
	b.allow(n, &in, landlock.Write)
	return b.children(n, folder{writable: true, rights: in.rights})
}
