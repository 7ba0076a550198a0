package broker

import (
	"cmp"
	"errors"
	gopath "path"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/fsat"
	"github.com/cordon/cordon/internal/plan"
	"github.com/cordon/cordon/internal/workspace/writes"
)

// place is a name, and what the plan says of it. It is true for as long as the call holds its mount.
type place struct {
	writes.Place
	rule plan.WriteRule
	// inside is its path in the sandbox, and mount the id of the one that is held for it.
	inside string
	mount  uint64
	// nameless says that the file has been removed from this name, or never had one.
	nameless bool
	// inRemovedFolder says that no such entry can be made. Its path then means nothing to a Gate or a Recorder.
	inRemovedFolder bool
	// onHost says that the file is on a mount of the host's, which the caller has a descriptor for.
	onHost bool
}

// removedSuffix ends the kernel's path for a name that has been removed.
const removedSuffix = " (deleted)"

// errMoved is a name that changed between its lookup and the locking of its mount. The call begins again.
var errMoved = errors.New("the file was moved")

// hold locks the mount with the id that file has, until the call ends. A call holds one at most.
func (c *call) hold(file fsat.Dir, id uint64) (*mount, error) {
	m := c.mountOf(file, id)
	switch {
	case !m.ours:
		return nil, errElsewhere
	case c.held == m:
		return m, nil
	case c.held != nil:
		return nil, unix.EXDEV
	}
	m.Lock()
	c.held = m
	return m, nil
}

func (c *call) decide(inside string, mount uint64) place {
	rule := c.plan.DecideWrite(inside)
	if c.kind == rename || c.kind == link {
		rule = rule.ForMove()
	}
	// Another sandbox can rename the folders of the private home, and what is mounted in them then has a path there.
	if rule.Area == plan.Private && !c.plan.Writes.InPlace && c.held != nil && c.held.planned == "" {
		rule = plan.WriteRule{}
	}
	// If the host removes the folder that an agent's own is mounted on, that path is the project's again.
	if (rule.Area == plan.Private || rule.Area == plan.PrivateDirect) && c.held != nil && c.held.planned != "" &&
		c.plan.Agent != nil && c.plan.DecideWrite(c.held.planned).Area == plan.InRoot {
		rule = plan.WriteRule{}
	}
	c.area = rule.Area
	return place{rule: rule, inside: inside, mount: mount, Place: writes.Place{
		Dir: -1, Path: rule.Host, Root: rule.Root, Protected: rule.Protected, Hidden: rule.Hidden, Git: rule.Git,
	}}
}

// locateName says where an entry of a folder is, and does not look it up.
func (c *call) locateName(f found) (place, error) {
	folder, err := f.dir.Stat("")
	if err != nil {
		return place{}, err
	}
	m, err := c.hold(f.dir, folder.MountID)
	if err != nil {
		return place{}, err
	}
	above, err := c.pathOf(f.dir, m)
	if err != nil {
		return place{}, err
	}
	p := c.decide(strings.TrimSuffix(above, "/")+"/"+f.name, folder.MountID)
	if p.rule.Top && c.plan.Writes.InPlace { // the entry belongs to its folder
		p.rule, c.area = plan.WriteRule{}, plan.ReadOnly
	}
	p.Dir, p.Name = f.dir, f.name
	if p.rule.Area == plan.Shared {
		c.checkSharedName(&p, folder)
	}
	p.inRemovedFolder = folder.Links == 0 && strings.HasSuffix(above, removedSuffix) // some servers count no links at all
	return p, nil
}

// locateEntry is locateName that also looks the entry up. It fails with errKernel unless the broker is to change it.
func (c *call) locateEntry(f found) (place, error) {
	if f.isDots() {
		return place{}, errKernel
	}
	p, err := c.locateName(f)
	if err != nil {
		return p, err
	}
	err = p.lookUp()
	return p, err
}

