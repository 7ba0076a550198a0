package planted

import (
	"bytes"
	"path"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/fsat"
)

// The broker sees a file opened, and not what is written to it or when it is closed. So a timer looks at the file
// until no writer is left, and notes what it holds then. Any later difference is the user's, who may save in place.

const (
	firstSettleDelay = 2 * time.Millisecond
	maxSettleDelay   = 2 * time.Second
)

// mayHaveWriter reports whether some process may have a file open or mapped for writing.
// The kernel refuses a read lease then, and also where it has no leases.
func mayHaveWriter(file fsat.Dir) bool {
	// An open in this instant signals the holder. Go's runtime takes SIGURG in its stride.
	if _, err := unix.FcntlInt(uintptr(file), unix.F_SETSIG, int(unix.SIGURG)); err != nil {
		return true
	}
	if _, err := unix.FcntlInt(uintptr(file), unix.F_SETLEASE, unix.F_RDLCK); err != nil {
		return true
	}
	_, _ = unix.FcntlInt(uintptr(file), unix.F_SETLEASE, unix.F_UNLCK) // closing the file ends it too
	return false
}

// settleSoon needs mu.
func (l *Ledger) settleSoon(k key) {
	l.unsettled[k] = true
	if l.settleDelay == firstSettleDelay {
		return
	}
	l.settleDelay = firstSettleDelay
	if l.settling == nil {
		l.settling = time.AfterFunc(l.settleDelay, l.settleAll)
	} else {
		l.settling.Reset(l.settleDelay)
	}
}

// maxSettledAtOnce bounds how long the timer holds up the broker.
const maxSettledAtOnce = 64

func (l *Ledger) settleAll() {
	for _, e := range l.settleSome() {
		l.noteIfCommitted(e)
	}
}

// noteIfCommitted journals that git could have checked a settled file out. It reads git's objects, and so leaves mu free.
func (l *Ledger) noteIfCommitted(e *entry) {
	n := l.names()
	at, _ := n.classify(-1, "", e.path, nil)
	if n.IsCommitted == nil || at.class != settings && at.class != script || at.isExempt() {
		return
	}
	l.judging.Lock()
	defer l.judging.Unlock()
	isCurrent := func() bool { return l.entries[e.key] == e && l.journal.file != nil }
	l.mu.Lock()
	isWanted := isCurrent()
	l.mu.Unlock()
	if !isWanted {
		return
	}
	v, err := readVersion(fsat.Host, e.path)
	if err != nil || !bytes.Equal(v.summary(fileEntry), e.written) || !n.IsCommitted(e.path, v.mode&0o100 != 0, v.data) {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if isCurrent() {
		judged := *e
		judged.committed = true
		_ = l.put(judged) // at worst a recovery takes it for the command's
	}
}

// settleSome returns the file entries that have settled.
func (l *Ledger) settleSome() (files []*entry) {
	l.mu.Lock()
	defer l.mu.Unlock()
	tried, before := 0, len(l.unsettled)
	for k := range l.unsettled {
		if e := l.entries[k]; e == nil || l.settle(*e) {
			delete(l.unsettled, k)
		}
		if e := l.entries[k]; e != nil && e.settled && e.kind == fileEntry {
			files = append(files, e)
		}
		tried++
		if tried == maxSettledAtOnce {
			break
		}
	}
	if len(l.unsettled) == 0 {
		l.settleDelay = 0
		return files
	}
	if len(l.unsettled) == before {
		l.settleDelay = min(2*max(l.settleDelay, firstSettleDelay), maxSettleDelay)
	}
	l.settling.Reset(l.settleDelay)
	return files
}

// settle reports false if it is worth another try. An entry that never settles counts as the command's, whatever it holds.
func (l *Ledger) settle(e entry) bool {
	// The lease would fail an open that does not wait, as touch's does not.
	for _, rec := range l.inProgress {
		if _, isChanging := rec.replaced[e.key]; isChanging {
			return false
		}
	}
	name := e.path
	if e.kind == gitFileEntry {
		name = path.Join(e.path, e.name)
	}
	file, info, err := fsat.Host.OpenRegular(name)
	if err != nil {
		return true
	}
	defer func() { _ = file.Close() }() // it was only read
	if info.Identity != e.file || info.Size > maxFile || e.kind == gitFileEntry && info.Size > maxSettledConfig {
		return true
	}
	if info.Links > 1 || mayHaveWriter(fsat.Dir(file.Fd())) {
		return false
	}
	v := version{data: make([]byte, info.Size+1)}
	// A write that came before the lease may have changed the size.
	if n, _ := file.ReadAt(v.data, 0); int64(n) != info.Size {
		return false
	}
	v.data = v.data[:info.Size]
	e.settled, e.written = true, v.summary(e.kind)
	_ = l.put(e) // at worst a recovery takes it for the command's
	return true
}

// maxSettledConfig bounds the memory that a flood of repositories takes.
const maxSettledConfig = 4 << 10
