// Package writes describes the changes that the broker makes in writable roots, and what may watch or refuse them.
// It is plain data and interfaces, on the host. Every name, mode and link target in a Change is the command's choice.
package writes

import (
	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/fsat"
	"github.com/cordon/cordon/profiles"
)

// Op is what a Change does.
type Op uint8

// The ops. Those before Create change a file that exists, and the others a folder's entry.
const (
	// Open opens a regular file for writing, or truncates it. The command can go on writing to it for as long as it runs.
	Open Op = iota
	SetMode
	// SetAttributes changes the owner, the times or an extended attribute.
	SetAttributes
	// Create makes a regular file, which the command can likewise go on writing.
	Create
	Mkdir
	Symlink
	// Special makes a FIFO or a socket.
	Special
	// Link gives the file at From another name. The command can then change it through either.
	Link
	// Rename moves From here, with all that is below it. It replaces what is here.
	Rename
	// Exchange swaps From and this.
	Exchange
	Unlink
	Rmdir
)

// Place is a name in a writable root.
type Place struct {
	// Dir is an O_PATH descriptor of the folder, on the sandbox's own mount. So read-only mounts and masks hold there,
	// and a link or a rename between it and a host descriptor fails with EXDEV. It is closed when the call ends.
	// A file that is named by a descriptor can lie in a folder that may not be searched, and Dir can then be -1.
	Dir  fsat.Dir
	Name string
	// Path is the name's path on the host, and Root the outermost writable root that holds it. Neither has a link in it.
	Path, Root string
	// Info describes what is there before the change. It is zero for a free name.
	Info fsat.Info
	// Protected says that the plan refuses changes here, and Hidden that it refuses reading too.
	Protected, Hidden bool
	// Screened says that what a command leaves here may be quarantined when it ends, and Unscreened that the file here
	// is still waiting for that. An earlier Recorder sets them, for the later ones.
	Screened, Unscreened bool
	// Git says that the place is a repository's .git or lies in its git directory, and that git's Gate judges it.
	// That Gate also sets it, for the Recorders, where a submodule or a worktree has appeared since the launch.
	Git bool
}

// Change is one call of the command's that changes a writable root. It may yet fail, as any call can.
type Change struct {
	Op Op
	Place
	// From is set for Link, Rename and Exchange. For the Link of a file that has no name, only its Info is.
	From Place
	// Flags are open(2)'s for Open and Create, and renameat2(2)'s for Rename.
	Flags int
	// Mode is what is asked for a new file, before Caller's umask, or by SetMode.
	Mode uint32
	// Target is what a Symlink holds.
	Target string
	// Copies says that the file has other hard links, so that this name first gets a copy of its own.
	// The old inode stays as it is. A Recorder's Before may set it, for a regular file.
	Copies bool
	Caller Caller
}

// Caller is the thread that waits for a Change.
type Caller interface {
	Umask() uint32
	// Command returns the start of its command line, and at least one word. It can say anything there.
	Command() []string
}

// Gate has rules that go beyond the plan's, such as those for the files of a git directory.
//
// Gates and Recorders are called with the supervisor's own privileges. The changes on one mount come one at a time,
// so no other call of the sandbox's moves a name between Check and After. Those on different mounts can overlap.
// The host and other sandboxes can change anything at any time.
type Gate interface {
	// Check sees every Change, also one that the plan refuses. The first Gate with a Decision that is not zero decides.
	Check(*Change) Decision
}

// Decision is a Gate's answer. At most one field is set. With none, the plan decides.
type Decision struct {
	Refusal *Refusal
	// Allow has the broker make the call, even at a protected place.
	Allow bool
	// Instead takes the place of the call, between the Recorders' Before and After. For Open and Create it returns
	// the descriptor to give the command, which the broker closes; otherwise -1. The command gets its error's errno.
	Instead func() (fd int, err error)
	// Deferred is Instead for a change that the Gate makes later, or never. It tells the Recorders itself.
	Deferred func() (fd int, err error)
}

// Deferrer is a Gate that defers the removal of protected files.
type Deferrer interface {
	// Removed reports whether a host path is to count as free, when the command makes something there.
	Removed(path string) bool
}

// Publisher is a Gate that gives the command a file in memory, and fills the real one once that is closed.
// The broker sees no close, so it asks before each call, wherever that leads.
type Publisher interface {
	// Unpublished reports whether there is such a file. It must not block.
	Unpublished() bool
	Publish()
}

// Refusal says why a Change is not made. It is an error, so that Instead and Before can return one.
type Refusal struct {
	// Path is the host path that the message is about.
	Path string
	// Rule completes "refused to write PATH: ". If it is empty the plan explains, and finds the fix.
	Rule string
	Fix  profiles.Fix
	// Errno is what the command gets. Zero stands for EACCES.
	Errno unix.Errno
}

func (r *Refusal) Error() string { return r.Path + ": " + r.Rule }

// Recorder is told of each Change that is allowed.
type Recorder interface {
	// Before is called with the old version still in place. An error keeps the change from being made.
	Before(*Change) error
	// After follows each Before that returned nil. made says whether the call succeeded.
	After(change *Change, made bool)
}

// Recorders are told in order.
type Recorders []Recorder

// Record makes a change by calling act, and tells the Recorders. A Gate uses it for a change that it makes later.
func (list Recorders) Record(change *Change, act func() error) error {
	if len(list) == 0 {
		return act()
	}
	if err := list[0].Before(change); err != nil {
		return err
	}
	err := list[1:].Record(change, act)
	list[0].After(change, err == nil)
	return err
}
