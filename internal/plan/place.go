package plan

import (
	"fmt"
	"path"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/internal/fsat"
	"github.com/cordon/cordon/internal/guard"
	"github.com/cordon/cordon/internal/sandbox/landlock"
	"github.com/cordon/cordon/mounts"
)

// folder describes the directory in which a node is placed.
type folder struct {
	// live is a mount of the host's directory. The others hold only what is put in them.
	live bool
	// writable says that the command may change it.
	writable bool
	// anchor is the nearest host directory above that the command cannot move.
	anchor string
	// owner is the uid that root stands in for here.
	owner int
	// tracked: git may be looking, and would take a missing file for a deleted one.
	tracked bool
	// lasts: it is part of the image or of a private folder, where what is written may last.
	lasts  bool
	rights landlock.Rights
}

// place emits the operations for n and all below it.
func (b *builder) place(n *node, in folder) error {
	in.tracked = in.tracked || n.path == b.workspace
	a := n.view.access()
	switch {
	case n.absent:
		return nil
	case n.needsMountPoint && in.live:
		if n.mounted() || len(n.children) == 0 && n.view.by.layer > 0 {
			return fault.New(fmt.Sprintf("%s: there is no %s to mount on, and cordon makes no placeholder there",
				n.view.by, n.path),
				"create it, as the same kind of file as the source, or mount on a path such as /data or /mnt/NAME")
		}
	case n.fixed != nil:
		return b.placeFixed(n, in)
	case n.view.by.kind == kindImage && n.decidesItself():
		b.allowWrites(n, &in, 0)
		return b.children(n, folder{writable: true, lasts: true, rights: in.rights})
	case n.view.by.private != nil && n.decidesItself():
		return b.placePrivate(n, in)
	case a.scratch() && n.decidesItself():
		in.writable = in.writable && !in.lasts
		return b.placeScratch(n, in)
	}
	switch {
	case n.link != "" && !in.live && !n.mounted():
		b.emit(mounts.Op{Kind: mounts.Symlink, Target: n.path, Data: n.link})
		return nil
	case a.scratch():
		if in.live {
			return nil
		}
		b.emit(mounts.Op{Kind: mounts.Dir, Target: n.path, Mode: 0o755})
		return b.children(n, in)
	case !a.fromHost():
		return b.placeHidden(n, in)
	case !n.file.Exists():
		return b.placeAbsent(n, in)
	case n.has(kindHostSocket) && n.view.connect == nil:
		if in.live {
			b.mask(n.path, false, mounts.Optional)
		}
		return nil
	case n.file.IsLink():
		b.placeLink(n, in)
		return nil
	case n.content != nil:
		b.placeContent(n, in)
		return nil
	case n.rebuilt:
		return b.placeRebuilt(n, in)
	}
	return b.placeLive(n, in)
}

func (f folder) create() mounts.Flags {
	if f.live {
		return 0
	}
	return mounts.Create
}

func (b *builder) children(n *node, in folder) error {
	for _, c := range n.children {
		if err := b.place(c, in); err != nil {
			return err
		}
	}
	return nil
}

// placeContent mounts a file of cordon's in place of the host's.
func (b *builder) placeContent(n *node, in folder) {
	if in.live && n.hides {
		b.guard(n, in, guard.Hidden)
	}
	if n.copyAt == "" {
		b.supply(n.path, *n.content, in.create())
		return
	}
	b.emit(mounts.Op{Kind: mounts.Bind, Flags: in.create(), Source: n.copyAt, Target: n.path})
}

func (b *builder) placeFixed(n *node, in folder) error {
	ops := slices.Clone(n.fixed)
	ops[0].Flags |= in.create()
	b.emit(ops...)
	if n.view.device != nil && ops[0].Kind != mounts.Symlink { // /dev itself may be above a root
		b.allowWrites(n, &in, 0)
	}
	if n.path != "/proc" {
		return nil
	}
	// Debuggers and runtimes write to /proc/PID.
	b.allowWrites(n, &in, 0)
	return b.children(n, folder{live: true, rights: in.rights})
}

// ownFolder makes n a read-only directory that holds only what is put in it.
func (b *builder) ownFolder(n *node, in folder) folder {
	if in.live || in.writable || n.path == "/" {
		b.emit(mounts.Op{Kind: mounts.Tmpfs, Flags: mounts.Writable | in.create(), Target: n.path, Mode: 0o755})
		b.seals = append(b.seals, mounts.Op{Kind: mounts.Seal, Target: n.path})
	} else {
		b.emit(mounts.Op{Kind: mounts.Dir, Target: n.path, Mode: 0o755})
	}
	in.live, in.writable = false, false
	return in
}

func (b *builder) placeHidden(n *node, in folder) error {
	if in.live && n.view.access() == accessHidden {
		b.guard(n, in, guard.Hidden)
	}
	switch {
	case in.live && !n.under.Exists():
		return nil
	case n.under.IsLink() && in.live:
		b.cover(n)
		return nil
	case !n.visible && n.path != "/":
		if n.static {
			b.mask(n.path, n.under.IsDir(), mounts.Optional)
		} else if in.live || in.tracked && n.under.Exists() {
			b.mask(n.path, n.under.IsDir(), in.create())
		}
		return nil
	}
	in = b.ownFolder(n, in)
	switch n.path {
	case "/":
		b.allow(n, &in, landlock.List)
	case "/dev":
		b.allowWrites(n, &in, 0)
	}
	if in.tracked && n.view.access() == accessHidden {
		entries, _ := local.ListPath(n.view.host, maxRebuilt) // what cannot be listed is not tracked
		for _, e := range entries {
			if c := n.child(e.Name); c == nil || !c.visible {
				b.mask(join(n.path, e.Name), e.Type == unix.S_IFDIR, mounts.Create)
			}
		}
	}
	return b.children(n, in)
}

