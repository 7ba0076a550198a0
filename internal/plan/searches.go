package plan

// searches holds the results that take time in proportion to the workspace. A plan that only
// tries a fix out takes them from the plan that refused, since a command may be waiting.
type searches map[search][][]string

type search struct {
	kind searchKind
	// of names what was searched.
	of string
}

type searchKind uint8

const (
	globMatches searchKind = iota
	untrackedFiles
	submodules
	gitSettings
)

// search returns the earlier plan's result, or else runs the search. The caller must not change the result.
func (p *planner) search(kind searchKind, of string, run func() [][]string) [][]string {
	key := search{kind, of}
	if result, ok := p.earlier[key]; ok {
		return result
	}
	p.searches[key] = run()
	return p.searches[key]
}
