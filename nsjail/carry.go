package nsjail

import (
	"slices"
	"sync/atomic"

	"github.com/cordon/cordon/internal/sandbox/pid1"
	"github.com/cordon/cordon/mounts"
)

// lasting is what a session's sandboxes hand on.
type lasting struct {
	stopping atomic.Bool
	// kept are copies of the last sandbox's temporary folders; wanted, those that the next will bring.
	kept   map[string]int
	wanted []string
	// lent says that kept folders are with a launch that does not stand yet; lost, that it never did.
	lent, lost bool
}

// lend puts the kept folders in place of new ones. A copy can be attached only
// once, so if this launch fails, as a command's links can make it, the next goes without.
func (k *lasting) lend(spec *pid1.Spec, trees []int) []int {
	k.lost, k.lent = k.lost || k.lent, len(k.kept) > 0
	for _, folder := range []string{"/tmp", "/var/tmp", "/dev/shm"} {
		i := slices.IndexFunc(spec.Mounts, func(op mounts.Op) bool {
			private := op.Kind == mounts.Tmpfs || op.Kind == mounts.Bind && op.Flags&mounts.FromInside != 0
			return op.Target == folder && private && op.Flags&mounts.Writable != 0
		})
		if i < 0 || slices.ContainsFunc(spec.Mounts, func(op mounts.Op) bool { return op.Kind == mounts.Seal && op.Target == folder }) {
			continue
		}
		if fd, ok := k.kept[folder]; ok {
			spec.Mounts[i] = mounts.Op{Kind: mounts.Tree, Flags: spec.Mounts[i].Flags &^ mounts.FromInside, ID: uint64(len(trees)), Target: folder}
			trees = append(trees, fd)
			delete(k.kept, folder)
		}
		spec.Carry = append(spec.Carry, folder)
	}
	for _, fd := range k.kept {
		closeAll([]int{fd})
	}
	k.kept, k.wanted = nil, spec.Carry
	return trees
}

func (k *lasting) keep(copies []int) {
	k.kept, k.lent = map[string]int{}, false
	for i, fd := range copies {
		k.kept[k.wanted[i]] = fd
	}
}
