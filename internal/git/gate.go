package git

import (
	"errors"
	"fmt"
	"path"
	"strings"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/internal/fsat"
	"github.com/cordon/cordon/internal/workspace/writes"
	"github.com/cordon/cordon/profiles"
)

// Rules are what a launch found, for its Gate.
type Rules struct {
	// Checkouts are the folders in which the host's git looks for a .git: the roots, the repository that
	// encloses the workspace, and their submodules. With none, the Gate has nothing to judge.
	Checkouts []string
	// Commit is set under --git commit. Dirs are then the git directories that the command may change.
	Commit bool
	Dirs   []Directory
	// Stores are the lfs folders to which the command may add under --git read-only.
	Stores    []string
	Untracked Untracked
	// Copies maps each config that holds a secret to the host path of the copy that is mounted over it.
	Copies map[string]string
}

// Options are what a Gate needs beside the Rules.
type Options struct {
	// Roots are the outermost writable roots.
	Roots []string
	User  User
	// LockDir is a folder that all of the user's runs share, and no command can open.
	LockDir string
}

// Gate judges the changes to git directories, for all the commands of one sandbox.
// It is a writes.Recorder too, since it must know which files the command has made.
type Gate struct {
	rules Rules
	roots []string
	user  User
	// submodules is the lock that all of the user's runs share. shared maps a *writes.Change to its hold on it.
	submodules submoduleLock
	shared     sync.Map
	// drafting says that drafts is not empty. It changes under mu.
	drafting atomic.Bool

	// mu guards the rest.
	mu     sync.Mutex
	own    ownFiles
	links  map[string]linkList
	drafts []*draft
	// copied has the text of each real config that its copy stands for.
	copied map[string][]byte
	// discarded is why a draft was not published, until the command has been told.
	discarded *writes.Refusal
	// exclusive is the hold on submodules, while a file that names one is vetted and installed; or -1.
	exclusive fsat.Dir
}

// NewGate opens nothing.
func NewGate(rules Rules, o Options) *Gate {
	return &Gate{
		rules: rules, roots: o.Roots, user: o.User, submodules: submoduleLock(o.LockDir), exclusive: -1, copied: map[string][]byte{},
	}
}

// Close removes the locks that the command has left, which no later run could. No process of the sandbox may be left.
// It returns what the user must be told.
func (g *Gate) Close() (notes []error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.settle(func(*draft) bool { return true })
	g.own.removeTransient()
	if r := g.discarded; r != nil {
		notes = append(notes, fault.New(fmt.Sprintf("discarded what was written to %s: %s", r.Path, r.Rule), r.Fix.String()))
	}
	return notes
}

// Check implements writes.Gate.
func (g *Gate) Check(c *writes.Change) writes.Decision {
	if !mayConcernGit(&c.Place) && !mayConcernGit(&c.From) && !movesFolder(c) {
		return writes.Decision{}
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	g.settle(func(d *draft) bool { return d.path == c.Path || d.path == c.From.Path })
	at, from := g.locate(c.Op, &c.Place), g.locate(c.Op, &c.From)
	// A write to a draft cannot fail, so git learns of it here. Its clean-up must still work.
	if refusal := g.discarded; refusal != nil && at.guarded && c.Op != writes.Unlink && c.Op != writes.Rmdir {
		g.discarded = nil
		return writes.Decision{Refusal: refusal}
	}
	decision := g.judge(c, at, from)
	if decision.Refusal != nil && at.open && at.inModules {
		explainModuleRefusal(decision.Refusal, at)
	}
	c.Git = c.Git || at.guarded
	return decision
}

func mayConcernGit(p *writes.Place) bool { return p.Git || findDotGit(p) >= 0 }

// findDotGit returns where the first .git below the root begins in the place's path, or -1.
func findDotGit(p *writes.Place) int {
	for start := len(strings.TrimSuffix(p.Root, "/")) + 1; start < len(p.Path); {
		name, _, _ := strings.Cut(p.Path[start:], "/")
		if len(name) >= len(".git") && (name[0] == '.' || name[0] >= 0x80) && fsat.MayAlias(name, ".git") {
			return start
		}
		start += len(name) + 1
	}
	return -1
}

func movesFolder(c *writes.Change) bool {
	return c.Op == writes.Rename && c.From.Info.IsDir() || c.Op == writes.Exchange
}

// Before holds the lock on submodules for a change that would put a .git somewhere.
// Another run may be about to list that place in an index, having found no .git there.
func (g *Gate) Before(c *writes.Change) error {
	if c.Git || !movesFolder(c) && (c.Op >= writes.Unlink || !fsat.MayAlias(c.Name, ".git")) {
		return nil
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	held, err := g.submodules.take(unix.LOCK_SH)
	if err != nil {
		return err
	}
	unchanged := !g.locate(c.Op, &c.Place).guarded && g.checkMove(c) == nil
	named, err := fsat.Host.Stat(path.Dir(c.Path))
	if opened, _ := c.Dir.Stat(""); !unchanged || err == nil && named.Inode != opened.Inode {
		held.Close()
		return unix.EAGAIN
	}
	g.shared.Store(c, held)
	return nil
}

// After implements writes.Recorder.
func (g *Gate) After(c *writes.Change, made bool) {
	if !c.Git {
		if movesFolder(c) || len(c.Name) >= len(".git") && fsat.MayAlias(c.Name, ".git") {
			held, _ := g.shared.LoadAndDelete(c)
			if dir, ok := held.(fsat.Dir); ok {
				dir.Close()
			}
		}
		return
	}
	if !made || c.Op < writes.Create {
		return
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	g.own.forget(c.Path)
	if c.Op == writes.Rename {
		g.own.forget(c.From.Path)
	}
	if c.Op == writes.Unlink || c.Op == writes.Rmdir {
		return
	}
	if at := g.locate(c.Op, &c.Place); at.role == transient || c.Op == writes.Mkdir && at.name == "" {
		g.own.note(&c.Place)
	}
}

var (
	fixCommit = profiles.Fix{{Name: "git", Value: string(profiles.GitCommit)}}
	fixWrite  = profiles.Fix{{Name: "git", Value: string(profiles.GitWrite)}}
)

// refusal makes an error a refusal of a change at path, unless it is one already.
func refusal(path string, why error) *writes.Refusal {
	if r, ok := errors.AsType[*writes.Refusal](why); ok {
		return r
	}
	return &writes.Refusal{Path: path, Rule: why.Error(), Fix: fixWrite}
}
