package plan

import (
	"path"
	"slices"
	"strings"

	"github.com/cordon/cordon/profiles"
)

// checkoutSpare is the name under which cordon writes a protected file for git, before it moves that into place.
// It is protected itself, or any sandbox could swap the file in between.
const checkoutSpare = ".cordon-checkout"

// Checkout says whether git may check a protected path out. If not, it is zero.
type Checkout struct {
	// Protected is the outermost protected path that holds it. A rule that lets that be written lifts the protection.
	Protected string
	// Spare is a path in the same writable root that no sandbox can write.
	Spare string
	// HoldsRules says that some path below has a rule of its own.
	HoldsRules bool
}

// DecideCheckout allows the host paths that only a built-in name or git's settings protect. The path is clean and
// holds no link. It changes nothing, so any number of threads may ask at once.
func (p *Plan) DecideCheckout(hostPath string) Checkout {
	var c Checkout
	n, at, closed := &p.tree.root, "/", false
	for name := range strings.FieldsFuncSeq(hostPath, isSlash) {
		if spare := n.child(checkoutSpare); spare != nil && spare.has(kindProtect) && c.Protected == "" {
			c.Spare = join(at, checkoutSpare)
		}
		n, at = p.childOrAlias(n, name, true), join(at, name)
		if n == nil {
			break
		}
		for _, r := range n.rules {
			switch {
			case r.kind == kindWrite:
				c.Protected, closed = "", false
			case r.kind == kindProtect && p.yieldsToCheckout(r):
				if c.Protected == "" {
					c.Protected = at
				}
			case r.kind == kindPin:
				// What takes the place of a link must be protected by the folder, and no rule of the user's go through it.
				closed = closed || c.Protected == "" || c.Protected == at || p.hasOwnProtections()
			case r.kind == kindProtect, r.kind == kindRead, r.kind == kindHide, r.kind == kindCredential, r.kind == kindAnchor:
				closed = true
			}
		}
		// The command would go on seeing the old entries of a snapshot, and the source of a mount.
		closed = closed || c.Protected != "" && (n.rebuilt || n.mounted())
	}
	// That goes for what is mounted in an agent's folder too, though not for what is in it.
	closed = closed || n != nil && slices.ContainsFunc(n.rules, func(r *rule) bool { return r.ofProject })
	if closed || c.Protected == "" || c.Spare == "" {
		return Checkout{}
	}
	c.HoldsRules = n != nil && len(n.children) > 0
	return c
}

// yieldsToCheckout keeps cordon's own files out: an older profile, or none, could widen the next run.
func (p *Plan) yieldsToCheckout(r *rule) bool {
	name := path.Base(r.text)
	return r.layer == 0 && !r.repository && (r.git || r.origin == builtIn && name != ".cordon.json" && name != checkoutSpare &&
		!slices.Contains(p.givenProfile.Files, r.text) && !slices.Contains(p.givenHost.Programs, r.text))
}

func (p *Plan) hasOwnProtections() bool {
	return slices.ContainsFunc(p.givenProfile.Paths, func(r profiles.PathRule) bool { return r.Kind == profiles.Protect })
}

// IsHidden reports whether the command may not read a host path.
func (p *Plan) IsHidden(hostPath string) bool {
	v, _ := p.tree.at(hostPath)
	return !v.access().fromHost()
}
