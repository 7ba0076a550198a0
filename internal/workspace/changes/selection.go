package changes

import (
	"fmt"
	"path"
	"strings"
)

// selection is the paths that the user named. With none, it holds every path.
// A look-up costs the depth of a path, however many were named.
type selection struct {
	paths []string
	// matched has an entry for each named path: whether a change was found at or below it.
	matched map[string]bool
	// above holds the folders that lead to named paths.
	above map[string]bool
}

// newSelection takes clean, absolute paths.
func newSelection(paths []string) selection {
	s := selection{paths, map[string]bool{}, map[string]bool{}}
	for _, p := range paths {
		s.matched[p] = false
		addParents(s.above, p)
	}
	return s
}

func addParents(set map[string]bool, p string) {
	for dir := path.Dir(p); !set[dir]; dir = path.Dir(dir) {
		set[dir] = true
	}
}

func (s selection) isAll() bool { return len(s.paths) == 0 }

// take reports whether full lies at or below a named path. If it is a change, those paths count as matched.
func (s selection) take(full string, isChange bool) bool {
	if s.isAll() {
		return true
	}
	found := false
	for dir := full; ; dir = path.Dir(dir) {
		if before, named := s.matched[dir]; named {
			found, s.matched[dir] = true, before || isChange
		}
		if dir == "/" {
			return found
		}
	}
}

// unmatched returns the named paths at which take has seen no change.
func (s selection) unmatched() (paths []string) {
	for _, p := range s.paths {
		if !s.matched[p] {
			paths = append(paths, p)
		}
	}
	return paths
}

// listPaths names the first few paths, for a message.
func listPaths(paths []string) string {
	const most = 10
	if len(paths) <= most {
		return strings.Join(paths, ", ")
	}
	return fmt.Sprintf("%s, and %d more", strings.Join(paths[:most], ", "), len(paths)-most)
}
