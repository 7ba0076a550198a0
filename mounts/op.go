// Package mounts builds a root file system from a list of operations. Apply
// runs in init, with capabilities. It trusts the list, but not the paths in
// it: a sandbox may have rearranged them since they were planned, so no step
// follows a symbolic link.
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
	// Data holds further options, as KEY=VALUE with commas between.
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
)

func (k Kind) String() string {
	return [...]string{"bind", "attach", "tmpfs", "proc", "devpts", "overlay", "mkdir", "create", "symlink", "seal"}[k]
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
