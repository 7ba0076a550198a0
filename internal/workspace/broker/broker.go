package broker

import (
	"strconv"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/fsat"
	"github.com/cordon/cordon/internal/network/sockets"
	"github.com/cordon/cordon/internal/plan"
	"github.com/cordon/cordon/seccomp"
)

// Broker serves one sandbox. Each of its commands has a Server.
type Broker struct {
	plan *plan.Plan
	init int
	// Sockets is nil unless the broker makes the socket calls too. It is set before the first Server.
	Sockets *sockets.Network

	// opened guards what the first call opens. Most launches make none.
	opened  sync.Once
	openErr error
	// root is the sandbox's, and ownFDs this process's folder of descriptors in /proc.
	root, ownFDs fsat.Dir
	umask        uint32
	// roots stand for the mounts of the writable roots, where the sandbox has none.
	roots []*mount

	terminals terminals

	filtersMu sync.Mutex
	filters   map[filterKey]seccomp.Program

	// retained counts the Closes to come besides the owner's.
	retained atomic.Int32

	// mu guards the rest.
	mu     sync.Mutex
	mounts map[uint64]*mount
	links  ownLinks
}

// New prepares to serve the sandbox whose init is given. Close must follow the Stop of each Server.
func New(p *plan.Plan, init int) *Broker {
	b := &Broker{plan: p, init: init, root: -1, ownFDs: -1, filters: map[filterKey]seccomp.Program{}}
	if p.Writes.InPlace {
		b.holdRoots()
	}
	return b
}

// CanReadCallers reports whether the host lets a worker read the memory of the sandbox's processes.
func (b *Broker) CanReadCallers() bool {
	// With no user namespace to own, root's workers lack the capability that Yama's scope 2 asks for.
	if b.plan.Writes.InPlace {
		p, err := dropPrivilege()
		if err != nil {
			return false
		}
		defer p.restore()
	}
	local := unix.Iovec{Base: new(byte)}
	local.SetLen(1)
	// Nothing is mapped at address 0, which the kernel says only to one who may read.
	_, err := unix.ProcessVMReadv(b.init, []unix.Iovec{local}, []unix.RemoteIovec{{Len: 1}}, 0)
	return err != unix.EPERM && err != unix.EACCES && err != unix.ENOSYS
}

func (b *Broker) open() error {
	b.opened.Do(func() {
		b.mounts, b.umask = map[uint64]*mount{}, fsat.Umask()
		// The command can change neither its root nor its mounts, so init's are those of every caller.
		if b.root, b.openErr = openFolder(b.procPath("root")); b.openErr != nil {
			return
		}
		if b.ownFDs, b.openErr = openFolder("/proc/self/fd"); b.openErr == nil && !b.plan.Writes.InPlace {
			b.openErr = b.addPlannedMounts()
		}
	})
	return b.openErr
}

// procPath names a file in /proc that tells of the sandbox's mounts.
func (b *Broker) procPath(name string) string {
	if b.plan.Writes.InPlace {
		return "/proc/self/" + name
	}
	return "/proc/" + strconv.Itoa(b.init) + "/" + name
}

func openFolder(path string) (fsat.Dir, error) {
	fd, err := unix.Open(path, unix.O_PATH|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	return fsat.Dir(fd), err
}

// retain keeps the descriptors for calls that may outlast the sandbox, until one more Close.
func (b *Broker) retain() { b.retained.Add(1) }

// Close releases what the calls have opened.
func (b *Broker) Close() {
	if b.retained.Add(-1) >= 0 {
		return
	}
	for _, m := range b.mounts {
		m.handle.Close()
	}
	if b.Sockets != nil {
		b.Sockets.Close()
	}
	for _, root := range b.roots {
		root.handle.Close()
	}
	b.terminals.close()
	b.root.Close()
	b.ownFDs.Close()
}
