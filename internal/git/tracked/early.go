package tracked

import (
	"errors"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/fsat"
	"github.com/cordon/cordon/internal/git/objects"
	"github.com/cordon/cordon/internal/workspace/writes"
)

// A folder and a link cannot wait for the index: git makes files in the one, and looks at the other by its name.
// So they are checked and made at once, and taken back if git fails.

// reversal takes one such change back. It removes what old describes, or else makes what mode does.
type reversal = held

// makeLink allows a link only to another protected path, since the command could write any other target.
func (g *Gate) makeLink(change *writes.Change, t target) writes.Decision {
	link := strings.TrimPrefix(strings.TrimRight(change.Target, "/"), "./")
	destination := path.Join(path.Dir(t.path), link)
	// A ".." after a name would lead elsewhere if that name were a link.
	isPlain := link == path.Clean(link) && !path.IsAbs(link) && fsat.Within(destination, t.repo.Worktree)
	fd, err := fsat.Host.Open(destination, unix.O_PATH, 0)
	fsat.Dir(fd).Close()
	rule := g.plan.DecideCheckout(destination)
	if !isPlain || errors.Is(err, unix.ELOOP) || g.isInGitDir(destination) || rule.Protected == "" || rule.HoldsRules {
		return writes.Decision{Refusal: t.refusal(linkEscapes)}
	}
	h := newHeld(change, t)
	h.mode, h.link = objects.Symlink, change.Target
	if _, _, refusal := h.contents(); refusal != nil {
		return writes.Decision{Refusal: refusal}
	}
	return g.makeEarly(h, func() error { return g.install(h) })
}

func (g *Gate) makeFolder(change *writes.Change, t target) writes.Decision {
	isFolder := func(v objects.Version) bool { return v.Mode == objects.Folder || v.Mode == objects.Submodule }
	if !t.repo.history().Has(t.name, isFolder) {
		return writes.Decision{Refusal: t.refusal(noFolder)}
	}
	h := newHeld(change, t)
	return g.makeEarly(h, func() error { return g.mkdir(h, change.Mode&^h.caller.umask) })
}

// makeEarly calls create, once what git has removed from its place is really gone.
func (g *Gate) makeEarly(h *held, create func() error) writes.Decision {
	inTheWay := g.take(func(other *held) bool { return fsat.Within(other.path, h.path) })
	defer closeAll(inTheWay)
	for _, other := range inTheWay {
		// What is at the path itself is replaced, so no commit need lack it.
		if refusal := other.check(); refusal != nil && other.path != h.path {
			return writes.Decision{Refusal: refusal}
		}
		g.reversals = append(g.reversals, other.restorer())
		if err := g.remove(other); err != nil {
			return writes.Decision{Refusal: other.failure(err)}
		}
	}
	if err := create(); err != nil {
		g.settleEarly(h.repo, false)
		return writes.Decision{Refusal: h.failure(err)}
	}
	g.reversals = append(g.reversals, h.remover())
	return writes.Decision{Deferred: done}
}

// remover returns what would take the new file away.
func (h *held) remover() *reversal {
	r := &reversal{target: h.target, caller: h.caller}
	r.old, _ = fsat.Host.Stat(h.path)
	return r
}

// restorer returns what would bring the old file back.
func (h *held) restorer() *reversal {
	r := &reversal{target: h.target, caller: h.caller, perm: h.old.Perm() & 0o777, restores: true}
	switch {
	case h.old.IsDir():
		r.mode = objects.Folder
	case h.old.IsLink():
		r.mode = objects.Symlink
		r.link, _ = fsat.Host.Readlink(h.path) // what is not read is not installed
	case h.old.Exists():
		r.mode = fileMode(r.perm)
		r.memory, _, _ = fsat.Host.OpenRegular(h.path)
	}
	return r
}

// settleEarly keeps or takes back the changes that were made in a repository ahead of its index.
func (g *Gate) settleEarly(repo *repository, keep bool) {
	isOwn := func(r *reversal) bool { return r.repo == repo }
	for _, r := range slices.Backward(g.reversals) {
		if !isOwn(r) {
			continue
		}
		// After a failure here the path is as some commit has it, and git has already failed.
		switch {
		case keep:
		case r.old.Exists():
			_ = g.remove(r)
		case r.mode == objects.Folder:
			_ = g.mkdir(r, r.perm)
		case r.mode != objects.Absent && r.check() == nil:
			_ = g.install(r)
		}
		r.close()
	}
	g.reversals = slices.DeleteFunc(g.reversals, isOwn)
}
