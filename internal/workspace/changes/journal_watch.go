package changes

import (
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/fsat"
)

// The broker sees a file opened, but neither written nor closed. So while the command has files open, a timer looks at
// them. Once one is closed its state is known, and any later change to it is somebody else's.

const (
	firstTick, slowestTick = 10 * time.Millisecond, 250 * time.Millisecond
	// A tick holds up the command's changes, so it looks at fewer files while those keep coming.
	filesWhenBusy, filesWhenQuiet = 4, 512
	// quietTicks is how many must have passed with no change.
	quietTicks = 10
	// syncDelay is how long an old version may stay unsynced, where they come too fast to wait for each.
	syncDelay = time.Second
)

type ticker struct {
	timer *time.Timer
	// delay is zero while the timer is not set.
	delay time.Duration
	// quiet counts the ticks since the last change.
	quiet    int
	lastSync time.Time
	// syncing counts the syncs that are under way.
	syncing sync.WaitGroup
}

// wake notes a change, and needs the lock.
func (j *Journal) wake() {
	t := &j.ticker
	t.quiet = 0
	switch {
	case t.timer == nil:
		t.timer, t.lastSync = time.AfterFunc(firstTick, j.tick), time.Now()
	case t.delay != firstTick:
		t.timer.Reset(firstTick)
	}
	t.delay = firstTick
}

func (j *Journal) tick() {
	j.mu.Lock()
	defer j.mu.Unlock()
	p, t := j.part, &j.ticker
	if p == nil {
		t.delay = 0
		return
	}
	count := filesWhenBusy
	if t.quiet >= quietTicks {
		count = filesWhenQuiet
	}
	if closedSome := p.noteClosed(count); !closedSome && t.quiet >= quietTicks {
		t.delay = min(2*max(t.delay, firstTick), slowestTick)
	}
	t.quiet++
	if p.behind && time.Since(t.lastSync) >= syncDelay {
		paths := p.takeUnsynced()
		p.behind, t.lastSync = false, time.Now()
		t.syncing.Go(func() { _ = j.state.Sync(paths...) }) // the end of the part syncs the blobs again
	}
	// After a kill, the log's time tells the run's changes from later ones.
	if len(p.writing) > 0 {
		_ = unix.Futimes(int(p.log.Fd()), nil) // a failure makes for a needless conflict
	} else if !p.idle {
		p.idle = true
		p.add(&entry{kind: entryIdle})
		_ = p.flush() // the next change tries again
	}
	if len(p.writing) == 0 && !p.behind {
		t.delay = 0
		return
	}
	t.delay = max(t.delay, firstTick)
	t.timer.Reset(t.delay)
}

// noteClosed looks at up to count of the open files, and reports whether it found any closed.
func (p *part) noteClosed(count int) (some bool) {
	for range min(count, len(p.writing)) {
		in := p.writing[0]
		p.writing = p.writing[1:]
		if len(in.names) > 0 && !in.lookIfClosed() {
			p.writing = append(p.writing, in)
			continue
		}
		in.open, some = false, true
	}
	return some
}

// lookIfClosed notes the state of a file that nobody has open for writing. Where there are no leases it cannot tell.
func (in *inode) lookIfClosed() (closed bool) {
	// While an editor has this one, cordon holds a lease on it to keep git waiting. Opening it would end that.
	if in.names[0].name == "git-rebase-todo" {
		return false
	}
	_ = onHost(in.names[0].place(), func(at location) error {
		now := statOrNone(at)
		closed = now.Identity != in.seen.Identity || !now.IsRegular()
		if closed {
			return nil // the name is no longer this file's
		}
		// Not through read, which would lend the owner a right that the command could see.
		f, _, err := at.dir.OpenRegular(at.name)
		if err != nil {
			return err
		}
		closed = takeReadLease(f) == nil
		if closed {
			now = statOrNone(location{fsat.Dir(f.Fd()), ""})
		}
		if closed && now.Identity == in.seen.Identity {
			in.seen = now
		}
		return f.Close()
	})
	return closed
}
