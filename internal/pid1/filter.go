package pid1

import "fmt"

// loadFilter loads the filter that notifies, and returns its listener; or, where
// the kernel gives none, the plain one. From then until the supervisor has the
// listener, init must make no call that is watched.
func loadFilter(spec *Spec) (listeners []int, err error) {
	if len(spec.Watching) > 0 {
		if listener, err := spec.Watching.Listen(); err == nil {
			return []int{listener}, nil
		}
	}
	if len(spec.Filter) > 0 {
		if err := spec.Filter.Load(); err != nil {
			return nil, fmt.Errorf("load the seccomp filter: %w", err)
		}
	}
	return nil, nil
}
