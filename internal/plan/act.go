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
}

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
