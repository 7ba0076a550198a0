package broker

import (
	"encoding/binary"
	"errors"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/fsat"
	"github.com/cordon/cordon/internal/plan"
	"github.com/cordon/cordon/internal/workspace/writes"
)

// changeFile serves truncate, and the calls on a file's metadata. It makes those wherever the file lies:
// if one continued, another thread could point it into a root, and Landlock would not object.
func (c *call) changeFile() error {
	if c.omitsBothTimes() {
		return nil
	}
	end := follow
	if c.flags&unix.AT_SYMLINK_NOFOLLOW != 0 {
		end = noFollow
	}
	f, err := c.findFile(c.at, end)
	if err != nil {
		return err
	}
	if c.at.byFD && c.flagsOf(f)&unix.O_PATH != 0 {
		return unix.EBADF
	}
	// A descriptor can come from the caller of cordon or from another sandbox, and the rules hold for its file all the same.
	if f.held && !c.plan.Writes.InPlace && !c.isOpenForWriting(f) {
		f = c.insideCopy(f)
	}
	at, err := c.locateFile(f)
	switch {
	case c.plan.Writes.InPlace && c.isClosedInPlace(f, at, err):
		return c.refuseAsReadOnly()
	case errors.Is(err, errElsewhere) && f.held && !f.info.IsDir() && (c.kind != truncate || !f.info.IsRegular() || f.info.Links == 0):
		// A pipe, a memfd, or a file that the caller was given.
		at = place{Place: writes.Place{Info: f.info}, onHost: true}
	case err != nil:
		return err
	case c.kind == truncate && !at.rule.Area.Brokered() && c.mayContinue():
		return errKernel
	case at.rule.Area == plan.ReadOnly && c.held.planned != "":
		return unix.EROFS // the private home's mount is writable, and Landlock does not cover modes and attributes
	}
	change, act := c.prepareChange(at)
	// Package managers set the mode that a file has already, which is no reason to copy it.
	if c.kind == chmod && change.Mode == at.Info.Perm() && at.Info.UID == c.plan.Writes.HostUID && c.isShared(f, at) {
		return nil
	}
	return c.changeExisting(&change, f, at, c.kind == truncate && c.length == 0, act)
}

func (c *call) prepareChange(at place) (writes.Change, func(file fsat.Dir) error) {
	change := writes.Change{Op: writes.SetAttributes}
	switch c.kind {
	case truncate:
		change.Op, change.Flags = writes.Open, unix.O_WRONLY
		return change, func(file fsat.Dir) error { return c.truncate(file, at.Info) }
	case chmod:
		change.Op, change.Mode = writes.SetMode, c.mode&0o7777
		if !at.Info.IsDir() {
			change.Mode = c.fileMode(at)
		}
		return change, func(file fsat.Dir) error {
			if at.Info.IsLink() { // which kernels before 6.6 would let through by this path
				return unlessReadOnly(file, unix.EOPNOTSUPP)
			}
			return unix.Chmod(file.ProcPath(), change.Mode)
		}
	case chown:
		return change, func(file fsat.Dir) error { return c.chown(file, at.Info) }
	case utimes:
		return change, func(file fsat.Dir) error { return unix.UtimesNanoAt(int(file), "", c.times, unix.AT_EMPTY_PATH) }
	}
	return change, c.changeAttribute
}

// unlessReadOnly returns err, or the EROFS that the kernel would have come to first.
func unlessReadOnly(file fsat.Dir, err error) error {
	var system unix.Statfs_t
	if unix.Fstatfs(int(file), &system) == nil && system.Flags&unix.ST_RDONLY != 0 {
		return unix.EROFS
	}
	return err
}

func (c *call) truncate(file fsat.Dir, info fsat.Info) error {
	if info.IsRegular() {
		// truncate would wait for a lease with the mount locked. None can be taken while this is open.
		_, err := c.keep(openRetrying(c.ownFDs, strconv.Itoa(int(file)), unix.O_WRONLY|unix.O_NONBLOCK, 0))
		switch {
		case err == unix.EWOULDBLOCK:
			return errLeased
		case err == nil && c.length > info.Size && c.thread.ExceedsFileLimit(c.length):
			return unix.EFBIG
		}
	}
	return unix.Truncate(file.ProcPath(), c.length)
}