func (b *builder) placeAbsent(n *node, in folder) error {
	switch {
	case !in.live && n.needsMountPoint:
		return b.children(n, b.ownFolder(n, in))
	case !in.live:
		return nil
	case in.writable && n.view.access() != accessWrite && n.view.by.repository && n.name == ".git":
		b.guard(n, in, guard.Repository)
		return nil
	case in.writable && n.view.access() != accessWrite:
		b.guard(n, in, guard.Protected)
		return nil
	}
	return b.children(n, in)
}

func (b *builder) placeLink(n *node, in folder) {
	switch {
	case !in.live:
		b.emit(mounts.Op{Kind: mounts.Symlink, Target: n.path, Data: n.file.target})
	case in.writable && (n.has(kindPin) || n.has(kindAnchor)):
		b.cover(n)
		b.guard(n, in, guard.Protected)
	case n.has(kindAnchor):
		b.guard(n, in, guard.Hidden)
	}
}

func (b *builder) placeRebuilt(n *node, in folder) error {
	// If the host replaced the folder itself, the snapshot would go with the old one.
	if in.live && (in.writable || !n.view.inHome && slices.ContainsFunc(n.children, func(c *node) bool { return c.hides })) {
		b.guard(n, in, guard.Protected)
	}
	b.letGitCross(n)
	in = b.ownFolder(n, in)
	b.allowView(n, &in)
	b.bindEntries(n, n.entries)
	return b.children(n, in)
}

// letGitCross is for a folder of a working tree that is rebuilt on a tmpfs. On its way up to the repository,
// git would stop where the device changes.
// So the command gets GIT_DISCOVERY_ACROSS_FILESYSTEM=1.
func (b *builder) letGitCross(n *node) {
	const variable = "GIT_DISCOVERY_ACROSS_FILESYSTEM"
	if b.isInWorktree(n.path) && getenv(b.Plan.Env, variable) == "" {
		b.Plan.Env = setenv(b.Plan.Env, variable, "1")
	}
}

// bindEntries shows, read-only, the entries of n's host folder that no rule names.
// FIFOs are left out, since a read-only mount would not keep the command from writing to one.
func (b *builder) bindEntries(n *node, entries []fsat.Entry) {
	for _, e := range entries {
		host, target := join(n.view.host, e.Name), join(n.path, e.Name)
		switch {
		case n.child(e.Name) != nil:
		case e.Type == unix.S_IFLNK:
			if link, err := local.Readlink(host); err == nil {
				b.emit(mounts.Op{Kind: mounts.Symlink, Target: target, Data: link})
			}
		case e.Type == unix.S_IFDIR, e.Type == unix.S_IFREG, e.Type == unix.S_IFSOCK && n.view.connect != nil:
			b.emit(mounts.Op{Kind: mounts.Bind, Flags: mounts.Create | mounts.Optional, Source: b.staged(host), Target: target})
		}
	}
}

// placeLive shows the host's own file or folder.
func (b *builder) placeLive(n *node, in folder) error {
	writable := n.view.access() == accessWrite
	if in.live && !in.writable && b.closedToRoot(n.file) && in.owner != n.file.UID && !n.decidesItself() {
		// Root could not pass through to the grant below.
		return b.children(n, b.ownFolder(n, in))
	}
	remap := b.UID == 0 && n.file.UID != in.owner && n.decidesItself() && n.view.device == nil &&
		(writable || n.path == b.workspace)
	device := n.view.device != nil && n.decidesItself()
	switch {
	case !in.live && b.closedToRoot(n.file) && !n.decidesItself() && b.staged(n.view.host) == n.view.host:
		return b.children(n, b.ownFolder(n, in))
	case in.live && in.writable && !n.mounted() && !remap && b.isSubmodulesPointer(n):
		return nil
	case in.live && in.writable && !writable && !n.mounted() && !remap && !device:
		b.cover(n)
		b.guard(n, in, guard.Protected)
		in.writable = false
	case !in.live || writable != in.writable || n.mounted() || remap || device:
		if remap {
			b.remap(n)
			in.owner = n.file.UID
		}
		op := mounts.Op{Kind: mounts.Bind, Flags: in.create() | mounts.SameInode, ID: n.file.Inode, Source: b.staged(n.view.host), Target: n.path}
		if n.has(kindState) { // no command can replace it, and it may be new
			op.Flags &^= mounts.SameInode
		}
		if writable {
			op.Flags |= mounts.Writable
		} else if !n.decidesItself() { // one more entry of a snapshot
			op.Flags = op.Flags&^mounts.SameInode | mounts.Optional
		}
		if n.view.device != nil {
			op.Flags |= mounts.Devices
		}
		b.emit(op)
		in.live, in.writable, in.anchor = true, writable, n.view.host
	case writable && n.guarded && n.file.IsDir() && !b.Writes.Brokered():
		b.pin(n)
	}
	if !in.writable && n.file.IsDir() {
		in.anchor = n.view.host
	}
	in.tracked = in.tracked || writable
	b.allowView(n, &in)
	return b.children(n, in)
}

// isSubmodulesPointer reports whether n is a .git file that git's gate may let the command remove, as git rm and
// git submodule deinit do. A mount on it would stop those halfway.
func (b *builder) isSubmodulesPointer(n *node) bool {
	return n.name == ".git" && n.file.IsRegular() && n.view.git && b.Git.Commit && b.Writes.Brokered() &&
		!slices.Contains(b.roots, path.Dir(n.path))
}
