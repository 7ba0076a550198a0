package plan

import "path"

// supplyCopy shows a read-only file with these contents in place of a regular file of the host's, even a credential.
// A rule of the user's for that path wins.
func (p *planner) supplyCopy(r *rule, spelled, content string) {
	found := p.resolve(spelled)
	v, _ := p.tree.at(found.path)
	if found.file.IsRegular() && v.granted != accessHidden && v.by.kind != kindExpose && v.access() != accessWrite {
		p.putCopy(r, found, content)
	}
}

// putCopy mounts a copy where a path leads. r describes it.
func (p *planner) putCopy(r *rule, found resolved, content string) *node {
	p.showLinks(found)
	n := p.tree.root.ensure(found.path)
	n.content = &content
	r.kind, r.layer, r.source = kindCopy, n.lastLayer(), found.path
	n.add(r)
	if p.isHidden(path.Dir(found.path)) {
		p.letRead(found.path)
	}
	return n
}

// lastLayer is that of a rule which is to come after the node's others. Only --expose uncovers a secret, not --read.
func (n *node) lastLayer() int {
	if len(n.rules) == 0 {
		return 0
	}
	if last := n.rules[len(n.rules)-1]; last.kind > kindCopy {
		return last.layer + 1
	}
	return n.rules[len(n.rules)-1].layer
}