// noID leaves an owner or a group as it is.
const noID = ^uint32(0)

// hostID translates an id as the sandbox's user namespace would, in which only the command's own is mapped.
// The landlock engine has no such namespace, and is held to the same.
func hostID(id uint32, inside, host int) (int, error) {
	if id != uint32(inside) {
		return -1, unix.EINVAL
	}
	return host, nil
}

func (c *call) chown(file fsat.Dir, info fsat.Info) (err error) {
	ids, owner, group := &c.plan.Writes, -1, -1
	// In place the command sees a file's real ids, and cp -p passes them on to a copy that has them already.
	isKept := func(id uint32, now, own int) bool {
		return id == noID || ids.InPlace && id == uint32(now) && now != own
	}
	if !isKept(c.uid, info.UID, ids.UID) {
		owner, err = hostID(c.uid, ids.UID, ids.HostUID)
	}
	if !isKept(c.gid, info.GID, ids.GID) && err == nil {
		group, err = hostID(c.gid, ids.GID, ids.HostGID)
	}
	if err != nil {
		return unlessReadOnly(file, err)
	}
	return unix.Fchownat(int(file), "", owner, group, unix.AT_EMPTY_PATH)
}

const (
	accessACL  = "system.posix_acl_access"
	defaultACL = "system.posix_acl_default"
)

// needsCapability reports whether only a capability lets an attribute be changed. The supervisor owns
// the sandbox's user namespace, so on the file systems that were mounted there it would count as having one.
func needsCapability(attribute string) bool {
	return strings.HasPrefix(attribute, "security.") && attribute != "security.selinux"
}

func (c *call) changeAttribute(file fsat.Dir) error {
	value := c.value
	switch {
	case needsCapability(c.attribute):
		return unlessReadOnly(file, unix.EPERM)
	case c.kind == removexattr:
		return unix.Removexattr(file.ProcPath(), c.attribute)
	case c.attribute == accessACL, c.attribute == defaultACL:
		value = translateACL(value, &c.plan.Writes)
	}
	return unix.Setxattr(file.ProcPath(), c.attribute, value, int(c.valueFlags))
}

// An ACL has a version, and then entries of a tag, permissions and an id, in the order of their tags.
const (
	aclHeader, aclEntrySize = 4, 8

	ownerTag, userTag, ownGroupTag, groupTag, maskTag, othersTag = 1, 2, 4, 8, 0x10, 0x20
)

// inheritedMode returns the bits that a folder's default ACL, if it has one, leaves to a new entry.
func inheritedMode(dir fsat.Dir) uint32 {
	acl, mode := make([]byte, maxValue), uint32(0o777)
	size, _ := unix.Getxattr(dir.ProcPath(), defaultACL, acl)
	shifts := map[uint16]int{ownerTag: 6, ownGroupTag: 3, maskTag: 3, othersTag: 0}
	for at := aclHeader; at+aclEntrySize <= size; at += aclEntrySize {
		if shift, ok := shifts[binary.LittleEndian.Uint16(acl[at:])]; ok {
			mode = mode&^(7<<shift) | uint32(acl[at+2]&7)<<shift
		}
	}
	return mode
}

// translateACL returns an ACL with the host's ids.
func translateACL(acl []byte, ids *plan.Writes) []byte {
	acl = slices.Clone(acl)
	for at := aclHeader; at+aclEntrySize <= len(acl); at += aclEntrySize {
		inside, host := ids.UID, ids.HostUID
		switch binary.LittleEndian.Uint16(acl[at:]) {
		case userTag:
		case groupTag:
			inside, host = ids.GID, ids.HostGID
		default:
			continue
		}
		id, _ := hostID(binary.LittleEndian.Uint32(acl[at+4:]), inside, host) // the kernel refuses -1 in its turn
		binary.LittleEndian.PutUint32(acl[at+4:], uint32(id))
	}
	return acl
}
