package plan

import (
	"cmp"
	"iter"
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
	// copyAt is a host file with that content, for a copy that changes during the run.
	copyAt string
	// isRepositoryConfig says that content is a repository's config, less its secrets.
	isRepositoryConfig bool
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

// ensure returns the node of a clean path. That is absolute if n is the root, and otherwise starts at n.
func (n *node) ensure(path string) *node {
	for name, upToName := range components(path) {
		c := n.child(name)
		if c == nil {
			c = &node{name: name}
			c.path = upToName
			if path[0] != '/' {
				c.path = join(n.path, name)
			}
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

// components yields each name of a clean path, and the path up to it.
func components(path string) iter.Seq2[string, string] {
	return func(yield func(string, string) bool) {
		for start := 0; start < len(path); {
			name, _, _ := strings.Cut(path[start:], "/")
			start += len(name) + 1
			if name != "" && !yield(name, path[:start-1]) {
				return
			}
		}
	}
}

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
		v.descend(n.name, n.path)
	}
	for _, r := range n.rules {
		v.apply(r, t.unlisted)
	}
	return v
}

// at returns the view of a clean, absolute path, and its node if it has one.
func (t *rules) at(path string) (view, *node) {
	v, n := t.top(), &t.root
	for name, upToName := range components(path) {
		if n != nil {
			n = n.child(name)
		}
		if n == nil || n.absent {
			n = nil
			v.descend(name, upToName)
		} else {
			v = t.enter(v, n)
		}
	}
	return v, n
}

// credentialAt returns the rule that makes a host path a credential, even where the sandbox has a folder of its own.
func (t *rules) credentialAt(path string) *rule {
	v, n := t.top(), &t.root
	for name := range components(path) {
		n = n.child(name)
		if n == nil {
			break
		}
		v = t.enter(v, n)
	}
	return v.credential
}

// HostPath returns the host's path behind a path in the sandbox.
func (p *Plan) HostPath(inside string) string {
	v, _ := p.tree.at(inside)
	return v.host
}
