package plan

import (
	"slices"
	"strconv"
	"strings"

	"github.com/cordon/cordon/internal/guard"
	"github.com/cordon/cordon/internal/sandbox/landlock"
	"github.com/cordon/cordon/mounts"
	"github.com/cordon/cordon/profiles"
)

// maskDir holds what masks and pins are made from. It is itself masked at the end.
const maskDir = "/dev/.cordon"

// builder turns the tree of rules into the Plan's lists.
type builder struct {
	*planner
	// The mounts are staging, then ops, then seals.
	staging, ops, seals []mounts.Op
	// stages are where the Remaps are attached.
	stages []string
	// maskDirItems counts what the mask folder holds; it is made with the first.
	maskDirItems int
}

func (p *planner) build() error {
	root := &p.tree.root
	p.computeLayout(root, "/", view{granted: p.tree.unlisted, by: p.tree.base, host: "/"}, false)
	// The mask folder is in /dev, so that comes first.
	dev := slices.Index(root.children, root.child("dev"))
	root.children[0], root.children[dev] = root.children[dev], root.children[0]
	b := builder{planner: p, ops: make([]mounts.Op, 0, 256)}
	if err := b.place(root, folder{}); err != nil {
		return err
	}
	if b.maskDirItems > 0 {
		b.mask(maskDir, true, 0)
	}
	if p.profile.Image != "" {
		if err := b.placeImage(); err != nil {
			return err
		}
	}
	p.mounts = slices.Concat(b.staging, b.ops, b.seals)
	return nil
}

func (b *builder) emit(ops ...mounts.Op) { b.ops = append(b.ops, ops...) }

// maskDirItem returns a free path in the mask folder.
func (b *builder) maskDirItem() string {
	b.maskDirItems++
	if b.maskDirItems == 1 {
		b.emit(
			mounts.Op{Kind: mounts.Dir, Target: maskDir, Mode: 0o700},
			mounts.Op{Kind: mounts.Dir, Target: maskDir + "/folder"},
			// Not empty: git takes a file of size 0 for emptied without opening it.
			mounts.Op{Kind: mounts.File, Target: maskDir + "/file", Data: "hidden by cordon\n"})
	}
	return maskDir + "/" + strconv.Itoa(b.maskDirItems)
}

// mask puts something that can be neither read nor written at target.
func (b *builder) mask(target string, isDir bool, flags mounts.Flags) {
	b.maskDirItem()
	source := maskDir + "/file"
	if isDir {
		source = maskDir + "/folder"
	}
	b.emit(mounts.Op{Kind: mounts.Bind, Flags: mounts.FromInside | flags, Source: source, Target: target})
}

// supply puts a read-only file of the user's own at target.
func (b *builder) supply(target, content string, flags mounts.Flags) {
	item := b.maskDirItem()
	b.emit(
		mounts.Op{Kind: mounts.File, Target: item, Mode: 0o644, Data: content},
		mounts.Op{Kind: mounts.Bind, Flags: mounts.FromInside | flags, Source: item, Target: target})
}

// cover mounts a file, folder or link on itself, read-only. Being a mount
// point also keeps it from being removed or renamed.
func (b *builder) cover(n *node) {
	b.emit(mounts.Op{Kind: mounts.Bind, Flags: mounts.FromInside | mounts.SameInode, ID: n.under.Inode, Source: n.path, Target: n.path})
}

// pin keeps a writable folder from being renamed. The kernel refuses that for
// a mount point anywhere in the namespace, so the mount is made on a second
// view of the folder, in the mask folder. One on the folder itself would make every
// rename into or out of it fail with EXDEV.
func (b *builder) pin(n *node) {
	item := b.maskDirItem()
	b.emit(mounts.Op{Kind: mounts.Bind, Flags: mounts.FromInside | mounts.Create | mounts.SameInode, ID: n.file.Inode, Source: n.path, Target: item})
	b.mask(item, true, 0)
}

// guard has the supervisor watch n's name. ifNew is the action if it is free.
func (b *builder) guard(n *node, in folder, ifNew guard.Action) {
	if n.static || in.anchor == "" {
		return
	}
	entry := guard.Entry{Path: strings.TrimPrefix(n.underPath[len(in.anchor):], "/"), Was: n.under.Identity}
	entry.Hides = n.hides || n.rebuilt
	switch {
	case b.Writes.Brokered():
		// The broker refuses every write. It sees no read, so a mask that the host lifts must still end the run.
		if !entry.Hides {
			return
		}
		entry.Unwritable = true
	case in.writable && !n.under.Exists():
		entry.Action = ifNew
	case in.writable && !b.landlocksFiles() && b.profile.Seccomp != profiles.SeccompDefault:
		// From a mount namespace of its own, the command can rename a mount point of this one.
		entry.Action = guard.StopAndQuarantine
	}
	i := slices.IndexFunc(b.Guard.Roots, func(r guard.Root) bool { return r.Path == in.anchor })
	if i < 0 {
		i, b.Guard.Roots = len(b.Guard.Roots), append(b.Guard.Roots,
			guard.Root{Path: in.anchor, Inode: b.files.at(in.anchor).Inode})
	}
	b.Guard.Roots[i].Entries = append(b.Guard.Roots[i].Entries, entry)
}

// allowView adds the Landlock rule that n's view calls for.
func (b *builder) allowView(n *node, in *folder) {
	var connect landlock.Rights
	if n.view.connect != nil {
		connect = landlock.Connect
	}
	switch a := n.view.access(); {
	case a == accessWrite || n.view.device != nil:
		b.allowWrites(n, in, connect)
	case a == accessRead:
		b.allow(n, in, landlock.Read|connect)
	default:
		b.allow(n, in, landlock.List|connect)
	}
}

// allow adds a Landlock rule, unless one above has the rights already.
func (b *builder) allow(n *node, in *folder, rights landlock.Rights) {
	if b.landlocksFiles() && rights&^in.rights != 0 {
		b.ruleset.Rules = append(b.ruleset.Rules, landlock.Rule{Path: n.path, Rights: rights})
		in.rights |= rights
	}
}
