package plan

import (
	"slices"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/guard"
	"github.com/cordon/cordon/internal/sandbox/landlock"
	"github.com/cordon/cordon/internal/store/caches"
	"github.com/cordon/cordon/mounts"
)

// placePrivate mounts a private folder at n, and what belongs in it.
func (b *builder) placePrivate(n *node, in folder) error {
	private := n.view.by.private
	op := mounts.Op{Kind: mounts.Bind, Flags: in.create(), Source: private.Source, Target: n.path}
	if in.live && in.writable {
		b.guard(n, in, guard.Protected) // if the host removes the folder, the mount goes with it
	}
	in = folder{writable: n.view.isLasting() || b.Writes.Brokered(), rights: in.rights}
	if in.writable {
		op.Flags |= mounts.Writable
	}
	b.emit(op)
	b.allow(n, &in, landlock.Read)
	if b.Writes.Brokered() {
		n.area = Private
		b.Writes.RootsCanMove = b.Writes.RootsCanMove || n.hasMovableRoot()
		b.Writes.Mounts = append(b.Writes.Mounts, n.path)
	}
	return b.placePassage(n, n, in)
}

// placePassage handles a folder that is part of the private folder at top.
func (b *builder) placePassage(top, n *node, in folder) error {
	private := top.view.by.private
	if n.has(kindLasting) {
		if !in.writable {
			b.emit(mounts.Op{Kind: mounts.Bind, Flags: mounts.Writable, Source: private.Source + n.path[len(top.path):], Target: n.path})
			in.writable = true
		}
		// Another sandbox could move a root's mount point into this folder, and so under its Landlock rule.
		if !b.Writes.Brokered() || !top.hasMovableRoot() {
			n.area = PrivateDirect
			b.allow(n, &in, landlock.Write)
		}
	}
	for _, c := range n.children {
		if !c.visible {
			continue
		}
		entry := caches.Entry{Path: c.path[len(top.path)+1:], Type: unix.S_IFDIR}
		switch {
		case c.link != "" && !c.mounted():
			entry.Type, entry.Target = unix.S_IFLNK, c.link
		case c.file.IsLink():
			entry.Type, entry.Target = unix.S_IFLNK, c.file.target
		case c.file.Exists() && !c.file.IsDir(), c.fixed != nil, c.hidesState && b.isStateFile(c):
			entry.Type = unix.S_IFREG
		}
		private.Entries = append(private.Entries, entry)
		if b.Writes.Brokered() && c.view.by.ofProject {
			c.area = InRoot // so that git can check it out
		}
		var err error
		switch {
		case entry.Type == unix.S_IFLNK:
		case c.hidesState && entry.Type == unix.S_IFREG:
			b.mask(c.path, false, 0)
		case c.isPassage():
			err = b.placePassage(top, c, in)
		default:
			err = b.placeOnEntry(c, in)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// placeOnEntry mounts n on its entry in a private folder, which the supervisor makes.
func (b *builder) placeOnEntry(n *node, in folder) error {
	first := len(b.ops)
	err := b.place(n, folder{writable: true, lasts: true, rights: in.rights})
	for i := first; i < len(b.ops); i++ {
		if b.ops[i].Target == n.path {
			b.ops[i].Flags &^= mounts.Create
		}
	}
	return err
}

// isStateFile reports whether a hidden path of the private home is to be masked as a file.
func (b *builder) isStateFile(n *node) bool {
	if slices.ContainsFunc(n.children, func(c *node) bool { return c.visible }) {
		return false
	}
	own := b.lookInPrivate(n.path)
	return own.IsRegular() || !own.IsDir() && b.files.at(n.path).IsRegular()
}

// isPassage reports whether a node in a private folder is that folder's own, with no mount.
func (n *node) isPassage() bool {
	return (n.view.by.kind == kindPrivateHome || n.view.isLasting()) && (n.view.by.private == nil || !n.decidesItself())
}

// hasMovableRoot reports whether a writable root lies below a folder that some sandbox of the project can rename.
func (n *node) hasMovableRoot() bool {
	if n.view.isLasting() {
		return n.aboveRoot
	}
	for _, c := range n.children {
		if c.isPassage() && c.hasMovableRoot() {
			return true
		}
	}
	return false
}
