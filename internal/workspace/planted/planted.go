// Package planted records what a command writes further down in a writable root that a program on the host would
// run or write through: a repository's hooks and config, an agent's settings, a link to the user's files.
// When the command has ended, what is left of those is quarantined, and the user's versions are put back.
//
// It runs on the host, and trusts nothing in the roots. Files are known by inode and birth time, since
// the host and other sandboxes can move them.
package planted

import (
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cordon/cordon/internal/fsat"
	"github.com/cordon/cordon/internal/store/state"
	"github.com/cordon/cordon/internal/workspace/writes"
)

// Scope is what the plan knows. Its paths are the host's, and hold no link.
type Scope struct {
	// Roots are the writable roots. The plan has its own rules for the names at their tops.
	Roots []string
	// Granted are the paths that a rule makes writable by name, and Closed those that one hides or protects.
	Granted, Closed []string
	// GitDirs are the git directories and .git files that have rules of their own.
	GitDirs []string
	// Settings are the names of agents' settings. None has more than two parts.
	Settings []string
	Home     string
	// AnyGit says that the command may do as it likes with repositories.
	AnyGit bool
	// IsCommitted, if set, is true of a regular file that git could have checked out. It is not stored.
	IsCommitted func(path string, isExecutable bool, data []byte) bool
}

type kind uint8

// The kinds of entry. The journal stores their numbers.
const (
	// fileEntry is a file or a link that the command wrote, or gave its name.
	fileEntry kind = iota
	// gitFileEntry is a config, index or state file. The host's git replaces such a file and keeps what
	// the command put in it, so it is known by its git directory and its name there.
	gitFileEntry
	// repositoryEntry is a folder that the command may have turned into a git directory.
	repositoryEntry
)

// key identifies an entry. name is set for a gitFileEntry, and is the path of a file that is about to be made.
type key struct {
	fsat.Identity
	name string
}

type entry struct {
	key
	kind kind
	// path is where the key's file or folder was last seen.
	path string
	// since is when a repositoryEntry was last completed. What is born in it later has its own entry, or is the user's.
	since int64
	// target is what a link that is about to be made will hold.
	target string
	// original is the number of the user's version, or zero.
	original int
	// file is the inode that the command wrote. settled says that it can write no more, and written is then
	// a config's contents, or any other file's digest.
	file    fsat.Identity
	settled bool
	written []byte
	// committed is what IsCommitted said of the settled file. A recovery cannot ask.
	committed bool
	// owner made the last change. It is not stored.
	owner *Recorder
}

// records are what a journal holds.
type records struct {
	entries   map[key]*entry
	originals map[int]*version
}

func newRecords() records { return records{map[key]*entry{}, map[int]*version{}} }

const (
	// maxEntries bounds what still exists. maxFile and maxSaved bound one of the user's versions, and all together.
	maxEntries = 200_000
	maxFile    = 8 << 20
	maxSaved   = 64 << 20
)

// Ledger has the records of one sandbox. It touches nothing until a change concerns it.
type Ledger struct {
	store state.Dir
	id    string
	names func() *names
	// inUse is set once a change has concerned it.
	inUse atomic.Bool

	mu sync.Mutex
	records
	// gitFiles finds a gitFileEntry by the inode that was written, and gitDirs counts them in each git directory.
	gitFiles map[fsat.Identity]key
	gitDirs  map[fsat.Identity]int
	// removed is by path.
	removed    map[string]removal
	lastNumber int
	savedBytes int
	inProgress map[*writes.Change]*recording
	journal    journal
	others     map[string]*otherJournal

	unsettled   map[key]bool
	settling    *time.Timer
	settleDelay time.Duration
	// judging is held while the timer asks IsCommitted. It comes before mu.
	judging sync.Mutex
}

// removal is a version of the user's that a command has removed, and may yet replace.
type removal struct {
	original int
	owner    *Recorder
}

// New returns the Ledger of the run with this id. scope is called at the first change.
func New(store state.Dir, id string, scope func() Scope) *Ledger {
	return &Ledger{store: store, id: id, names: sync.OnceValue(func() *names { return newNames(scope()) })}
}

// use prepares for the first record. It needs mu, as the methods below do.
func (l *Ledger) use() {
	if !l.inUse.Swap(true) {
		l.inProgress = map[*writes.Change]*recording{}
		l.reset()
	}
}

func (l *Ledger) reset() {
	l.records, l.savedBytes = newRecords(), 0
	l.gitFiles, l.gitDirs = map[fsat.Identity]key{}, map[fsat.Identity]int{}
	l.removed, l.unsettled, l.others = map[string]removal{}, map[key]bool{}, map[string]*otherJournal{}
}

// holding returns the entry of an inode that a command wrote, or nil.
func (l *Ledger) holding(file fsat.Identity) *entry {
	if k, isGitFile := l.gitFiles[file]; isGitFile {
		return l.entries[k]
	}
	return l.entries[key{Identity: file}]
}

// unindex takes the entry with a key, if there is one, out of gitFiles and gitDirs.
func (l *Ledger) unindex(k key) {
	e := l.entries[k]
	if e == nil || e.kind != gitFileEntry {
		return
	}
	if l.gitFiles[e.file] == k {
		delete(l.gitFiles, e.file)
	}
	l.gitDirs[k.Identity]--
	if l.gitDirs[k.Identity] == 0 {
		delete(l.gitDirs, k.Identity)
	}
}

var errTooMany = fmt.Errorf("a run may leave at most %d links, repositories and agents' settings", maxEntries)

// put replaces the entry with e's key. An entry never changes once it has been put.
func (l *Ledger) put(e entry) error {
	l.unindex(e.key)
	l.entries[e.key] = &e
	if e.kind == gitFileEntry {
		l.gitFiles[e.file] = e.key
		l.gitDirs[e.Identity]++
	}
	return l.append(&line{op: putLine, entry: e})
}

func (l *Ledger) drop(k key) {
	if l.entries[k] != nil {
		l.unindex(k)
		delete(l.entries, k)
		delete(l.unsettled, k)
		_ = l.append(&line{op: dropLine, entry: entry{key: k}}) // at worst a recovery looks for it in vain
	}
}

var errTooLarge = errors.New("cordon could not put it back: it keeps at most 8 MiB of one such file, and 64 MiB in all")

// save keeps a version of the user's, and returns its number.
func (l *Ledger) save(v *version) (int, error) {
	if l.savedBytes+v.cost() > maxSaved {
		return 0, errTooLarge
	}
	l.lastNumber, l.savedBytes = l.lastNumber+1, l.savedBytes+v.cost()
	l.originals[l.lastNumber] = v
	return l.lastNumber, l.append(&line{op: originalLine, number: l.lastNumber, original: *v})
}
