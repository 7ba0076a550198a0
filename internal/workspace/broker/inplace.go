package broker

import (
	"bytes"
	"crypto/sha256"
	"io"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/fsat"
	"github.com/cordon/cordon/internal/workspace/writes"
)

const (
	// maxInPlace bounds a file that a rename writes in place.
	maxInPlace = 64 << 20
	// latePoll is how often a renamed file that is still open is looked at.
	latePoll = 10 * time.Millisecond
)

// inPlace makes target hold what source does.
type inPlace struct {
	source, target *os.File
	// seen describes source at the last copy, and sum is its hash.
	seen fsat.Info
	sum  [sha256.Size]byte
}

// saveInPlace opens the file at a place as the command could, so that the gates and recorders see it, and fills it.
func (c *call) saveInPlace(source fsat.Dir, at place) error {
	own, err := unix.FcntlInt(uintptr(source), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return err
	}
	copier := &inPlace{source: os.NewFile(uintptr(own), at.inside)}
	if err := c.attemptOwn(request{kind: open, flags: unix.O_WRONLY}, at.inside); err != nil {
		copier.close()
		return err
	}
	copier.target, c.result = os.NewFile(uintptr(c.result.fd), at.inside), openedFile{}
	return c.single.late.start(at.inside, copier)
}

// update reports whether the source can change no more.
func (p *inPlace) update() (done bool, err error) {
	// The kernel grants a read lease only on a file that nobody has open for writing.
	if _, err := unix.FcntlInt(p.source.Fd(), unix.F_SETLEASE, unix.F_RDLCK); err == nil {
		_, _ = unix.FcntlInt(p.source.Fd(), unix.F_SETLEASE, unix.F_UNLCK)
		done = true
	}
	now, err := fsat.Dir(p.source.Fd()).Stat("")
	switch {
	case err != nil, now == p.seen && !done:
		return done, err
	case now.Size > maxInPlace:
		return done, unix.EFBIG
	}
	var data bytes.Buffer
	if _, err := data.ReadFrom(io.NewSectionReader(p.source, 0, now.Size)); err != nil {
		return done, err
	}
	sum := sha256.Sum256(data.Bytes())
	if sum != p.sum {
		err = overwrite(p.target, data.Bytes())
	}
	p.seen, p.sum = now, sum
	return done, err
}

// overwrite takes the space first, so that a full disk leaves the old contents whole.
func overwrite(file *os.File, data []byte) error {
	size := int64(len(data))
	if err := unix.Fallocate(int(file.Fd()), unix.FALLOC_FL_KEEP_SIZE, 0, size); err == unix.ENOSPC || err == unix.EDQUOT {
		return err
	}
	if _, err := file.WriteAt(data, 0); err != nil {
		return err
	}
	return file.Truncate(size)
}

func (p *inPlace) close() {
	_ = p.source.Close()
	_ = p.target.Close() // it may be nil
}

// lateWrites follows the files that were renamed while they were open. A program may flush its buffer only afterwards.
type lateWrites struct {
	// active says that byTarget is not empty.
	active   atomic.Bool
	mu       sync.Mutex
	byTarget map[string]*inPlace
	failed   map[string]error
	timer    *time.Timer
}

// start makes the first copy, and takes the copier over.
func (l *lateWrites) start(target string, copier *inPlace) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.drop(target)
	done, err := copier.update()
	if done || err != nil {
		copier.close()
		return err
	}
	if l.byTarget == nil {
		l.byTarget, l.failed, l.timer = map[string]*inPlace{}, map[string]error{}, time.AfterFunc(latePoll, l.update)
	}
	l.byTarget[target] = copier
	l.active.Store(true)
	l.timer.Reset(latePoll)
	return nil
}

func (l *lateWrites) drop(target string) {
	if copier := l.byTarget[target]; copier != nil {
		copier.close()
		delete(l.byTarget, target)
	}
	l.active.Store(len(l.byTarget) > 0)
}

// update also comes before each call, so that the command's writes keep their order.
func (l *lateWrites) update() {
	if !l.active.Load() {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	for target, copier := range l.byTarget {
		done, err := copier.update()
		if err != nil {
			l.failed[target] = err
		}
		if done || err != nil {
			l.drop(target)
		}
	}
	l.timer.Reset(latePoll)
}

// finish makes the last copies, and returns those that have failed.
func (l *lateWrites) finish() (failed []*writes.Refusal) {
	l.update()
	l.mu.Lock()
	defer l.mu.Unlock()
	for target := range l.byTarget {
		l.drop(target)
	}
	for target, err := range l.failed {
		failed = append(failed, &writes.Refusal{Path: target, Rule: "what was written after its rename is lost: " + err.Error()})
	}
	clear(l.failed)
	return failed
}
