package plan

import (
	"slices"
	"strconv"

	"github.com/cordon/cordon/mounts"
)

const (
	// tempPool holds every temporary folder when their size is limited.
	tempPool = maskDir + "/temp"
	// An empty file takes no room, but the kernel's memory. There may be one
	// for each page of the size, and some for the folders that cordon makes.
	bytesPerInode, spareInodes = 4096, 1024
)

// placeScratch gives the command a private, writable folder.
func (b *builder) placeScratch(n *node, in folder) error {
	switch {
	case n.view.granted == accessCache:
		b.emit(mounts.Op{Kind: mounts.Bind, Flags: mounts.Writable | in.create(), Source: n.view.by.source, Target: n.path})
	case in.writable && !in.live && !in.tracked:
		b.emit(mounts.Op{Kind: mounts.Dir, Target: n.path, Mode: 0o700})
	case n.path == "/tmp" || n.path == "/var/tmp" || n.path == "/dev/shm":
		b.mountTemp(n, in, 0o1777)
	default:
		b.mountTemp(n, in, 0o700)
	}
	b.allowWrites(n, &in, 0)
	return b.children(n, folder{writable: true, rights: in.rights})
}

// mountTemp mounts an empty folder in memory. Under a limit all of them are
// parts of one file system, so that it bounds their sum.
func (b *builder) mountTemp(n *node, in folder, mode uint32) {
	size := b.profile.Limits.TmpSize
	if size == 0 {
		b.emit(mounts.Op{Kind: mounts.Tmpfs, Flags: mounts.Writable | in.create(), Target: n.path, Mode: mode})
		return
	}
	part := tempPool + b.maskDirItem()[len(maskDir):]
	if !slices.ContainsFunc(b.ops, func(op mounts.Op) bool { return op.Target == tempPool }) {
		b.emit(mounts.Op{
			Kind: mounts.Tmpfs, Flags: mounts.Writable | mounts.Create, Target: tempPool, Mode: 0o700, ID: uint64(size),
			Data: "nr_inodes=" + strconv.FormatInt(size/bytesPerInode+spareInodes, 10),
		})
	}
	b.emit(
		mounts.Op{Kind: mounts.Dir, Target: part, Mode: mode},
		mounts.Op{Kind: mounts.Bind, Flags: mounts.Writable | mounts.FromInside | in.create(), Source: part, Target: n.path})
}
