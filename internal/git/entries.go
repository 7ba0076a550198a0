package git

import (
	"encoding/hex"
	"iter"
	"strings"

	"github.com/cordon/cordon/internal/fsat"
)

// IndexEntry is one path of an index.
type IndexEntry struct {
	// Path is relative to the working tree. That of a sparse folder ends in a slash.
	Path string
	Mode uint32
	// Object is the object's name, in hex.
	Object string
	// Stage is 1 to 3 for the sides of a conflict, and otherwise 0.
	Stage uint8
}

// Open reads the config of a git directory that a launch has found.
func (p Directory) Open() *Repo {
	return &Repo{Worktree: p.Worktree, Dir: p.Dir, Common: p.Common, config: readConfig(fsat.Host, p.Common+"/config")}
}

// Entries lists what can be read of an index in the git directory, such as "index" or "index.lock".
func (r *Repo) Entries(name string) iter.Seq[IndexEntry] {
	read := filesOf(fsat.Host, r.Dir+"/")
	data, _ := read(name) // git takes a missing index for an empty one
	return func(yield func(IndexEntry) bool) {
		more := true
		_ = visitIndex(data, hashSize(r.config), read, func(e entry) {
			more = more && yield(IndexEntry{string(e.path), e.mode, hex.EncodeToString(e.object), e.stage})
		})
	}
}

// IgnoresModes reports whether core.fileMode is off, as on a file system where every file is executable.
func (r *Repo) IgnoresModes() bool {
	return oneOf("false no off 0", strings.ToLower(lookup(r.config, "core", "filemode")))
}
