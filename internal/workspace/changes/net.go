package changes

import (
	"maps"
	"slices"
)

// maxListed bounds the changes in a command's result.
const maxListed = 10_000

// netChanges adds up the changes of a journal's parts.
type netChanges struct {
	byPath map[string]step
	cut    bool
}

func (n *netChanges) add(st step) {
	if _, differs := st.change(); !differs {
		return
	}
	if earlier, found := n.byPath[st.full()]; found {
		st.before = earlier.before
	} else if len(n.byPath) >= maxListed {
		n.cut = true
		return
	}
	if n.byPath == nil {
		n.byPath = map[string]step{}
	}
	n.byPath[st.full()] = st
}

func (n *netChanges) list() (list []Change, cut bool) {
	for _, full := range slices.Sorted(maps.Keys(n.byPath)) {
		if change, differs := n.byPath[full].change(); differs {
			list = append(list, change)
		}
	}
	return list, n.cut
}
