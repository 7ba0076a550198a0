package git

import (
	"errors"
	"maps"
	"os"
	"path"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/fsat"
)

// Mirror keeps the loose files of a Private directory and of its stand-in the
// same, in both directions, so that git inside and outside agree while a run lasts.
type Mirror struct {
	Private
	// Real and StandIn are the two directories, open.
	Real, StandIn fsat.Dir

	untracked Untracked
	// agreed holds, for each file, both sides as they were when last equal.
	agreed map[string]pair
	// disarmed are the new submodules that the index may now name.
	disarmed []string
}

type pair struct{ real, standIn version }

// version identifies a file's contents. The zero version is no file.
type version struct {
	fsat.Identity
	modified, size int64
	// small is a short file itself: HEAD can change twice within one clock tick.
	small string
}

// NewMirror takes over both directories. The first Sync fills the stand-in.
func NewMirror(p Private, real, standIn fsat.Dir, untracked Untracked) *Mirror {
	return &Mirror{untracked: untracked, Private: p, Real: real, StandIn: standIn, agreed: map[string]pair{}}
}

// Close closes both directories.
func (m *Mirror) Close() {
	m.Real.Close()
	m.StandIn.Close()
}

// Sync carries over what changed. It returns, by name, why the rest could not
// be carried yet; a later call tries again.
func (m *Mirror) Sync() map[string]error {
	real, standIn := m.versions(m.Real), m.versions(m.StandIn)
	all := maps.Clone(m.agreed)
	for _, side := range []map[string]version{real, standIn} {
		for name := range side {
			all[name] = pair{}
		}
	}
	held := map[string]error{}
	// Backwards, so that a shared index arrives before the index that names it.
	for _, name := range slices.Backward(slices.Sorted(maps.Keys(all))) {
		now, was := pair{real[name], standIn[name]}, m.agreed[name]
		var err error
		switch {
		case now == was:
			continue
		case now.standIn == was.standIn:
			now.standIn, err = m.carry(m.Real, m.StandIn, name, now.real)
		case now.real == was.real || now.standIn.modified >= now.real.modified && name != "packed-refs":
			now.real, err = m.carry(m.StandIn, m.Real, name, now.standIn)
		case name == "packed-refs":
			// Either side may have deleted the loose refs that it packed.
			err = errors.New("git changed it on the host at the same time")
		default:
			now.standIn, err = m.carry(m.Real, m.StandIn, name, now.real)
		}
		if err != nil {
			held[name] = err
		} else {
			m.agreed[name] = now
		}
	}
	return held
}

func (m *Mirror) versions(dir fsat.Dir) map[string]version {
	const maxFiles = 10000
	found := map[string]version{}
	entries, _ := dir.List(maxFiles)
	for _, e := range entries {
		switch {
		case !m.Carries(e.Name):
		case !slices.Contains(operationDirs, e.Name):
			found[e.Name] = versionOf(dir, e.Name)
		default:
			files, _ := dir.ListPath(e.Name, maxFiles)
			for _, file := range files {
				if name := e.Name + "/" + file.Name; !Omits(name) {
					found[name] = versionOf(dir, name)
				}
			}
		}
	}
	return found
}

func versionOf(dir fsat.Dir, name string) version {
	file, info, err := dir.OpenRegular(name)
	if err != nil {
		return version{}
	}
	defer func() { _ = file.Close() }()
	var head [128]byte
	n, _ := file.Read(head[:])
	return version{info.Identity, info.Modified, info.Size, string(head[:n])}
}

// carry makes name in to what it is in from, and returns its version there.
func (m *Mirror) carry(from, to fsat.Dir, name string, v version) (version, error) {
	var data []byte
	var err error
	if v != (version{}) {
		if data, err = from.ReadFile(name, maxIndex); err != nil {
			return v, err
		}
	}
	if to == m.Real {
		if err := m.vet(name, data); err != nil {
			return v, err
		}
	}
	folder, base := path.Dir(name), path.Base(name)
	if folder != "." && v != (version{}) {
		if owner, _ := to.Stat(""); unix.Mkdirat(int(to), folder, 0o777) == nil && os.Geteuid() == 0 {
			_ = unix.Fchownat(int(to), folder, owner.UID, owner.GID, unix.AT_SYMLINK_NOFOLLOW) // root's own folder works too
		}
	}
	dir, err := to.Sub(folder)
	if v == (version{}) && fsat.Absent(err) {
		return v, nil
	} else if err != nil {
		return v, err
	}
	defer dir.Close()
	if v == (version{}) {
		if err := unix.Unlinkat(int(dir), base, 0); err != nil && !fsat.Absent(err) {
			return v, err
		}
		if folder != "." {
			_ = unix.Unlinkat(int(to), folder, unix.AT_REMOVEDIR) // succeeds with the last file
		}
		return v, nil
	}
	if err := install(dir, base, data, 0o666, v.modified, false); err != nil {
		return v, err
	}
	// If git has replaced the copy already, the difference must show next time.
	if copied := versionOf(to, name); copied.size == v.size && copied.small == v.small && copied.modified <= v.modified {
		return copied, nil
	}
	return version{size: -1}, nil
}
