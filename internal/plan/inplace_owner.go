package plan

import (
	"fmt"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/internal/fsat"
)

// OwnerCapabilities let root change the files of another user. A container has them by default.
const OwnerCapabilities = 1<<unix.CAP_DAC_OVERRIDE | 1<<unix.CAP_FOWNER

// adoptForeignRoots serves root in a writable folder of another user's, as a container's bind-mounted workspace often is.
// There is no idmapped mount to make it the owner. The broker uses OwnerCapabilities for its changes there instead,
// and the command reads as any other user does.
func (p *planner) adoptForeignRoots() error {
	for _, remap := range p.Remaps {
		file := p.files.at(remap.Path)
		if v, _ := p.tree.at(remap.Path); v.access() != accessWrite {
			continue
		}
		readable := uint32(0o004)
		if file.IsDir() {
			readable = 0o005
		}
		var why string
		switch {
		case !p.Writes.Brokered():
			why = "there is no broker"
		case file.Perm()&readable != readable:
			why = "other users cannot read it"
		case !hasOwnerCapabilities():
			why = "cordon lacks CAP_DAC_OVERRIDE or CAP_FOWNER"
		default:
			p.Writes.foreign = append(p.Writes.foreign, remap.Path)
			continue
		}
		if file.Perm()&0o002 == 0 {
			const cause = "under the landlock engine root has no capability, and cannot work in %s: uid %d owns it, and %s"
			return fault.New(fmt.Sprintf(cause, remap.Path, remap.UID, why),
				fmt.Sprintf("run cordon as its owner, as with docker run --user %d:%d, or chown -R root %s",
					remap.UID, remap.GID, fault.ShellWord(remap.Path)))
		}
	}
	return nil
}

func hasOwnerCapabilities() bool {
	var sets [2]unix.CapUserData
	err := unix.Capget(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &sets[0])
	return err == nil && sets[0].Effective&OwnerCapabilities == OwnerCapabilities
}

// IsForeign reports whether the broker needs OwnerCapabilities to change a host path in a writable root.
func (w *Writes) IsForeign(path string) bool {
	return slices.ContainsFunc(w.foreign, func(root string) bool { return fsat.Within(path, root) })
}
