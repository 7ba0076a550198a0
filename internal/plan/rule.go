package plan

import (
	"cmp"
	"slices"
	"strings"

	"github.com/cordon/cordon/mounts"
)

// kind is what a rule does. At one path and in one layer, later kinds win.
type kind uint8

const (
	// kindEmpty shows a read-only folder with nothing of the host's.
	kindEmpty kind = iota
	// kindPrivate shows an empty, writable folder.
	kindPrivate
	// kindImage makes an image the root.
	kindImage
	// kindHome shows the home as unlisted paths are shown, wherever it lies.
	kindHome
	// kindReveal shows what cordon itself left out, and overrides no rule of the user's.
	kindReveal
	kindCache
	kindCredential
	// kindOwn shows a folder of cordon's state that is the command's: its home, or the shared folder.
	kindOwn
	kindExpose
	kindSocket
	kindDevice
	kindWrite
	kindMount
	kindRead
	// kindProtect takes writing away, and never shows anything.
	kindProtect
	kindHide

	// The rest are marks, which decide nothing.

	// kindPin is a link that leads to a protected path.
	kindPin
	// kindAnchor is a link that leads to a hidden path.
	kindAnchor
	// kindHostSocket is a socket to mask where Landlock cannot refuse it.
	kindHostSocket
)

// rule is one decision about a path and all below it.
type rule struct {
	kind kind
	// layer is 0 for cordon's own rules.
	layer int
	// key, text and origin describe it to the user.
	key, text, origin string
	// fromFlag marks a rule from the command line, and git one that the git mode made.
	fromFlag, git bool
	// source is the host path behind a grant, a mount or a cache.
	source string
	// writable belongs to a mount.
	writable bool
	// uncovers lifts a credential rule.
	uncovers bool
	// repository marks the protection of a .git, which may come to exist.
	repository bool
}

const builtIn = "built in"

func (r *rule) String() string { return r.key + " " + r.text + " (" + r.origin + ")" }

// access is what the command gets of a path.
type access uint8

const (
	accessHidden access = iota
	accessEmpty
	accessPrivate
	accessCache
	accessNames
	accessRead
	accessWrite
)

// fromHost reports whether the host's own files are seen.
func (a access) fromHost() bool { return a >= accessNames }

// scratch reports whether the command has the folder to itself.
func (a access) scratch() bool { return a == accessPrivate || a == accessCache }

// view is the sum of the rules at and above a path.
type view struct {
	granted access
	by      *rule
	// credential outranks granted: no more specific rule lifts it, only expose.
	credential *rule
	// host is the path that backs this one.
	host string
	// connect and device say that sockets and device nodes here may be used.
	connect, device *rule
	inHome          bool
}

func (v view) access() access {
	if v.credential != nil {
		return accessHidden
	}
	return v.granted
}

func (v view) rule() *rule { return cmp.Or(v.credential, v.by) }

func (v *view) set(a access, r *rule) {
	v.granted, v.by = a, r
	if r.source != "" {
		v.host = r.source
	}
}

// apply adds one rule. unlisted is the access of paths that no rule names.
func (v *view) apply(r *rule, unlisted access) {
	leftOut := v.granted == accessEmpty || v.granted == accessPrivate || v.by.kind == kindImage
	switch r.kind {
	case kindEmpty:
		v.set(accessEmpty, r)
	case kindPrivate:
		v.set(accessPrivate, r)
	case kindCache, kindImage:
		v.set(accessCache, r)
	case kindOwn:
		v.set(accessWrite, r)
		v.credential = nil
	case kindHome:
		v.inHome = true
		// Landlock cannot take contents away below a folder that has them.
		if unlisted != accessRead && v.granted == accessRead && v.by.kind == kindReveal {
			v.set(accessEmpty, r)
		} else if leftOut && (unlisted == accessRead || v.granted == accessEmpty) {
			v.set(unlisted, r)
		}
	case kindReveal:
		if leftOut || v.granted == accessNames {
			v.set(accessRead, r)
		}
	case kindCredential:
		v.credential = r
	case kindExpose, kindSocket:
		if v.access() != accessWrite && (v.granted != accessWrite || v.by.source != r.source) {
			v.set(accessRead, r)
		}
		if r.kind == kindSocket {
			v.connect = r
		}
		if r.uncovers {
			v.credential = nil
		}
	case kindDevice:
		v.set(accessRead, r)
		v.device = r
	case kindWrite:
		v.set(accessWrite, r)
	case kindMount:
		v.set(accessRead, r)
		if r.writable {
			v.granted = accessWrite
		}
	case kindRead:
		v.set(accessRead, r)
	case kindProtect:
		if v.granted == accessWrite {
			v.set(accessRead, r)
		}
	case kindHide:
		v.set(accessHidden, r)
	}
}

// node is a path that a rule names, or lies below.
type node struct {
	name     string
	children []*node
	// index speeds up a node with many children.
	index map[string]*node
	rules []*rule

	// link is a symbolic link on the way to a grant, shown even where its folder is not.
	link string
	// fixed are the operations that make a node that cordon supplies.
	fixed []mounts.Op
	// content replaces a file's.
	content *string
	// standIn is 1 + the number of a private git directory.
	standIn int
	// static is set where the kernel alone makes files, so a mask is enough.
	static bool

	layout
}

func (n *node) child(name string) *node {
	if n.index != nil {
		return n.index[name]
	}
	for _, c := range n.children {
		if c.name == name {
			return c
		}
	}
	return nil
}

// ensure returns the node of a clean, absolute path.
func (n *node) ensure(path string) *node {
	for name := range strings.SplitSeq(path, "/") {
		if name == "" {
			continue
		}
		c := n.child(name)
		if c == nil {
			c = &node{name: name}
			n.children = append(n.children, c)
			if n.index != nil {
				n.index[name] = c
			} else if len(n.children) == 32 {
				n.index = map[string]*node{}
				for _, c := range n.children {
					n.index[c.name] = c
				}
			}
		}
		n = c
	}
	return n
}

func isSlash(r rune) bool { return r == '/' }

// add keeps the rules in the order in which they apply: the last one wins.
func (n *node) add(r *rule) {
	n.rules = append(n.rules, r)
	slices.SortStableFunc(n.rules, func(a, b *rule) int { return cmp.Or(a.layer-b.layer, int(a.kind)-int(b.kind)) })
}

func (n *node) has(k kind) bool {
	return slices.ContainsFunc(n.rules, func(r *rule) bool { return r.kind == k })
}

// rules is the tree of all of a plan's rules.
type rules struct {
	root     node
	unlisted access
	base     *rule
}

func (t *rules) top() view {
	return t.enter(view{granted: t.unlisted, by: t.base, host: "/"}, &t.root)
}

func (t *rules) enter(v view, n *node) view {
	if n.name != "" {
		v.host = join(v.host, n.name)
	}
	for _, r := range n.rules {
		v.apply(r, t.unlisted)
	}
	return v
}

// at returns the view of a clean, absolute path, and its node if it has one.
func (t *rules) at(path string) (view, *node) {
	v, n := t.top(), &t.root
	for name := range strings.FieldsFuncSeq(path, isSlash) {
		if n != nil {
			n = n.child(name)
		}
		if n == nil || n.void {
			n, v.host = nil, join(v.host, name)
		} else {
			v = t.enter(v, n)
		}
	}
	return v, n
}
