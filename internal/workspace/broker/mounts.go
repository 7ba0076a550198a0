package broker

import (
	"bytes"
	"fmt"
	"strconv"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/fsat"
)

// mount is one that a call has led to.
type mount struct {
	// Mutex is held from the reading of a path until the change at it is made, so that no rename comes between.
	// A rename stays within one mount, and a mount whose server is dead holds up no other.
	sync.Mutex
	// ours is false for a mount of the host's, which the command can reach by a descriptor that it was given.
	// The plan's paths mean nothing there.
	ours bool
	// handle keeps the kernel from giving the id of one of ours to another. For a planned mount it is the top.
	handle fsat.Dir
	// planned is where the plan has put it, if it begins a brokered area.
	planned string
}

func (b *Broker) addPlannedMounts() error {
	for _, path := range b.plan.Writes.Mounts {
		top, info, err := b.openInside(path)
		isPlanned := err == nil && b.mounts[info.MountID] == nil
		if isPlanned {
			b.mounts[info.MountID] = &mount{ours: true, handle: top, planned: path}
		} else if err == nil {
			top.Close()
		}
		// Otherwise one that is not found now is looked for again by the call that leads there.
		if b.plan.Writes.RootsCanMove && (!isPlanned || !b.plan.DecideWrite(path).MayBe(info)) {
			return fmt.Errorf("another sandbox has moved the mount point %s: %w", path, unix.EACCES)
		}
	}
	return nil
}

// openInside opens a path of the sandbox that holds no link.
func (b *Broker) openInside(path string) (fsat.Dir, fsat.Info, error) {
	fd, err := b.root.Open("."+path, unix.O_PATH|unix.O_NOFOLLOW, 0)
	if err != nil {
		return -1, fsat.Info{}, err
	}
	info, err := fsat.Dir(fd).Stat("")
	if err != nil {
		fsat.Dir(fd).Close()
		return -1, info, err
	}
	return fsat.Dir(fd), info, nil
}

// maxForeignMounts bounds what is remembered of the host's mounts.
const maxForeignMounts = 1024

// mountOf returns the mount with the id that file has.
func (b *Broker) mountOf(file fsat.Dir, id uint64) *mount {
	b.mu.Lock()
	m := b.mounts[id]
	b.mu.Unlock()
	if m != nil {
		return m
	}
	m = &mount{handle: -1}
	if b.plan.Writes.InPlace {
		m.ours = b.hasMount(file, id) // a handle would keep the user from unmounting it
	} else if b.hasMount(file, id) {
		handle, err := unix.Openat(int(b.ownFDs), strconv.Itoa(int(file)), unix.O_PATH|unix.O_CLOEXEC, 0)
		if err != nil {
			return m
		}
		m.ours, m.handle = true, fsat.Dir(handle)
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if known := b.mounts[id]; known != nil {
		m.handle.Close()
		return known
	}
	if m.ours || len(b.mounts) < maxForeignMounts {
		b.mounts[id] = m
	}
	return m
}

// hasMount reports whether the mount of a file is one of the sandbox's.
func (b *Broker) hasMount(file fsat.Dir, id uint64) bool {
	path, err := b.readPath(file)
	if err == nil && !strings.HasPrefix(path, "/") { // a pipe or a socket
		return false
	}
	// The quick proof is that the file's own path leads to that mount from the sandbox's root.
	if found, info, err := b.openInside(path); err == nil {
		found.Close()
		if info.MountID == id {
			return true
		}
	}
	const maxTable = 64 << 20
	table, _ := fsat.Host.ReadFile(b.procPath("mountinfo"), maxTable) // with none, nothing is ours
	return bytes.Contains(append([]byte("\n"), table...), []byte("\n"+strconv.FormatUint(id, 10)+" "))
}

// readPath returns the kernel's path for a descriptor, which starts at the root of its mount namespace.
func (b *Broker) readPath(file fsat.Dir) (string, error) {
	var buffer [unix.PathMax]byte
	n, err := unix.Readlinkat(int(b.ownFDs), strconv.Itoa(int(file)), buffer[:])
	return string(buffer[:max(n, 0)]), err
}

// pathOf returns the path by which the plan knows a file on m.
func (b *Broker) pathOf(file fsat.Dir, m *mount) (string, error) {
	path, err := b.readPath(file)
	if err == unix.ENAMETOOLONG {
		path, err = b.longPath(file)
	}
	if err == nil && b.plan.Writes.InPlace {
		return b.pathBeforeMove(file, path)
	}
	isMovable := b.plan.Writes.RootsCanMove
	if err != nil || m.planned == "" || !isMovable && fsat.Within(path, m.planned) {
		return path, err
	}
	// The host or another sandbox may have renamed the mount point, or a folder above it.
	top, err := b.readPath(m.handle)
	if err != nil || !fsat.Within(path, top) {
		return "", unix.EACCES
	}
	below := path[len(top):]
	// A sandbox can do so between the two readings, to make a protected name look like one further down.
	if isMovable && below != "" && !m.holds(file, below) && !strings.HasSuffix(below, removedSuffix) {
		return "", errMoved
	}
	return m.planned + below, nil
}

// holds reports whether file is at a path below the mount's top.
func (m *mount) holds(file fsat.Dir, below string) bool {
	fd, err := m.handle.Open(below[1:], unix.O_PATH|unix.O_NOFOLLOW, 0)
	if err != nil {
		return false
	}
	defer fsat.Dir(fd).Close()
	there, _ := fsat.Dir(fd).Stat("")
	wanted, _ := file.Stat("")
	return sameFile(there, wanted)
}

// maxClimb bounds the folders by which a path may exceed PATH_MAX. Each costs every call there a listing.
const maxClimb = 4096

// longPath finds the path of a folder that is too deep for the kernel to name, as getcwd(3) does.
func (b *Broker) longPath(dir fsat.Dir) (string, error) {
	below := ""
	for climbed := range maxClimb {
		parent, name, err := nameInParent(dir)
		if climbed > 0 {
			dir.Close()
		}
		if err != nil {
			return "", unix.ENAMETOOLONG
		}
		dir, below = parent, "/"+name+below
		if above, err := b.readPath(dir); err != unix.ENAMETOOLONG {
			dir.Close()
			return above + below, err
		}
	}
	dir.Close()
	return "", unix.ENAMETOOLONG
}

// nameInParent opens the folder that holds dir, and finds dir's name in it.
func nameInParent(dir fsat.Dir) (parent fsat.Dir, name string, err error) {
	own, err := dir.Stat("")
	if err != nil {
		return -1, "", err
	}
	if parent, err = dir.Sub(".."); err != nil {
		return -1, "", err
	}
	entries, _ := parent.List(fsat.NoLimit) // then the name is not found
	for _, e := range entries {
		if e.Type != unix.S_IFDIR {
			continue
		}
		if info, _ := parent.Stat(e.Name); sameFile(info, own) {
			return parent, e.Name, nil
		}
	}
	parent.Close()
	return -1, "", unix.ENOENT
}

// fileKey names a file, as far as one mount shows it.
type fileKey struct {
	mount uint64
	fsat.Identity
}

func keyOf(info fsat.Info) fileKey { return fileKey{info.MountID, info.Identity} }

func sameFile(a, b fsat.Info) bool { return a.Exists() && keyOf(a) == keyOf(b) }
