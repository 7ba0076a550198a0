package limits

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/internal/fsat"
	"github.com/cordon/cordon/profiles"
)

// leafName is where a cgroup's own processes wait while it has cordon's below it.
const leafName = "/cordon-callers"

// makeUnified chooses a parent in cgroup v2. Two of its rules decide where. A cgroup
// that holds a process gives no controller to those below, unless it is the
// root. And a process moves only if the mover may write the cgroup that is above
// both where it is and where it goes.
func makeUnified(p membership, want profiles.Limits, init int) (c *cgroup, err error) {
	own := strings.TrimSuffix(p.dir, leafName)
	above := path.Dir(own)
	// The parent of a unit is systemd's, whoever owns its files.
	unit := strings.HasSuffix(own, ".scope") || strings.HasSuffix(own, ".service")
	switch {
	case unix.Access(p.top, unix.W_OK) == unix.EROFS:
		return nil, readOnly(p)
	case mayManage(own) && (own == p.top || !mayManage(above)):
		c, err = makeBelow(own, want)
	case own != p.top && mayManage(above) && !unit:
		c, err = makeBelow(above, want)
	default:
		c, err = makeInScope(want, init)
	}
	if err != nil {
		return nil, err
	}
	// Asking for one limit must not lift those that the caller is under.
	for dir := own; dir != p.top && !fsat.Within(c.dir, dir); dir = path.Dir(dir) {
		c.inherited = inherit(c.inherited, dir)
	}
	for _, controller := range controllers {
		if slices.Contains(names(c.inherited), controller.limit) && slices.Contains(c.controllers, controller.name) {
			err = errors.Join(err, c.set(controller.limit, want))
		}
	}
	if err != nil {
		return nil, errors.Join(err, c.close())
	}
	return c, nil
}

func mayManage(dir string) bool {
	return unix.Access(dir, unix.W_OK) == nil && unix.Access(dir+"/cgroup.procs", unix.W_OK) == nil &&
		unix.Access(dir+"/cgroup.subtree_control", unix.W_OK) == nil
}

// makeBelow makes a cgroup in parent. No lock orders this against other runs,
// as a sandbox could hold it. The kernel does: it takes no controller from a
// cgroup that hands it on.
func makeBelow(parent string, want profiles.Limits) (c *cgroup, err error) {
	var usable []string
	for _, controller := range controllers {
		// The CPU controller changes how a cgroup's siblings share the processors, so it is not switched on for nothing.
		wanted := controller.limit != CPUs || want.CPUs > 0 ||
			slices.Contains(readFields(parent+"/cgroup.subtree_control"), controller.name)
		if wanted && slices.Contains(readFields(parent+"/cgroup.controllers"), controller.name) {
			usable = append(usable, controller.name)
		}
	}
	for range attempts {
		if err = moveToLeaf(parent); err == nil {
			err = setSubtreeControl(parent, "+", usable)
		}
		if err == nil {
			c, err = create(parent)
		}
		if err == nil {
			c.v2, c.controllers, c.restoreParent = true, usable, func() { moveFromLeaf(parent) }
			if err = errors.Join(setSubtreeControl(c.dir, "+", usable), write(c.dir+"/cgroup.max.depth", "1")); err == nil {
				return c, nil
			}
			_ = c.close() // it is empty
		}
		if !errors.Is(err, unix.EBUSY) && !errors.Is(err, unix.ENOENT) {
			break
		}
	}
	moveFromLeaf(parent)
	return nil, fault.WithFix(fmt.Errorf("cannot use the cgroup %s: %w", parent, err),
		"start cordon in a cgroup that is delegated to it")
}

// setSubtreeControl gives controllers to the cgroups below dir, with "+", or takes them away, with "-".
func setSubtreeControl(dir, sign string, controllers []string) error {
	if len(controllers) == 0 {
		return nil
	}
	return write(dir+"/cgroup.subtree_control", sign+strings.Join(controllers, " "+sign))
}

// moveToLeaf moves a cgroup's processes one level down, where its limits still hold.
func moveToLeaf(dir string) error {
	// Only the real root has no type.
	if !exists(dir+"/cgroup.type") || len(readFields(dir+"/cgroup.procs")) == 0 {
		return nil
	}
	if err := unix.Mkdir(dir+leafName, 0o755); err != nil && err != unix.EEXIST {
		return err
	}
	return moveAll(dir, dir+leafName)
}

// moveFromLeaf undoes moveToLeaf, if no other run needs the parent empty.
func moveFromLeaf(dir string) {
	if !slices.Equal(children(dir), []string{dir + leafName}) ||
		setSubtreeControl(dir, "-", readFields(dir+"/cgroup.subtree_control")) != nil {
		return
	}
	for range attempts {
		if moveAll(dir+leafName, dir) != nil || unix.Rmdir(dir+leafName) != unix.EBUSY {
			return
		}
	}
}

func moveAll(from, to string) error {
	for _, pid := range readFields(from + "/cgroup.procs") {
		if err := write(to+"/cgroup.procs", pid); err != nil && !errors.Is(err, unix.ESRCH) {
			return err
		}
	}
	return nil
}
