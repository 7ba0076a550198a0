package guard

import (
	"bytes"
	"path/filepath"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/fault"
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
	// configWatch is an inotify instance on the git stand-ins, or -1.
	configWatch int
	triedConfig bool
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
	if len(g.roots) == 0 && len(g.mirrors) == 0 {
		return nil
	}
	w := &watcher{
		Guard: g, dnotify: startDnotify(), quit: make(chan struct{}), done: make(chan struct{}),
		watched: map[watchKey]watchedDir{}, configWatch: -1,
	}
	g.watcher = w
	w.watchGit()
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
	for again := len(w.mirrors) > 0; ; again = false {
		poll = nil
		if w.mustPoll || again {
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
		if !w.subscribers.publish(w.quarantine.notes) {
			w.undelivered = append(w.undelivered, w.quarantine.notes...)
		}
		w.quarantine.notes = nil
		w.mu.Unlock()
		if err != nil {
			return err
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
	for _, r := range w.roots {
		for _, e := range r.Entries {
			if !w.paused && (all || e.Action != Protected) {
				if err := w.checkEntry(r, e); err != nil {
					return err
				}
			}
		}
	}
	// What is held back now is tried again when its lock goes, and at the end.
	for _, mirror := range w.mirrors {
		mirror.Sync()
	}
	w.readConfigWatch()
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

func (w *watcher) watchGit() {
	if len(w.mirrors) == 0 {
		return
	}
	// Git's lock on the config is gone too soon for a scan, so its name has to
	// come with the event. This only serves a hint, so it may fail.
	w.configWatch, _ = unix.InotifyInit1(unix.IN_CLOEXEC | unix.IN_NONBLOCK)
	for i, mirror := range w.mirrors {
		w.notify(mirror.Real, namesChanged|dataChanged)
		w.notify(mirror.StandIn, namesChanged|dataChanged)
		_, _ = unix.InotifyAddWatch(w.configWatch,
			ScratchPath(w.quarantine.store.Path, w.id, StandInName(i)), unix.IN_CREATE)
	}
}

func (w *watcher) readConfigWatch() {
	var events [4096]byte
	for tries := 0; tries < 64 && w.configWatch >= 0; tries++ {
		n, err := unix.Read(w.configWatch, events[:])
		if err != nil {
			return
		}
		w.triedConfig = w.triedConfig || bytes.Contains(events[:n], []byte("\x00config.lock\x00"))
	}
}

func (w *watcher) stop() []error {
	close(w.quit)
	<-w.done
	for _, watched := range w.watched {
		watched.dir.Close()
	}
	for _, mirror := range w.mirrors {
		w.dnotify.unwatch(mirror.Real)
		w.dnotify.unwatch(mirror.StandIn)
	}
	w.dnotify.stop()
	if w.configWatch >= 0 {
		w.readConfigWatch()
		_ = unix.Close(w.configWatch)
	}
	return w.notes()
}

func (w *watcher) notes() (notes []error) {
	notes, w.undelivered = w.undelivered, nil
	if w.triedConfig {
		w.triedConfig = false
		notes = append(notes, fault.New(
			"git could not change the repository's config, which --git commit protects; branch tracking is kept there too",
			"if git switch stopped half way, git switch BRANCH finishes it; use git's --no-track, "+
				"make the change outside (git branch -u, git config), or run with --git write"))
	}
	return notes
}
