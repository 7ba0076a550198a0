package plan

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/internal/fsat"
)

// Each hidden or protected path costs a mount. A rule on a folder costs one, but also keeps the command
// from adding files there: "migrations/*" must not. So only many matches are collapsed into their folder.
const (
	// manyMatches is the most that a folder keeps apart, if they are all that it holds.
	manyMatches = 1_000
	// maxMatches bounds the matches of globs that are left to mount.
	maxMatches = 10_000
)

// match is a path that a hide or protect rule applies to.
type match struct {
	path string
	rule *rule
	// named is set if the rule spells the path out. The path of any other holds no link, but may be one.
	named bool
}

// coverage finds the folders that hold nothing but the matches of one kind of rule.
type coverage struct {
	*planner
	matched map[string]bool
	// below counts the matches below each folder.
	below map[string]int
	// covered remembers the answers of covers. plain are the entries that it saw to be no folder and no link.
	covered, plain map[string]bool
}

// collapse replaces the matches that fill a folder with a match of that folder.
// They are all of one kind of rule. whole are the folders that a glob ending in ** means.
func (p *planner) collapse(matches []match, whole map[string]*rule) ([]match, error) {
	if len(whole) == 0 && len(matches) <= manyMatches {
		return matches, nil
	}
	c := p.newCoverage(matches)
	folders := c.choose(len(matches))
	maps.DeleteFunc(folders, func(dir string, _ *rule) bool { return whole[dir] != nil })
	for dir, r := range whole {
		if c.covers(dir) {
			folders[dir] = r
		}
	}
	var kept []match
	mounted := 0
	for _, m := range matches {
		dir := enclosing(folders, c.hostPath(m))
		if dir != "" && folders[dir] == nil {
			folders[dir] = m.rule
		}
		switch {
		case m.named:
		case dir == "" || !c.plain[m.path] && !fsat.Within(p.resolve(m.path).path, dir):
			mounted++
		case m.rule == folders[dir] && c.plain[m.path] && !p.hasNode(m.path):
			continue
		}
		// In a collapsed folder it takes no mount. It may outrank a grant of the same path, or lead out by a link.
		kept = append(kept, m)
	}
	if mounted > maxMatches {
		return nil, fault.New(fmt.Sprintf("the globs in hide or protect match more than %d files, in folders that hold others too", maxMatches),
			"name their folders instead, or move them into one of their own")
	}
	for _, dir := range slices.Sorted(maps.Keys(folders)) {
		if r := folders[dir]; r != nil {
			kept = append(kept, match{path: dir, rule: r})
		}
	}
	return kept, nil
}

// collapseReads protects the writable folders that read rules fill, so that those need no mount each.
// A grant itself is never collapsed: that would grant what the folder comes to hold.
func (p *planner) collapseReads() error {
	var reads []match
	for _, g := range p.granted {
		if g.rule.kind == kindRead && p.writable(g.found.path) {
			protect := *g.rule
			protect.kind, protect.source = kindProtect, ""
			reads = append(reads, match{path: g.found.path, rule: &protect, named: true})
		}
	}
	collapsed, err := p.collapse(reads, nil)
	for _, m := range collapsed {
		if !m.named {
			p.place(m.path, m.rule)
		}
	}
	return err
}

func (p *planner) newCoverage(matches []match) *coverage {
	c := &coverage{
		planner: p, matched: make(map[string]bool, len(matches)), below: map[string]int{},
		covered: map[string]bool{}, plain: map[string]bool{},
	}
	for _, m := range matches {
		c.matched[c.hostPath(m)] = true
	}
	for file := range c.matched {
		for dir := path.Dir(file); dir != "/"; dir = path.Dir(dir) {
			c.below[dir]++
		}
	}
	return c
}

func (p *planner) hostPath(m match) string {
	if m.named {
		return p.resolve(m.path).path
	}
	return path.Clean(m.path)
}

// choose returns the folders to collapse, as keys: the large ones, and then as many as the limit calls for.
// Large means over manyMatches. The limit is maxMatches, for all the matches together.
func (c *coverage) choose(total int) map[string]*rule {
	folders := map[string]*rule{}
	candidates := maps.Clone(c.below)
	for dir, count := range c.below {
		if parent := path.Dir(dir); c.below[parent] == count {
			delete(candidates, parent) // it would save no more, and restrict more
		}
	}
	largestFirst := slices.SortedFunc(maps.Keys(candidates), func(a, b string) int {
		return cmp.Or(c.below[b]-c.below[a], cmp.Compare(a, b))
	})
	for _, dir := range largestFirst {
		count := c.below[dir]
		if count == 1 || count <= manyMatches && total <= maxMatches {
			break
		}
		if enclosing(folders, dir) == "" && c.covers(dir) {
			folders[dir] = nil
			total -= count - 1
		}
	}
	return folders
}

// covers reports whether a rule on dir can stand for the matches below it.
func (c *coverage) covers(dir string) bool {
	covered, known := c.covered[dir]
	if !known {
		covered = !c.hasOwnAccess(dir) && c.holdsOnlyMatches(dir)
		c.covered[dir] = covered
	}
	return covered
}

func (c *coverage) holdsOnlyMatches(dir string) bool {
	entries, err := local.ListPath(dir, maxWalked)
	if err != nil {
		return false
	}
	for _, e := range entries {
		file := join(dir, e.Name)
		c.plain[file] = e.Type != unix.S_IFDIR && e.Type != unix.S_IFLNK
		switch {
		case e.Type != unix.S_IFDIR:
			if !c.matched[file] {
				return false
			}
		case c.below[file] > 0:
			if !c.covers(file) && !c.matched[file] {
				return false
			}
		case !c.matched[file]:
			if _, err := local.ListPath(file, 0); err != nil { // an empty folder spoils nothing
				return false
			}
		}
	}
	return true
}

// hasOwnAccess reports whether the command starts in dir, or another rule gives access to dir itself.
// At one path the later layer wins, so a rule on that folder might restrict nothing.
func (p *planner) hasOwnAccess(dir string) bool {
	_, n := p.tree.at(dir)
	return dir == p.Plan.Dir || n != nil && slices.ContainsFunc(n.rules, func(r *rule) bool {
		return r.kind < kindProtect && r.kind != kindCredential
	})
}

func (p *planner) hasNode(file string) bool {
	_, n := p.tree.at(file)
	return n != nil
}

// enclosing returns the nearest of folders that file lies below, or "".
func enclosing(folders map[string]*rule, file string) string {
	for dir := path.Dir(file); dir != "/"; dir = path.Dir(dir) {
		if _, ok := folders[dir]; ok {
			return dir
		}
	}
	return ""
}
