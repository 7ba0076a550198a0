package guard

import (
	"github.com/cordon/cordon/internal/fsat"
	"github.com/cordon/cordon/internal/git"
)

// WatchList is what the guard watches for one run.
type WatchList struct {
	Roots     []Root
	Git       []git.Directory
	Untracked git.Untracked
}

// Root is a host directory that the sandbox cannot move.
type Root struct {
	Path    string
	Inode   uint64
	Entries []Entry
}

// Entry is one guarded path, relative to its Root.
type Entry struct {
	Path   string
	Action Action
	// Was is the file at the start; zero if there was none.
	Was fsat.Identity
	// Hides says that the command must not read what the host puts here.
	Hides bool
	// Unwritable says that the broker or an overlay keeps the command's writes from the path, mount or no mount.
	Unwritable bool
}

// Action is what the guard does when an Entry is no longer what it was.
type Action uint8

// The actions. The journal stores their numbers.
const (
	// Stop ends the run: only the host can have done this, and the mount that
	// covered the path went with the old file.
	Stop Action = iota
	// StopAndQuarantine is Stop where the command could have done it too.
	StopAndQuarantine
	// Protected quarantines a file that appears.
	Protected
	// Hidden does so without delay, since the file may be a secret of the host's.
	Hidden
	// Repository lets a new .git directory stay, and disarms it at the end.
	Repository
)
