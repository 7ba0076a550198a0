package supervisor

import (
	"slices"
	"sync/atomic"

	"github.com/cordon/cordon/internal/fsat"
	"github.com/cordon/cordon/internal/sandbox/protocol"
	"github.com/cordon/cordon/mounts"
)

// Persistent is what a session's sandboxes hand on.
type Persistent struct {
	Stopping atomic.Bool
	// saved are copies of the last sandbox's temporary folders; wanted, those that the next will bring.
	saved  map[string]int
	wanted []string
	// inUse says that the saved folders are with a launch that is not ready yet; TmpLost, that it never did.
	inUse, TmpLost bool
}

// reuseTmp puts the saved folders in place of new ones. A copy can be attached only
// once, so if this launch fails, as a command's links can make it, the next goes without.
func (k *Persistent) reuseTmp(spec *protocol.Spec, trees []int) []int {
	k.TmpLost, k.inUse = k.TmpLost || k.inUse, len(k.saved) > 0
	for _, folder := range []string{"/tmp", "/var/tmp", "/dev/shm"} {
		i := slices.IndexFunc(spec.Mounts, func(op mounts.Op) bool {
			private := op.Kind == mounts.Tmpfs || op.Kind == mounts.Bind && op.Flags&mounts.FromInside != 0
			return op.Target == folder && private && op.Flags&mounts.Writable != 0
		})
		if i < 0 || slices.ContainsFunc(spec.Mounts, func(op mounts.Op) bool { return op.Kind == mounts.Seal && op.Target == folder }) {
			continue
		}
		if fd, ok := k.saved[folder]; ok {
			spec.Mounts[i] = mounts.Op{Kind: mounts.Tree, Flags: spec.Mounts[i].Flags &^ mounts.FromInside, ID: uint64(len(trees)), Target: folder}
			trees = append(trees, fd)
			delete(k.saved, folder)
		}
		spec.Persistent = append(spec.Persistent, folder)
	}
	for _, fd := range k.saved {
		fsat.CloseAll([]int{fd})
	}
	k.saved, k.wanted = nil, spec.Persistent
	return trees
}

func (k *Persistent) saveTmp(copies []int) {
	k.saved, k.inUse = map[string]int{}, false
	for i, fd := range copies {
		k.saved[k.wanted[i]] = fd
	}
}
