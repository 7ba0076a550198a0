package plan

import (
	"path"
	"slices"
	"strconv"

	"github.com/cordon/cordon/internal/fsat"
	"github.com/cordon/cordon/internal/guard"
	"github.com/cordon/cordon/mounts"
)

// remap stages a mount of n in which root is the owner.
func (b *builder) remap(n *node) {
	name := "id" + strconv.Itoa(len(b.Remaps))
	stage := guard.ScratchPath(b.StatePath, b.RunID, name)
	b.staging = append(b.staging, mounts.Op{Kind: mounts.Tree, Flags: mounts.OnHost, ID: uint64(len(b.Remaps)), Target: stage})
	if !n.file.IsDir() { // a file needs a file to be mounted on
		stage = path.Join(stage, "file")
		b.staging[len(b.staging)-1].Target, b.staging[len(b.staging)-1].Flags = stage, mounts.OnHost|mounts.Create
	}
	b.Remaps = append(b.Remaps, Remap{n.view.host, n.file.Inode, n.file.UID, n.file.GID})
	b.Scratch, b.stages = append(b.Scratch, name), append(b.stages, stage)
}

// staged returns where init finds a host path.
func (b *builder) staged(host string) string {
	for i, remap := range slices.Backward(b.Remaps) {
		if fsat.Within(host, remap.Path) {
			return rebase(host, remap.Path, b.stages[i])
		}
	}
	return host
}
