package git

import (
	"fmt"
	"maps"
	"path"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/fsat"
)

// maxCarried bounds the files of one folder that a Mirror looks at.
const maxCarried = 10000

// Mirror keeps the loose files of a Private directory and of its stand-in the
// same, in both directions, so that git inside and outside agree while a run lasts.
type Mirror struct {
	Private
	// Real and StandIn are the two directories, open.
	Real, StandIn fsat.Dir

	// scratch holds the stand-in under name.
	scratch fsat.Dir
	name    string
	vetter  vetter
	agreed  ledger
	// ended is set once nobody reads the stand-in any more.
	ended bool
}

// OpenMirror opens p and its stand-in, scratch/name in dir. The Mirror keeps
// files of its own in scratch. Fill or Resume must follow.
func OpenMirror(p Private, dir fsat.Dir, scratch, name string, untracked Untracked) (m *Mirror, err error) {
	m = &Mirror{Private: p, Real: -1, StandIn: -1, name: name, agreed: ledger{}}
	if m.scratch, err = dir.Sub(scratch); err == nil {
		m.StandIn, _, err = m.scratch.OpenForce(name)
	}
	if err == nil {
		m.Real, err = fsat.Host.Sub(p.Dir)
	}
	if err != nil {
		m.Close()
		return nil, err
	}
	// Now, since the command can close the way to the config.
	m.vetter = p.newVetter(m.Real, untracked)
	return m, nil
}

// Close closes the directories.
func (m *Mirror) Close() {
	m.Real.Close()
	m.StandIn.Close()
	m.scratch.Close()
}

// Fill gives the empty stand-in its files.
func (m *Mirror) Fill() error {
	held, _ := m.sync()
	for name, err := range held {
		// What the host removed meanwhile is no loss.
		if !fsat.Absent(err) {
			return fmt.Errorf("copy %s/%s: %w", m.Dir, name, err)
		}
	}
	return m.saveLedger()
}

// Sync carries over what changed. It returns, by name, why the rest could not
// be carried yet; a later call tries again.
func (m *Mirror) Sync() map[string]error {
	held, carried := m.sync()
	if carried {
		_ = m.saveLedger() // with an old ledger, a recovery lets the newer side win
	}
	return held
}

func (m *Mirror) sync() (held map[string]error, carried bool) {
	// A file that a listing misses is still looked at if it was ever carried.
	names := slices.AppendSeq(append(m.list(m.Real), m.list(m.StandIn)...), maps.Keys(m.agreed))
	names = append(names, packedRefs)
	slices.Sort(names)
	held = map[string]error{}
	// Backwards, so that a shared index arrives before the index that names it.
	for _, name := range slices.Backward(slices.Compact(names)) {
		switch now, err := m.reconcile(name); {
		case err != nil:
			held[name] = err
		case now == m.agreed[name]:
		case now == pair{}:
			carried = true
			delete(m.agreed, name)
		default:
			m.agreed[name], carried = now, true
		}
	}
	return held, carried
}

// list returns the names in dir that are carried.
func (m *Mirror) list(dir fsat.Dir) (names []string) {
	entries, _ := dir.List(maxCarried)
	for _, e := range entries {
		switch {
		case !m.Carries(e.Name):
		case slices.Contains(operationDirs, e.Name):
			files, _ := dir.ListPath(e.Name, maxCarried)
			for _, file := range files {
				if file.Type == unix.S_IFREG && !Omits(file.Name) {
					names = append(names, e.Name+"/"+file.Name)
				}
			}
		case e.Type == unix.S_IFREG:
			names = append(names, e.Name)
		}
	}
	return names
}

// reconcile makes both sides of one file equal, and returns their versions.
// A file that cannot be read is an error, never a deletion.
func (m *Mirror) reconcile(name string) (now pair, err error) {
	if now.real, err = versionOf(m.Real, name); err != nil {
		return now, err
	}
	if now.standIn, err = versionOf(m.StandIn, name); err != nil {
		return now, err
	}
	was := m.agreed[name]
	inside, outside := now.standIn != was.standIn, now.real != was.real
	switch {
	case inside && outside && name == packedRefs:
		return m.mergePacked(now)
	case inside && (!outside || now.standIn.modified() > now.real.modified()):
		now.real, err = m.carry(m.StandIn, m.Real, name, now.standIn, now.real)
	case m.ended:
		return was, nil
	case outside:
		now.standIn, err = m.carry(m.Real, m.StandIn, name, now.real, now.standIn)
	}
	return now, err
}

// contents is nil only if there is no file.
func contents(dir fsat.Dir, name string, v version) ([]byte, error) {
	if v == "" {
		return nil, nil
	}
	return dir.ReadFile(name, maxIndex)
}

// carry makes name in to, where it is old, what it is in from. It returns the new version there.
func (m *Mirror) carry(from, to fsat.Dir, name string, v, old version) (version, error) {
	data, err := contents(from, name, v)
	if err == nil && to == m.Real {
		err = m.vetter.vet(name, data)
	}
	if err != nil {
		return "", err
	}
	if v == "" {
		err = remove(to, name)
	} else {
		v, err = put(to, name, data, v.modified(), old)
	}
	if err == nil && name == packedRefs {
		_ = m.keep(baseSuffix, data) // with an old base, a merge may bring a deleted ref back
	}
	return v, err
}

func put(dir fsat.Dir, name string, data []byte, modified int64, old version) (v version, err error) {
	if folder := path.Dir(name); folder != "." {
		if dir, err = makeShared(dir, folder); err != nil {
			return "", err
		}
		defer dir.Close()
	}
	return install(dir, path.Base(name), data, modified, old)
}

func remove(dir fsat.Dir, name string) error {
	folder := path.Dir(name)
	sub, err := dir.Sub(folder)
	if err == nil {
		err = unix.Unlinkat(int(sub), path.Base(name), 0)
		sub.Close()
	}
	if err != nil && !fsat.Absent(err) {
		return err
	}
	if folder != "." {
		_ = unix.Unlinkat(int(dir), folder, unix.AT_REMOVEDIR) // succeeds with the last file
	}
	return nil
}
