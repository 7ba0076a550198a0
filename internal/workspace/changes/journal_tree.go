package changes

import (
	"path"
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/fsat"
)

// journalTree is the names that a run has changed, as they are now, and the folders that lead to them. Renaming a folder
// moves one node. It touches no file: the same entries build it during the run, and from the log after a kill.
type journalTree struct {
	roots map[string]*node
	// olds are in the order in which they were found. Each one's index is that of its step, and the name of its blob.
	olds   []*oldVersion
	byPath map[string]*oldVersion
	// nodes counts those that were ever made.
	nodes int
}

// node is a name.
type node struct {
	// parent is nil for a root, whose name is its path.
	parent   *node
	name     string
	children map[string]*node
	inode    *inode
	// old is nil for a name that the run has made.
	old *oldVersion
	// logged says that the log knows of it. Below a folder that the run has made, only what came from elsewhere is.
	logged bool
	// hasUnlisted says that the run has made entries in this folder that have no node.
	hasUnlisted bool
	// height is at least the number of levels below it.
	height int
	// since is when the run first gave the name a file, or zero.
	since int64
}

// inode is a file or a folder, which the run may give several names.
type inode struct {
	names []*node
	// olds are the versions that it began as.
	olds []*oldVersion
	// seen is what it was when the run last changed it.
	seen fsat.Info
	// open says that the command may still be writing to it.
	open bool
	// retouched says that the run has changed its metadata, and disputed that somebody else has changed it too.
	retouched, disputed bool
	// screened is as in writes.Place.
	screened bool
}

// oldVersion is what a path held before the run.
type oldVersion struct {
	step
	index int
	inode *inode
	// saved says that it has a blob.
	saved bool
}

func newJournalTree() journalTree {
	return journalTree{roots: map[string]*node{}, byPath: map[string]*oldVersion{}}
}

// place returns the node's root and its path there.
func (n *node) place() step {
	var names []string
	for ; n.parent != nil; n = n.parent {
		names = append(names, n.name)
	}
	slices.Reverse(names)
	return step{root: n.name, path: path.Join(".", strings.Join(names, "/"))}
}

// unsaved returns the old versions whose contents only this inode has.
func (in *inode) unsaved() (olds []*oldVersion) {
	for _, old := range in.olds {
		if !old.saved && old.before.hasBlob() {
			olds = append(olds, old)
		}
	}
	return olds
}

// changedByOthers reports whether now is another file, or has changed since the command closed it.
func (in *inode) changedByOthers(now fsat.Info) bool {
	// When a folder becomes a submodule, git's gate replaces the .git file that the command made there with a vetted copy.
	if len(in.olds) == 0 && len(in.names) == 1 && in.names[0].name == ".git" && now.IsRegular() && in.seen.IsRegular() {
		return false
	}
	if now.Identity != in.seen.Identity || now.Type() != in.seen.Type() {
		return true
	}
	return now.IsRegular() && !in.open &&
		(now.Size != in.seen.Size || now.Modified != in.seen.Modified || now.Mode != in.seen.Mode)
}

// at returns the node of a path. Those that are missing were made in a folder of the run's, and not logged.
func (t *journalTree) at(root, relative string) *node {
	n := t.roots[root]
	if n == nil {
		n = t.newNode(&inode{})
		n.name, t.roots[root] = root, n
	}
	if relative == "." {
		return n
	}
	for name := range strings.SplitSeq(relative, "/") {
		if n.children[name] == nil {
			n.attach(name, t.newNode(&inode{}))
		}
		n = n.children[name]
	}
	return n
}

func (t *journalTree) newNode(in *inode) *node {
	n := &node{inode: in}
	in.names = append(in.names, n)
	t.nodes++
	return n
}

func (n *node) attach(name string, child *node) {
	if n.children == nil {
		n.children = map[string]*node{}
	}
	name = strings.Clone(name) // or it keeps its whole path alive
	child.parent, child.name, n.children[name] = n, name, child
	for ; n != nil && n.height <= child.height; n, child = n.parent, n {
		n.height = child.height + 1
	}
}

