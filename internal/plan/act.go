package plan

import (
	"path"
	"strings"
)

// Act is what a command tries to do with a path.
type Act uint8

// The acts. Those from Create on change a folder's entry, and follow no link at the end of the path.
const (
	// Read opens or executes a file.
	Read Act = iota
	// Connect reaches a socket.
	Connect
	// Modify changes a file that exists.
	Modify
	// Write is Modify that creates the file if need be.
	Write
	// WriteWithParents is Write that creates the missing folders too, as the file tools do. It is what cordon check
	// and approvals mean by "write".
	WriteWithParents
	// Create does nothing if the name is taken.
	Create
	// Remove does nothing if the name is free.
	Remove
	// Replace puts a file at the name, taken or not.
	Replace
)

// Attempt is an act on one path.
type Attempt struct {
	Act Act
	// UnsafePath is absolute, and as the command spelled it.
	UnsafePath string
	NoFollow   bool
	Probe      ProbeKind
	// Makes says what a call that may create the path would put there.
	Makes Entry
	// isInterpreter says that the file is named in a #! line.
	isInterpreter bool
}

// ProbeKind marks a call that only asks about the act.
type ProbeKind uint8

// The probes.
const (
	NoProbe ProbeKind = iota
	// ProbeName succeeds if the name is there, as stat and readlink do.
	ProbeName
	// ProbeAccess succeeds if the mounts and the file's mode allow the act, as access and chdir do. Landlock has no say.
	ProbeAccess
)

// Entry is a kind of file that the user can create in a command's place.
type Entry uint8

// The entries.
const (
	// OtherEntry is a link, a socket or a name that the program made up. It is a file for Write and WriteWithParents.
	OtherEntry Entry = iota
	FileEntry
	FolderEntry
)

func (a Act) writes() bool { return a >= Modify }

// changesEntry reports whether the act on f needs the right to write its folder.
func (a Act) changesEntry(f *file) bool { return a >= Create || a >= Write && !f.Exists() }

// follow returns where the attempt leads, seeing files through look.
func (at Attempt) follow(look func(string) *file) resolved {
	dir, name := path.Split(strings.TrimRight(at.UnsafePath, "/"))
	if at.Act < Create && !at.NoFollow || name == "" || name == "." || name == ".." {
		return resolve(at.UnsafePath, look)
	}
	found := resolve(dir, look)
	found.path = join(found.path, name)
	found.file = look(found.path)
	return found
}
