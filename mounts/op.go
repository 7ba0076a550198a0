// Package mounts builds a root file system from a list of operations. Apply
// runs in init, with capabilities. It trusts the list, but not the paths in
// it: a sandbox may have rearranged them since they were planned, so no step
// follows a symbolic link, unless it is told to, and then never out of the new root.
package mounts

import (
	"errors"
	"fmt"
)

// Kind is what an Op does at its Target.
type Kind uint8

// The operations.
const (
	// Bind shows Source, with the mounts below it.
	Bind Kind = iota
	// Tree attaches the detached mount that Apply was given at index ID.
	Tree
	// Tmpfs mounts an empty file system whose root has Mode. ID, if set, is its size in bytes.
	// Data holds further options, as KEY=VALUE with commas between. context, whose value may hold commas, comes last.
	Tmpfs
	// Proc mounts the procfs of the current pid namespace.
	Proc
	// Devpts mounts a private set of terminals.
	Devpts
	// Overlay mounts, always OnHost, an overlay whose bottom layer is Source. Data holds
	// its options, with paths relative to Target, and ends where that layer belongs.
	Overlay
	// Dir makes a directory with Mode.
	Dir
	// File makes a file with Mode that holds Data.
	File
	// Symlink makes a link to Data.
	Symlink
	// Seal makes the mount at Target read-only, and leaves those below it alone.
	Seal
	// Mqueue mounts the message queues of the current ipc namespace, with no flag.
	Mqueue
	// Chmod gives Target Mode. It needs Resolve, as do the next four.
	Chmod
	// Copy fills a file from descriptor ID. A new one has Mode.
	Copy
	// BindCopy mounts a nameless file with Mode that is filled from descriptor ID.
	BindCopy
	// Union mounts an overlay of the folders in Data, top first and with a NUL between. If Writable,
	// it starts with the folder for changes and the work folder; two empty names keep them in memory.
	Union
	// Cover binds Target read-only over itself, if it is there and can be written.
	Cover
	// Whiteout makes the entry that hides a name in the layers below it, once its folder is an overlay's layer.
	Whiteout
	// Socket binds the unix socket that Apply was given at index ID, with Mode, and makes it listen.
	Socket
)

func (k Kind) String() string {
	return [...]string{
		"bind", "attach", "tmpfs", "proc", "devpts", "overlay", "mkdir", "create", "symlink", "seal",
		"mqueue", "chmod", "copy", "bind a copy", "overlay", "cover", "whiteout", "listen on",
	}[k]
}

// Flags adjust an Op. With none, a mount is read-only, nosuid and nodev.
type Flags uint16

// The flags.
const (
	// Writable leaves the mount as writable as its source.
	Writable Flags = 1 << iota
	// Devices lets device nodes be opened.
	Devices
	// Create makes the mount point, in a directory that an earlier Op made.
	Create
	// Optional skips the Op if its source or target is gone or out of reach.
	Optional
	// FromInside looks Source up in the new root.
	FromInside
	// OnHost looks Target up in the old root, which is detached at the end.
	OnHost
	// SameInode requires Source to be inode number ID.
	SameInode
	// SameDevice requires Source to be character device number ID.
	SameDevice
	// Resolve takes Target as a user types it. Links among its parents are followed, within the new
	// root; what is missing is made, and what is there must be of the right type. A new parent is closed
	// to the group, or to others, if Mode gives them nothing. An error on the way is an *fs.PathError
	// whose Op is "mkdir" for a parent, "create", "open", "check" or "write".
	Resolve
	// Opened makes Proc use the context from fsopen that Apply was given at index
	// ID. It shows the pid namespace of the process that opened it.
	Opened
	// Live, on the first Op, lets the mounts that the host makes later arrive, with the host's flags.
	Live
)

// Op is one step. Paths are absolute and hold no symbolic link, except that
// the last component may be one: then the link itself is meant.
type Op struct {
	Kind   Kind
	Flags  Flags
	Mode   uint32
	ID     uint64
	Source string
	Target string
	Data   string
	// Else replaces the Op if it fails.
	Else []Op
}

// ErrChanged means that a path is no longer the file that was planned.
var ErrChanged = errors.New("it changed while the sandbox was starting")

// Error is a failed Op.
type Error struct {
	Op  Op
	Err error
}

func (e *Error) Error() string {
	if e.Op.Source == "" || e.Op.Source == e.Op.Target {
		return fmt.Sprintf("%s %s: %v", e.Op.Kind, e.Op.Target, e.Err)
	}
	return fmt.Sprintf("%s %s on %s: %v", e.Op.Kind, e.Op.Source, e.Op.Target, e.Err)
}

func (e *Error) Unwrap() error { return e.Err }