// remove takes a name out of the tree. linked says that the inode's old versions have been given blobs, as hard links.
func (n *node) remove(name string, linked bool) {
	child := n.children[name]
	if child == nil {
		return
	}
	for below := range child.children { // which the host has removed
		child.remove(below, false)
	}
	delete(n.children, name)
	child.inode.names = slices.DeleteFunc(child.inode.names, func(other *node) bool { return other == child })
	for _, old := range child.inode.unsaved() {
		old.saved, old.linked = linked, linked
	}
}

func (n *node) markLogged() {
	for ; n != nil; n = n.parent {
		n.logged = true
	}
}

// apply makes the change that e describes, and returns the node that is then at its path, if any.
func (t *journalTree) apply(e *entry) *node {
	switch e.kind {
	case entryFound:
		return t.addOld(e)
	case entryCopied:
		for _, old := range t.at(e.root, e.path).inode.unsaved() {
			old.saved, old.before.digest, old.before.size = true, e.file.digest, e.file.size
		}
		return nil
	case entryRetouched:
		n := t.at(e.root, e.path)
		n.inode.retouched = true
		return n
	}
	parent, name := t.at(e.root, path.Dir(e.path)), path.Base(e.path)
	var n *node
	switch e.kind {
	case entryMade, entryReplaced:
		n = t.newNode(&inode{})
	case entryLinked:
		n = t.newNode(t.at(e.root, e.from).inode)
	case entryRenamed:
		n = t.at(e.root, e.from)
		delete(n.parent.children, n.name)
	case entryExchanged:
		n = t.at(e.root, e.from)
		n.parent.attach(n.name, t.at(e.root, e.path))
		delete(parent.children, name)
	}
	since := e.time
	if replaced := parent.children[name]; replaced != nil {
		since = replaced.since
	}
	parent.remove(name, e.keeps)
	if n != nil {
		n.since = since
		parent.attach(name, n)
	}
	return n
}

// addOld notes what a path holds that the run has not changed yet. Its folder may have been renamed.
func (t *journalTree) addOld(e *entry) *node {
	n := t.at(e.root, e.path)
	old := &oldVersion{step: step{root: e.root, path: ".", before: e.file, since: e.time}, index: len(t.olds)}
	if n.parent != nil && n.parent.old != nil {
		old.path = path.Join(n.parent.old.path, n.name)
	}
	if e.from != "" { // another name of the same file
		n.inode = t.at(e.root, e.from).inode
		n.inode.names = append(n.inode.names, n)
	}
	n.old, old.inode, n.inode.olds = old, n.inode, append(n.inode.olds, old)
	t.olds, t.byPath[old.full()] = append(t.olds, old), old
	return n
}

// isUntouched reports whether the run has had no dealings with a name in a folder that it found.
func (t *journalTree) isUntouched(folder *node, name string) bool {
	return folder.old != nil && folder.children[name] == nil && t.byPath[path.Join(folder.old.full(), name)] == nil
}

// walk shows visit each node, a folder before what it holds, with its place on the host. That is in noDir if it is gone.
func (t *journalTree) walk(visit func(n *node, st step, at location)) {
	for root, n := range t.roots {
		host := hostCursor()
		st := step{root: root, path: "."}
		dir, name, err := host.at(st)
		if err != nil {
			dir = noDir
		}
		n.walk(st, location{dir, name}, visit)
		host.close()
	}
}

func (n *node) walk(st step, at location, visit func(*node, step, location)) {
	visit(n, st, at)
	if len(n.children) == 0 {
		return
	}
	dir := noDir
	if at.dir != noDir {
		if sub, release, err := at.dir.OpenToRead(at.name); err == nil {
			defer release()
			dir = sub
		}
	}
	for name, child := range n.children {
		child.walk(step{root: st.root, path: path.Join(st.path, name)}, location{dir, name}, visit)
	}
}