// lookUp describes the entry, if there is one. It fails with errKernel unless the broker is to change it.
func (p *place) lookUp() (err error) {
	if p.rule.Area == plan.ReadOnly {
		// If the mount is dead, the call waits here, and not in the Observer, whose lock other calls need.
		_, _ = p.Dir.Stat(p.Name)
	}
	if !p.rule.Area.Brokered() {
		return errKernel
	}
	if p.Info, err = p.Dir.Stat(p.Name); errors.Is(err, unix.ENOENT) && !p.inRemovedFolder {
		return nil
	}
	return err
}

// locateFile says where a file is. In a writable root it also finds the folder that holds it.
func (c *call) locateFile(f found) (place, error) {
	m, err := c.hold(f.file, f.info.MountID)
	if err != nil {
		return place{}, err
	}
	inside, err := c.pathOf(f.file, m)
	if err == unix.ENAMETOOLONG && f.dir >= 0 {
		inside, err = c.pathOf(f.dir, m)
		inside += "/" + f.name
	}
	if err == unix.ENAMETOOLONG && c.isOpenForWriting(f) {
		// Nothing tells the folder of a file that deep. It was judged when it was opened.
		c.area = plan.InRoot
		return place{Place: writes.Place{Dir: -1, Info: f.info}, rule: plan.WriteRule{Area: plan.InRoot}, nameless: true}, nil
	}
	if err != nil {
		return place{}, err
	}
	p := c.decide(inside, f.info.MountID)
	// The links are counted before the name is looked for. The other way round, a removal
	// in between would make a file that is shared look like one that is not.
	if p.Info, err = f.file.Stat(""); err != nil {
		return p, err
	}
	if p.rule.Area == plan.Shared {
		c.checkSharedFile(&p, f)
	}
	if p.rule.Area != plan.InRoot {
		return p, nil
	}
	if !p.Protected && c.plan.Reads.Closes(p.Info) {
		p.Protected, p.Hidden = true, true
	}
	p.Dir, p.Name = f.dir, gopath.Base(inside)
	byName := f.dir >= 0 && !f.isDots()
	if !byName || f.name != p.Name {
		p.Dir, err = c.openParent(f, inside, m)
	}
	var named fsat.Info
	if err == nil {
		named, err = p.Dir.Stat(p.Name)
	}
	isUnlinked := p.Info.Links == 0 || strings.HasSuffix(inside, removedSuffix)
	switch {
	case errors.Is(err, unix.EACCES) && !isUnlinked:
		// A descriptor needs no right to search the folders above it, and the kernel has just said that this is its path.
		return p, nil
	case err != nil && !isUnlinked && !fsat.Absent(err) && !errors.Is(err, unix.ELOOP):
		return p, err
	}
	p.nameless = !sameFile(named, p.Info)
	// With no link left, the file was removed after the lookup, or is a single-file root that the host has replaced.
	if p.nameless && byName && p.Info.Links > 0 {
		return p, errMoved
	}
	if p.nameless && c.plan.Writes.InPlace && c.staysClosed(p) {
		return p, refuse(strings.TrimSuffix(inside, removedSuffix))
	}
	return p, nil
}

// openParent opens the folder that holds a file on m, whose path is inside.
func (c *call) openParent(f found, inside string, m *mount) (fsat.Dir, error) {
	if f.info.IsDir() {
		// This needs the right to search the folder itself, and the other way that to search all those above it.
		if parent, err := c.keep(f.file.Open("..", unix.O_PATH, 0)); err == nil {
			return parent, nil
		}
	}
	if c.plan.Writes.InPlace {
		if now, err := c.readPath(f.file); err == nil { // the host may have moved the root
			inside = now
		}
	}
	start, parent := c.root, gopath.Dir(inside)
	if m.planned != "" && fsat.Within(parent, m.planned) {
		start, parent = m.handle, parent[len(m.planned):]
	}
	return c.keep(start.Open(cmp.Or(strings.TrimPrefix(parent, "/"), "."), unix.O_PATH|unix.O_DIRECTORY, 0))
}

// isMountPoint reports whether something is mounted on the entry. The kernel refuses to
// remove or rename one only for a caller in its mount namespace, which the broker is not.
func (p place) isMountPoint() bool { return p.Info.Exists() && p.Info.MountID != p.mount }
