package git

import (
	"errors"
	"path"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/fsat"
)

// Resume prepares a Mirror whose run was killed. What the two sides last
// agreed on is lost, so only files that are newer in the stand-in are carried.
func (m *Mirror) Resume() {
	real := m.versions(m.Real)
	for name, v := range real {
		m.agreed[name] = pair{real: v}
	}
	for name, v := range m.versions(m.StandIn) {
		lasting := name == "packed-refs" || name == "shallow" || name == "index" || strings.HasPrefix(name, "sharedindex.")
		if old, ok := real[name]; ok && v.modified <= old.modified || !ok && !lasting {
			m.agreed[name] = pair{old, v}
		}
	}
}

// Finish is the last Sync, once the sandbox has ended. What may not reach the
// real directory goes to take.
func (m *Mirror) Finish(take Confiscate) (err error) {
	_ = unix.Fchmod(int(m.StandIn), 0o700) // it is ours
	d := disarmer{take, m.untracked}
	held := m.Sync()
	if links, ok := errors.AsType[newSubmodules](held["index"]); ok {
		worktree, openErr := fsat.Host.Sub(m.Worktree)
		if err = openErr; err == nil {
			err = d.submodules(worktree, m.Worktree, links, nil, 0)
			worktree.Close()
		}
		if err == nil {
			m.disarmed = links
		}
		held = m.Sync()
	}
	for tries := 0; tries < 200 && m.waitsForHost(held); tries++ {
		time.Sleep(10 * time.Millisecond)
		held = m.Sync()
	}
	for name, why := range held {
		if dir, openErr := m.StandIn.Sub(path.Dir(name)); openErr == nil {
			if now := versionOf(m.StandIn, name); now != (version{}) && now != m.agreed[name].standIn {
				err = errors.Join(err, take(dir, path.Base(name), m.Dir+"/"+name, why.Error()))
			}
			dir.Close()
		}
	}
	return errors.Join(err, m.leftovers(d), m.repairData(d))
}

func (m *Mirror) waitsForHost(held map[string]error) bool {
	for name, err := range held {
		if _, statErr := m.Real.Stat(name + ".lock"); errors.Is(err, errBusy) && statErr == nil {
			return true
		}
	}
	return false
}

// leftovers deals with what else the command put in the stand-in.
func (m *Mirror) leftovers(d disarmer) error {
	return m.StandIn.Each(".", 0, func(dir fsat.Dir, e fsat.Entry) error {
		info, _ := dir.Stat(e.Name)
		real, _ := m.Real.Stat(e.Name)
		// Mount points are empty.
		inner, _ := dir.ListPath(e.Name, fsat.NoLimit)
		if m.Carries(e.Name) || Omits(e.Name) || info.IsDir() && len(inner) == 0 || info.IsRegular() && info.Size == 0 || info.IsLink() && real.IsLink() {
			return nil
		}
		if info.IsDir() && !real.Exists() && slices.Contains(DataDirs, e.Name) {
			if err := d.data(dir, e.Name, m.Dir+"/"+e.Name, 0); err != nil {
				return err
			}
			return adopt(dir, e.Name, m.Real)
		}
		return d.take(dir, e.Name, m.Dir+"/"+e.Name, "--git commit keeps only objects, refs and the index")
	})
}

// adopt moves a new data folder into the real directory, as that directory's owner's.
func adopt(from fsat.Dir, name string, real fsat.Dir) error {
	var chown func(dir fsat.Dir, e fsat.Entry) error
	owner, _ := real.Stat("")
	chown = func(dir fsat.Dir, e fsat.Entry) error {
		if e.Type == unix.S_IFDIR {
			if err := dir.Each(e.Name, 0, chown); err != nil {
				return err
			}
		}
		return unix.Fchownat(int(dir), e.Name, owner.UID, owner.GID, unix.AT_SYMLINK_NOFOLLOW)
	}
	if err := from.Move(name, real, name); err != nil || unix.Geteuid() != 0 {
		return err
	}
	return chown(real, fsat.Entry{Name: name, Type: unix.S_IFDIR})
}

// repairData undoes the two tricks that the writable folders allow.
func (m *Mirror) repairData(d disarmer) error {
	// Git passes by a repository whose objects or refs it cannot enter.
	for _, name := range []string{"objects", "refs"} {
		if dir, _, err := m.Real.Seize(name); err == nil {
			dir.Close() // not released: the rights that Seize gave back stay
		}
	}
	// Git appends to a reflog in place, so a link there writes to any file of the user's.
	if logs, _ := m.Real.Stat("logs"); logs.IsDir() {
		return d.data(m.Real, "logs", m.Dir+"/logs", 0)
	}
	return nil
}
