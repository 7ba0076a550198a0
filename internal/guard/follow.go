package guard

import (
	"slices"
	"sync"
)

// followers are those who hear of each file at the moment when it is moved.
type followers struct {
	mu  sync.Mutex
	all []*follower
}

type follower struct {
	hear     func(error)
	attended bool
	// heard, if set, closes once all that it was told has been heard.
	heard chan struct{}
}

// Follow calls hear, in order and from another goroutine, for each file that is moved while commands run.
// attended says that this reaches a caller, and not just a log: Review and End then do not repeat it.
// stop returns after the last call. It may follow End.
func (g *Guard) Follow(attended bool, hear func(error)) (stop func()) {
	list, f := &g.followers, &follower{hear: hear, attended: attended}
	list.mu.Lock()
	defer list.mu.Unlock()
	list.all = append(list.all, f)
	return func() {
		list.mu.Lock()
		list.all = slices.DeleteFunc(list.all, func(other *follower) bool { return other == f })
		heard := f.heard
		list.mu.Unlock()
		if heard != nil {
			<-heard
		}
	}
}

// tell reports whether a caller gets the notes. It does not wait for the followers: the
// command could otherwise hold up the watch, by filling the pipe that they write to.
func (list *followers) tell(notes []error) bool {
	list.mu.Lock()
	defer list.mu.Unlock()
	if len(notes) == 0 {
		return false
	}
	for _, f := range list.all {
		earlier, heard := f.heard, make(chan struct{})
		f.heard = heard
		go func() {
			defer close(heard)
			if earlier != nil {
				<-earlier
			}
			for _, note := range notes {
				f.hear(note)
			}
		}()
	}
	return slices.ContainsFunc(list.all, func(f *follower) bool { return f.attended })
}
