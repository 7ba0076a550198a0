// Package landlock is the second wall: it holds where a mount flag does not,
// for FIFOs, sockets and files reopened through /proc. Under the landlock engine
// it is the only one. ABI runs on the host and Restrict in init, which trusts
// the ruleset that it is given.
package landlock

import (
	"fmt"

	"golang.org/x/sys/unix"
)

// Rights is a set of the kernel's file access rights.
type Rights uint64

// What a rule can grant. Each of the first three includes the one before.
const (
	List    Rights = unix.LANDLOCK_ACCESS_FS_READ_DIR
	Read           = List | readFile | unix.LANDLOCK_ACCESS_FS_EXECUTE
	Write          = Rights(1<<16 - 1)
	Connect        = Rights(1 << 16) // LANDLOCK_ACCESS_FS_RESOLVE_UNIX
	// Optional is no right: it skips a rule whose file has gone, which grants less.
	Optional = Rights(1 << 63)

	readFile  Rights = unix.LANDLOCK_ACCESS_FS_READ_FILE
	writeFile Rights = unix.LANDLOCK_ACCESS_FS_WRITE_FILE | unix.LANDLOCK_ACCESS_FS_TRUNCATE
	// onFiles are the rights that a rule on anything but a directory may hold.
	onFiles = readFile | writeFile | unix.LANDLOCK_ACCESS_FS_EXECUTE | unix.LANDLOCK_ACCESS_FS_IOCTL_DEV | Connect
)

// The first ABI version that can do each job.
const (
	// FilesABI is not 1, which refuses every rename across directories.
	FilesABI = 2
	// TruncateABI keeps a file that may only be read from being emptied.
	TruncateABI = 3
	// IoctlABI keeps the ioctls of a device from one who may not write to it.
	IoctlABI = 5
	// ScopeABI keeps signals and abstract sockets inside the sandbox.
	ScopeABI = 6
	// ConnectABI keeps the host's named sockets out of reach.
	ConnectABI = 9
)

// handled returns the rights that an ABI version can restrict.
func handled(abi int) Rights {
	switch {
	case abi >= ConnectABI:
		return Write | Connect
	case abi >= IoctlABI:
		return Write
	case abi >= 3:
		return Write &^ unix.LANDLOCK_ACCESS_FS_IOCTL_DEV
	}
	return Write &^ (unix.LANDLOCK_ACCESS_FS_IOCTL_DEV | unix.LANDLOCK_ACCESS_FS_TRUNCATE)
}

// Rule grants Rights on all that is at or below Path.
type Rule struct {
	Path   string
	Rights Rights
}

// Ruleset denies what its Rules do not grant. With no Rules it leaves files
// alone, because any file rule also forbids the mounts of an inner sandbox.
type Ruleset struct {
	ABI   int
	Rules []Rule
}

// Restrict confines the calling thread and what it starts. They may open streams again, and standard input.
func (r Ruleset) Restrict(streams []int) error {
	set, err := r.Open(streams)
	if err != nil || set < 0 {
		return err
	}
	defer func() { _ = unix.Close(set) }()
	return restrictSelf(set)
}

// Open returns the descriptor with which a child can Restrict itself, or -1 if there is nothing to restrict.
func (r Ruleset) Open(streams []int) (int, error) {
	var attr unix.LandlockRulesetAttr
	if len(r.Rules) > 0 {
		attr.Handled_access_fs = uint64(handled(r.ABI))
	}
	if r.ABI >= ScopeABI {
		attr.Scoped = unix.LANDLOCK_SCOPE_ABSTRACT_UNIX_SOCKET | unix.LANDLOCK_SCOPE_SIGNAL
	}
	if attr.Handled_access_fs == 0 && attr.Scoped == 0 {
		return -1, nil
	}
	set, err := create(&attr)
	if err != nil || len(r.Rules) == 0 {
		return set, err
	}
	if err := r.addRules(set, streams); err != nil {
		_ = unix.Close(set)
		return -1, err
	}
	return set, nil
}

func (r Ruleset) addRules(set int, streams []int) error {
	for _, rule := range r.Rules {
		if err := r.addPath(set, rule); err != nil {
			return err
		}
	}
	// "> /dev/stderr" opens the caller's file anew. It may have the access
	// that the caller gave, and no more.
	for _, fd := range append([]int{0}, streams...) {
		flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFL, 0)
		if err != nil || flags&unix.O_PATH != 0 {
			continue
		}
		// A terminal here may be the caller's, which the command never gets.
		if _, err := unix.IoctlGetTermios(fd, unix.TCGETS); err == nil {
			continue
		}
		rights := [...]Rights{readFile, writeFile, readFile | writeFile, 0}[flags&unix.O_ACCMODE]
		// Pipes and sockets take no rule, and need none.
		_ = addRule(set, fd, rights&handled(r.ABI))
	}
	return nil
}

func (r Ruleset) addPath(set int, rule Rule) error {
	how := unix.OpenHow{Flags: unix.O_PATH | unix.O_CLOEXEC, Resolve: unix.RESOLVE_NO_SYMLINKS}
	fd, err := unix.Openat2(unix.AT_FDCWD, rule.Path, &how)
	if err != nil && rule.Rights&Optional != 0 {
		return nil
	} else if err != nil {
		return fmt.Errorf("%s: %w", rule.Path, err)
	}
	defer func() { _ = unix.Close(fd) }()
	rights := rule.Rights & handled(r.ABI)
	if err = addRule(set, fd, rights); err == unix.EINVAL {
		err = addRule(set, fd, rights&onFiles)
	}
	if err != nil && rule.Rights&Optional == 0 {
		return fmt.Errorf("%s: %w", rule.Path, err)
	}
	return nil
}
