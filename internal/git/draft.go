package git

import (
	"errors"
	"io"
	"os"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/fsat"
	"github.com/cordon/cordon/internal/workspace/writes"
)

const (
	maxDraft  = 16 << 20
	maxDrafts = 16
	// draftPoll is how often the drafts are looked at, while there are any. One lasts for about as long.
	draftPoll = 2 * time.Millisecond
	// idleDraftPoll applies to a draft that has been kept open for a second.
	idleDraftPoll = 100 * time.Millisecond
)

// draft is a vetted file that is written in place, as git writes a rebase's options and an editor its list.
// The command gets a file in memory, and the real one only ever holds what has been vetted. The broker sees neither
// the close nor the next read, so cordon holds a lease on the real file: whoever opens it waits until it is filled.
type draft struct {
	site
	// written is what the command writes to, opened anew for reading.
	written, real *os.File
	// isNew says that there was no such file before, and leased that the lease is still held.
	isNew, leased bool
}

// openDraft returns the descriptor that the command gets in place of the file's.
func (g *Gate) openDraft(c *writes.Change, at site) (fd int, err error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if len(g.drafts) == maxDrafts {
		oldest := g.drafts[0]
		g.settle(func(d *draft) bool { return d == oldest })
	}
	d := &draft{site: at, isNew: c.Op == writes.Create}
	var old []byte
	perm := c.Info.Perm()
	if d.isNew {
		perm = c.Mode &^ c.Caller.Umask()
	} else if old, err = c.Dir.ReadFile(c.Name, maxDraft); err != nil {
		return -1, err
	}
	if d.written, fd, err = openInMemory(old, c.Flags); err != nil {
		return -1, err
	}
	if at.role == commonFile {
		old = []byte(commonPath)
	}
	err = place(c.Dir, c.Name, contents{data: old, perm: perm, isNew: d.isNew}, func(file *os.File) (err error) {
		d.real, d.leased, err = lease(file)
		// Git follows its own writes with another change, which publishes them. An editor does not.
		if err == nil && !d.leased && at.name == "rebase-merge/git-rebase-todo" {
			return refusal(at.path, errors.New("on this file system it can be replaced, but not edited in place"))
		}
		return err
	})
	if err != nil {
		d.close()
		fsat.Dir(fd).Close()
		return -1, err
	}
	g.drafts = append(g.drafts, d)
	g.drafting.Store(true)
	go g.follow(d)
	return fd, nil
}

// openInMemory makes a file that holds old, and opens it twice: for reading, and as flags say.
func openInMemory(old []byte, flags int) (reader *os.File, fd int, err error) {
	memory, err := unix.MemfdCreate("git", unix.MFD_CLOEXEC)
	if err != nil {
		return nil, -1, err
	}
	first := os.NewFile(uintptr(memory), "draft")
	defer func() { _ = first.Close() }() // it is in memory
	if _, err = first.Write(old); err != nil {
		return nil, -1, err
	}
	if reader, err = os.Open(fsat.Dir(memory).ProcPath()); err != nil {
		return nil, -1, err
	}
	fd, err = unix.Open(fsat.Dir(memory).ProcPath(), flags&(unix.O_ACCMODE|unix.O_APPEND|unix.O_TRUNC)|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, -1, errors.Join(err, reader.Close())
	}
	return reader, fd, nil
}

// lease returns a copy of file's descriptor, with a write lease if the file system has those.
func lease(file *os.File) (kept *os.File, leased bool, err error) {
	fd, err := unix.FcntlInt(file.Fd(), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return nil, false, err
	}
	_, err = unix.FcntlInt(uintptr(fd), unix.F_SETLEASE, unix.F_WRLCK)
	_, _ = unix.FcntlInt(uintptr(fd), unix.F_SETOWN, 0) // no SIGIO, since it is polled
	return os.NewFile(uintptr(fd), file.Name()), err == nil, nil
}

// follow publishes a draft once it is closed, or somebody waits to read it.
func (g *Gate) follow(d *draft) {
	for began, pending := time.Now(), true; pending; {
		if time.Since(began) < time.Second {
			time.Sleep(draftPoll)
		} else {
			time.Sleep(idleDraftPoll)
		}
		g.mu.Lock()
		pending = slices.Contains(g.drafts, d)
		if pending && (d.isClosed() || d.isAwaited()) {
			g.settle(func(*draft) bool { return false })
		}
		g.mu.Unlock()
	}
}

// Unpublished implements writes.Publisher.
func (g *Gate) Unpublished() bool { return g.drafting.Load() }

// Publish covers what the lease does not: stat does not wait for one, and git reads a .git file by the size that
// stat gave it. Each git opens /dev/null for writing as it starts, which brings the broker here in time.
func (g *Gate) Publish() {
	g.mu.Lock()
	defer g.mu.Unlock()
	if slices.ContainsFunc(g.drafts, (*draft).isClosed) {
		g.settle(func(*draft) bool { return false })
	}
}

// isClosed asks for a read lease, which the kernel refuses while anybody has the file open for writing.
func (d *draft) isClosed() bool {
	_, err := unix.FcntlInt(d.written.Fd(), unix.F_SETLEASE, unix.F_RDLCK)
	if err == nil {
		_, _ = unix.FcntlInt(d.written.Fd(), unix.F_SETLEASE, unix.F_UNLCK) // its close would do that too
	}
	return err == nil
}

func (d *draft) isAwaited() bool {
	held, _ := unix.FcntlInt(d.real.Fd(), unix.F_GETLEASE, 0)
	return d.leased && held != unix.F_WRLCK
}

// settle publishes what the drafts hold so far. It ends those that are closed, and those that mustEnd.
func (g *Gate) settle(mustEnd func(*draft) bool) {
	g.drafts = slices.DeleteFunc(g.drafts, func(d *draft) bool {
		ends, awaited := mustEnd(d) || d.isClosed(), d.isAwaited()
		err := g.publish(d)
		switch {
		case ends && err != nil:
			g.discarded = refusal(d.path, err)
			if info, _ := fsat.Dir(d.real.Fd()).Stat(""); d.isNew && info.Size == 0 {
				removeIfSame(d.path, info.Identity)
			}
			d.close()
		case ends:
			d.close()
		case awaited:
			_, _ = unix.FcntlInt(d.real.Fd(), unix.F_SETLEASE, unix.F_UNLCK) // or else the kernel ends it
			d.leased = false
		}
		return ends
	})
	g.drafting.Store(len(g.drafts) > 0)
}

func (g *Gate) publish(d *draft) error {
	defer g.releaseSubmodules()
	written, err := io.ReadAll(io.NewSectionReader(d.written, 0, maxDraft+1))
	if err != nil {
		return err
	}
	if len(written) > maxDraft {
		return errors.New("it is larger than 16 MiB")
	}
	if written, err = g.vet(d.site, -1, written); err != nil || d.role == commonFile {
		return err
	}
	// Emptied first: the new text over the end of the old could spell anything.
	if err = d.real.Truncate(0); err == nil {
		_, err = d.real.WriteAt(written, 0)
	}
	return err
}

func (d *draft) close() {
	_ = d.written.Close()
	_ = d.real.Close() // which ends the lease. A nil file only returns an error.
}
