package git

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/fsat"
)

// Finish is the last Sync, once the sandbox has ended. What may not reach the
// real directory goes to take.
func (m *Mirror) Finish(take QuarantineFunc) (err error) {
	_ = unix.Fchmod(int(m.StandIn), 0o700) // it is ours
	d := disarmer{take, m.vetter.untracked}
	m.ended = true
	held := m.drain()
	if links, ok := errors.AsType[newSubmodules](held["index"]); ok {
		// If that fails the index stays held, and goes to take.
		if worktree, err := fsat.Host.Sub(m.Worktree); err == nil {
			if d.submodules(worktree, m.Worktree, links, nil, 0) == nil {
				m.vetter.disarmed = links
			}
			worktree.Close()
		}
		held = m.drain()
	}
	if errors.Is(held[packedRefs], errBusy) {
		// It may hold the only copy of some refs, so it waits for the next launch.
		err = fmt.Errorf("write %s/%s: %w", m.Dir, packedRefs, errBusy)
		delete(held, packedRefs)
	}
	for _, name := range slices.Sorted(maps.Keys(held)) {
		why := held[name]
		if dir, openErr := m.StandIn.Sub(path.Dir(name)); openErr == nil {
			if now, readErr := versionOf(m.StandIn, name); readErr != nil || now != "" && now != m.agreed[name].standIn {
				err = errors.Join(err, take(dir, path.Base(name), m.Dir+"/"+name, why.Error()))
			}
			dir.Close()
		}
	}
	return errors.Join(err, m.leftovers(d), m.repairData(d))
}

// Flush is Sync for the end of a command. It reports whether that leaves Finish nothing to do.
func (m *Mirror) Flush() bool {
	held := m.Sync()
	entries, err := m.StandIn.ListPath(".", maxCarried)
	// A link among the logs must not wait for the session's end.
	linked := errors.New("a link")
	refuse := disarmer{func(fsat.Dir, string, string, string) error { return linked }, m.vetter.untracked}
	return len(held) == 0 && err == nil && m.repairData(refuse) == nil &&
		!slices.ContainsFunc(entries, func(e fsat.Entry) bool {
			return !m.Carries(e.Name) && !Omits(e.Name) && !m.isOwnFile(e)
		})
}

// drain is Sync that waits two seconds for a git on the host, or another run.
func (m *Mirror) drain() map[string]error {
	for tries := 0; ; tries++ {
		held, busy := m.Sync(), false
		for _, err := range held {
			busy = busy || errors.Is(err, errBusy)
		}
		if !busy || tries == 200 {
			return held
		}
		time.Sleep(10 * time.Millisecond)
	}
}

// leftovers deals with what else the command put in the stand-in.
func (m *Mirror) leftovers(d disarmer) error {
	return m.StandIn.Each(".", 0, func(dir fsat.Dir, e fsat.Entry) error {
		if m.Carries(e.Name) || Omits(e.Name) || m.isOwnFile(e) {
			return nil
		}
		path := m.Dir + "/" + e.Name
		if e.Type != unix.S_IFDIR || !slices.Contains(DataDirs, e.Name) {
			return d.take(dir, e.Name, path, "--git commit keeps only objects, refs and the index")
		}
		err := d.data(dir, e.Name, path, 0)
		if err == nil {
			err = adopt(dir, e, m.Real, e.Name == "logs", 0)
		}
		if err != nil {
			return d.take(dir, e.Name, path, err.Error())
		}
		return nil
	})
}

// isOwnFile reports whether an entry of the stand-in looks like a mount point or a link that cordon made.
func (m *Mirror) isOwnFile(e fsat.Entry) bool {
	switch e.Type {
	case unix.S_IFDIR:
		inner, err := m.StandIn.ListPath(e.Name, 0)
		return err == nil && len(inner) == 0
	case unix.S_IFLNK:
		real, _ := m.Real.Stat(e.Name)
		return real.IsLink()
	}
	info, _ := m.StandIn.Stat(e.Name)
	return info.Size == 0
}

// adopt merges a data folder that was new to the run into the real directory,
// where the host or another run may have made one too. The files of a log are
// joined; the others are named after their contents.
func adopt(from fsat.Dir, e fsat.Entry, to fsat.Dir, log bool, depth int) error {
	if e.Type == unix.S_IFDIR {
		into, err := makeShared(to, e.Name)
		if err != nil {
			return err
		}
		defer into.Close()
		return from.Each(e.Name, depth, func(sub fsat.Dir, e fsat.Entry) error { return adopt(sub, e, into, log, depth+1) })
	}
	if !log {
		if err := from.Move(e.Name, to, e.Name); err != nil && !errors.Is(err, unix.EEXIST) {
			return err
		}
		return giveToOwner(to, e.Name)
	}
	data, err := from.ReadFile(e.Name, maxIndex)
	if err != nil {
		return err
	}
	fd, err := to.Open(e.Name, unix.O_WRONLY|unix.O_CREAT|unix.O_APPEND|unix.O_NONBLOCK, 0o666)
	if err != nil {
		return err
	}
	file := os.NewFile(uintptr(fd), e.Name)
	_, err = file.Write(data)
	return errors.Join(err, file.Close(), giveToOwner(to, e.Name), from.RemoveAll(e.Name))
}

// repairData undoes the two tricks that the writable folders allow.
func (m *Mirror) repairData(d disarmer) (err error) {
	// Git passes by a repository whose objects or refs it cannot enter.
	for _, name := range []string{"objects", "refs"} {
		if dir, _, err := m.Real.OpenForce(name); err == nil {
			dir.Close() // not released: the rights that OpenForce gave back stay
		}
	}
	// Git writes these in place, so a link there writes to any file of the user's.
	for _, name := range []string{"logs", "rr-cache"} {
		if info, _ := m.Real.Stat(name); info.IsDir() {
			err = errors.Join(err, d.data(m.Real, name, m.Dir+"/"+name, 0))
		}
	}
	return err
}
