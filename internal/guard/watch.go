package guard

import (
	"path/filepath"
	"sync"
	"time"

	"github.com/cordon/cordon/internal/fsat"
)

const (
	// gracePeriod lets a checkout finish writing a protected folder before it is moved.
	gracePeriod = 50 * time.Millisecond
	// scanInterval, the least time between two scans, keeps a busy directory from costing a core.
	scanInterval = 2 * time.Millisecond
	// pollInterval applies where a directory cannot be watched.
	pollInterval = 20 * time.Millisecond
)

// watcher uses dnotify, not inotify: a user has only 128 inotify instances,
// and closing one waits milliseconds for a grace period. Its signal names no
// file, so each one brings a scan of all entries.
type watcher struct {
	*Guard
	// mu is held by whoever uses the Guard while the watch lasts.
	mu         sync.Mutex
	dnotify    *dnotify
	quit, done chan struct{}
	watched    map[watchKey]watchedDir
	mustPoll   bool
	// hasSpared says that the last scan of all entries has left an empty folder, whose contents no signal would tell of.
	hasSpared bool
	// undelivered are the notes that no caller has had yet.
	undelivered []error
}

type watchKey struct {
	root int
	path string
}

type watchedDir struct {
	dir fsat.Dir
	was fsat.Identity
}

// Watch starts to check the listed paths. If the run must end, abort is
// called, once and from another goroutine. An error means that a watched path
// changed before the command started.
func (g *Guard) Watch(abort func(error)) error {
	if len(g.roots) == 0 && len(g.gitDirs) == 0 {
		return nil
	}
	w := &watcher{
		Guard: g, dnotify: startDnotify(), quit: make(chan struct{}), done: make(chan struct{}),
		watched: map[watchKey]watchedDir{},
	}
	g.watcher = w
	w.watchRoots()
	for _, r := range g.roots {
		for _, e := range r.Entries {
			if e.Action < Protected && !r.unchanged(e) {
				close(w.done)
				return changed(filepath.Join(r.Path, e.Path))
			}
		}
	}
	go func() {
		defer close(w.done)
		if err := w.loop(); err != nil {
			abort(err)
		}
	}()
	return nil
}

func (w *watcher) loop() error {
	var due, poll <-chan time.Time
	for {
		poll = nil
		if w.mustPoll {
			poll = time.After(pollInterval)
		}
		all := false
		select {
		case <-w.quit:
			return nil
		case <-w.dnotify.changes:
		case <-poll:
		case <-due:
			all = true
		}
		if all {
			due = nil
		} else if due == nil {
			due = time.After(gracePeriod)
		}
		w.mu.Lock()
		err := w.scan(all)
		if notes := w.quarantine.TakeNotes(); !w.subscribers.publish(notes) {
			w.undelivered = append(w.undelivered, notes...)
		}
		w.mu.Unlock()
		if err != nil {
			return err
		}
		if due == nil && w.hasSpared {
			due = time.After(gracePeriod)
		}
		select {
		case <-w.quit:
			return nil
		case <-time.After(scanInterval):
		}
	}
}

func (w *watcher) scan(all bool) error {
	w.watchRoots()
	w.hasSpared = w.hasSpared && !all
	for _, r := range w.roots {
		for _, e := range r.Entries {
			switch {
			case w.paused || e.Action == Protected && !all:
			case e.Action == Protected && r.isEmptyFolder(e):
				// It runs nothing, and may be a mount point that an inner sandbox, such as Codex's, is about to use.
				w.hasSpared = true
			default:
				if err := w.checkEntry(r, e); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

// watchRoots watches each existing directory on the way to an entry.
func (w *watcher) watchRoots() {
	seen := map[watchKey]bool{}
	for i, r := range w.roots {
		for _, e := range r.Entries {
			for key := (watchKey{i, filepath.Dir(e.Path)}); !seen[key]; key.path = filepath.Dir(key.path) {
				seen[key] = true
				w.watchDir(r, key)
			}
		}
	}
}

func (w *watcher) watchDir(r root, key watchKey) {
	if old, known := w.watched[key]; known {
		if info, _ := r.dir.Stat(key.path); info.Identity == old.was {
			return
		}
		old.dir.Close()
		delete(w.watched, key)
	}
	dir, err := r.dir.Sub(key.path)
	if err != nil {
		w.mustPoll = w.mustPoll || !fsat.Absent(err)
		return
	}
	info, _ := dir.Stat("")
	w.watched[key] = watchedDir{dir, info.Identity}
	w.notify(dir, namesChanged)
}

func (w *watcher) notify(dir fsat.Dir, events int) {
	if w.dnotify.watch(dir, events) != nil {
		w.mustPoll = true
	}
}

func (w *watcher) stop() []error {
	close(w.quit)
	<-w.done
	for _, watched := range w.watched {
		watched.dir.Close()
	}
	w.dnotify.stop()
	return w.notes()
}

func (w *watcher) notes() (notes []error) {
	notes, w.undelivered = w.undelivered, nil
	return notes
}
