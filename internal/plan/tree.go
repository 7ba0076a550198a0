package plan

import (
	"cmp"
	"slices"
	"strings"

	"github.com/cordon/cordon/mounts"
)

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
	// privateGit is 1 + the number of a private git directory.
	privateGit int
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
		if n == nil || n.absent {
			n, v.host = nil, join(v.host, name)
		} else {
			v = t.enter(v, n)
		}
	}
	return v, n
}

// HostPath returns the host's path behind a path in the sandbox.
func (p *Plan) HostPath(inside string) string {
	v, _ := p.tree.at(inside)
	return v.host
}
