package plan

import (
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/fsat"
	"github.com/cordon/cordon/profiles"
)

// maxSearched bounds the search of a folder for protected names.
const maxSearched = 20000

// Caution says why a grant of a host path should not be proposed, in words that
// follow "it". It returns "" if there is no reason.
func (l *Live) Caution(spelled string, write bool) string {
	clear(l.files)
	p := l.resolve(spelled).path
	if fsat.Within(l.home, p) {
		return "is the home, or holds it"
	}
	if l.tooWide(p) {
		return "holds the settings, state or caches of every tool"
	}
	above := &l.tree.root
	var marks []*rule
	for name := range strings.FieldsFuncSeq(p, isSlash) {
		above = above.child(name)
		if above == nil {
			break
		}
		marks = append(marks, above.rules...)
	}
	has := func(k kind) bool { return slices.ContainsFunc(marks, func(r *rule) bool { return r.kind == k }) }
	isProtected := write && (has(kindProtect) || l.profileProtects(p) ||
		slices.ContainsFunc(l.protectedAnyway(), func(q string) bool { return fsat.Within(p, q) }))
	for at := p; write && at != "/" && at != l.workspace; at = path.Dir(at) {
		isProtected = isProtected || endsInProtectedName(at)
	}
	switch {
	case has(kindCredential):
		return "is a credential"
	case has(kindHide):
		return "is hidden by the profile"
	case isProtected:
		return "is protected"
	case p == l.workspace:
		return "" // what it holds is guarded in every run that may write it
	case above != nil && above.holds(kindCredential):
		return "is where credentials are kept"
	case above != nil && above.holds(kindHide):
		return "holds a hidden path"
	case write && slices.ContainsFunc(l.protectedAnyway(), func(q string) bool { return fsat.Within(q, p) }):
		return "holds a protected path"
	case write:
		return searchProtected(p)
	}
	return ""
}

func (n *node) holds(k kind) bool {
	return slices.ContainsFunc(n.children, func(c *node) bool { return c.has(k) || c.holds(k) })
}

// searchProtected looks for what a grant of root would leave open: protected
// names are guarded only at the top of a writable root.
func searchProtected(root string) string {
	searched := 0
	for queue := []string{root}; len(queue) > 0; queue = queue[1:] {
		entries, _ := local.ListPath(queue[0], fsat.NoLimit) // a file has none
		searched += len(entries)
		if searched > maxSearched {
			return "is too large to search for protected paths"
		}
		for _, e := range entries {
			switch p := join(queue[0], e.Name); {
			case isProtectedIn(root, p):
			case endsInProtectedName(p):
				return "holds " + p
			case e.Type == unix.S_IFDIR:
				queue = append(queue, p)
			}
		}
	}
	return ""
}

// protectedAnyway returns the paths that have no rule until something above them is writable.
func (l *Live) protectedAnyway() []string {
	if l.protected == nil {
		spelled := slices.Concat(l.profile.Files, l.Programs)
		for _, entry := range ProtectedInHome {
			spelled = append(spelled, l.expand(entry, l.Home)...)
		}
		for _, p := range spelled {
			l.protected = append(l.protected, l.resolve(p).path)
		}
	}
	return l.protected
}

// profileProtects reports whether one of the profile's protect rules covers a path that holds no link.
// A plan drops such a rule where nothing is writable, and a grant further down would outrank it.
func (l *Live) profileProtects(file string) bool {
	return slices.ContainsFunc(l.profile.Paths, func(r profiles.PathRule) bool {
		if r.Kind != profiles.Protect {
			return false
		}
		base, pattern := doublestar.SplitPattern(r.Path + "/**")
		rest, err := filepath.Rel(l.resolve(l.absolute(base)).path, file)
		return err == nil && filepath.IsLocal(rest) && doublestar.MatchUnvalidated(pattern, rest)
	})
}
