package guard

import (
	"slices"
	"sync"
)

// subscribers are the callbacks that are told of each file at the moment when it is moved.
type subscribers struct {
	mu  sync.Mutex
	all []*subscriber
}

type subscriber struct {
	callback      func(error)
	reachesCaller bool
	// delivered, if set, closes once the callback has had every note so far.
	delivered chan struct{}
}

// Follow calls callback, in order and from another goroutine, for each file that is moved while commands run.
// reachesCaller says that this reaches a caller, and not just a log: Checkpoint and End then do not repeat it.
// stop returns after the last call. It may follow End.
func (g *Guard) Follow(reachesCaller bool, callback func(error)) (stop func()) {
	list, f := &g.subscribers, &subscriber{callback: callback, reachesCaller: reachesCaller}
	list.mu.Lock()
	defer list.mu.Unlock()
	list.all = append(list.all, f)
	return func() {
		list.mu.Lock()
		list.all = slices.DeleteFunc(list.all, func(other *subscriber) bool { return other == f })
		delivered := f.delivered
		list.mu.Unlock()
		if delivered != nil {
			<-delivered
		}
	}
}

// publish reports whether a caller gets the notes. It does not wait for the subscribers: the
// command could otherwise hold up the watch, by filling the pipe that they write to.
func (list *subscribers) publish(notes []error) bool {
	list.mu.Lock()
	defer list.mu.Unlock()
	if len(notes) == 0 {
		return false
	}
	for _, f := range list.all {
		earlier, delivered := f.delivered, make(chan struct{})
		f.delivered = delivered
		go func() {
			defer close(delivered)
			if earlier != nil {
				<-earlier
			}
			for _, note := range notes {
				f.callback(note)
			}
		}()
	}
	return slices.ContainsFunc(list.all, func(f *subscriber) bool { return f.reachesCaller })
}
