package changes

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/internal/fsat"
	"github.com/cordon/cordon/internal/git"
	"github.com/cordon/cordon/internal/wire"
)

// Rules say what one run may stage. All paths are the host's.
type Rules struct {
	// Roots are the folders that are staged. None holds another.
	Roots []string
	// Closed are the protected and hidden paths in them.
	Closed []Closed
	// Open are writable although they may lie in a closed path.
	Open []string
	// NewRepositories are the folders in which a .git may come to exist.
	NewRepositories []string
	// Git are the directories in which only git's data may change.
	Git       []git.Directory
	Untracked git.Untracked
}

// Closed is a path at and below which nothing may change.
type Closed struct {
	Path string
	// Covered says that a mount which the command cannot shed sees to that.
	Covered bool
}

func (r *Rules) fields(c *wire.Codec) {
	wire.List(c, &r.Roots, wire.String)
	wire.List(c, &r.Closed, func(c *wire.Codec, closed *Closed) { wire.String(c, &closed.Path) })
	wire.List(c, &r.Open, wire.String)
	wire.List(c, &r.NewRepositories, wire.String)
	wire.List(c, &r.Git, func(c *wire.Codec, p *git.Directory) {
		wire.String(c, &p.Dir)
		wire.String(c, &p.Worktree)
		wire.String(c, &p.Common)
	})
	wire.List(c, (*[]string)(&r.Untracked), wire.String)
}

// ruleChecker applies Rules to staged paths.
type ruleChecker struct {
	Rules
	upper *cursor
	// closed holds the closed paths; above, their parents.
	closed, above map[string]bool
}

func (s *Store) newChecker(rules Rules) *ruleChecker {
	k := &ruleChecker{rules, &cursor{base: s.upper}, map[string]bool{}, map[string]bool{}}
	// Names are folded, as the host's file system may ignore case where the upper layer does not.
	for _, closed := range rules.Closed {
		k.closed[strings.ToLower(closed.Path)] = true
		for dir := path.Dir(strings.ToLower(closed.Path)); !k.above[dir]; dir = path.Dir(dir) {
			k.above[dir] = true
		}
	}
	return k
}

var errProtected = errors.New("it is protected")

// violation returns why c must not reach the host, and the closed path that decides, if one does.
func (k *ruleChecker) violation(c staged) (closed string, why error) {
	if !c.touches() { // even an equal file may be a hard link, which a later run could write
		return "", nil
	}
	full := c.full()
	if strings.HasPrefix(path.Base(full), incomingName) {
		return "", errors.New("cordon uses that name")
	}
	if k.above[strings.ToLower(full)] && (c.after.isLink() || c.before.isDir() && !c.after.isDir() && k.holdsClosed(full)) {
		return "", errors.New("a protected path lies below it")
	}
	for dir := full; len(dir) >= len(c.root) && dir != "/"; dir = path.Dir(dir) {
		if i := slices.IndexFunc(k.Git, func(p git.Directory) bool { return p.Dir == dir }); i >= 0 {
			return "", k.gitViolation(k.Git[i], c)
		}
		if k.closed[strings.ToLower(dir)] && k.isClosedPath(dir) {
			return dir, errProtected
		}
		if slices.Contains(k.Open, dir) {
			break
		}
	}
	return "", nil
}

// isClosedPath reports whether the host takes dir for a closed path, spelled as it may be.
func (k *ruleChecker) isClosedPath(dir string) bool {
	if slices.ContainsFunc(k.Closed, func(closed Closed) bool { return closed.Path == dir }) {
		return true
	}
	// A folder that answers to its own name in another case ignores case.
	for parent := path.Dir(dir); parent != "/"; parent = path.Dir(parent) {
		flipped := path.Join(path.Dir(parent), strings.ToUpper(path.Base(parent)))
		if one, err := fsat.Host.Stat(parent); err == nil && flipped != parent {
			other, _ := fsat.Host.Stat(flipped)
			return one.Identity == other.Identity
		}
	}
	return true
}

func (k *ruleChecker) holdsClosed(dir string) bool {
	return slices.ContainsFunc(k.Closed, func(closed Closed) bool {
		_, err := fsat.Host.Stat(closed.Path)
		return fsat.Within(closed.Path, dir) && err == nil
	})
}

func (k *ruleChecker) gitViolation(p git.Directory, c staged) error {
	name := strings.TrimPrefix(c.full()[len(p.Dir):], "/")
	if c.after.isLink() || c.after.isDir() && c.after.perm()&0o700 != 0o700 {
		return errors.New("git would follow it or be unable to enter it")
	}
	if c.after.isRegular() && c.after.links > 1 && !strings.HasPrefix(name, "objects/") {
		return errors.New("it is a hard link, so a later run could write it by its other name")
	}
	return p.Admits(name, c.after.isDir(), k.Untracked, k.stagedPath, func() (data []byte, err error) {
		if !c.after.exists() {
			return nil, nil
		}
		dir, base, err := k.upper.at(c.step)
		if err == nil {
			err = read(dir, base, func(source *os.File) error {
				data, err = io.ReadAll(io.LimitReader(source, maxManifest))
				return err
			})
		}
		return data, err
	})
}

// stagedPath is a git.Upper. Any folder above the path may be a staged root, of this run or of an earlier one.
func (k *ruleChecker) stagedPath(hostPath string) string {
	for root := hostPath; root != "/"; root = path.Dir(root) {
		staged := k.upper.base(root) + hostPath[len(root):]
		if _, err := fsat.Host.Stat(staged); !fsat.Absent(err) {
			return staged
		}
	}
	return ""
}

// rulesForRun returns the rules by which to screen the coming run. What earlier
// runs were allowed to stage must not be taken for its work and dropped.
func (s *Store) rulesForRun(rules Rules, found []staged) (Rules, error) {
	k := s.newChecker(rules)
	defer k.upper.close()
	rules.Closed = slices.Clone(rules.Closed)
	for _, c := range found {
		closed, why := k.violation(c)
		if why == nil {
			continue
		}
		if !slices.Contains(k.Closed, Closed{closed, true}) {
			return rules, fault.New(fmt.Sprintf("a change to %s is staged, which this run may not make: %v", c.full(), why),
				"give the same flags as before; or cordon apply, or cordon discard")
		}
		rules.Closed = slices.DeleteFunc(rules.Closed, func(other Closed) bool { return other.Path == closed })
	}
	return rules, nil
}

// maxDropNotes is how many dropped paths are named.
const maxDropNotes = 20

// dropper takes name out of dir in an upper layer, and tells the user.
type dropper func(dir fsat.Dir, name, hostPath, why, fix string) error

// disarm cleans the new .git c, which is in dir.
func (s *Store) disarm(dir fsat.Dir, c staged, hidden git.Untracked, drop dropper) error {
	upper, worktree := s.upper(c.root), path.Dir(c.full())
	toUpper := func(p string) string { return path.Join(upper, strings.TrimPrefix(p, c.root)) }
	var untracked git.Untracked
	for _, p := range hidden {
		untracked = append(untracked, toUpper(p))
	}
	slices.Sort(untracked)
	if err := git.Disarm(dir, toUpper(worktree), untracked, func(dir fsat.Dir, name, p, why string) error {
		return drop(dir, name, path.Join(c.root, strings.TrimPrefix(p, upper)), why, "--git write")
	}); err != nil {
		return err
	}
	why := git.CheckAdopted(toUpper(worktree), worktree)
	if why == nil {
		return nil
	}
	gitdir, release, err := dir.OpenForce(".git")
	if err != nil {
		return err
	}
	defer release()
	// With no index, git enters no submodule.
	return drop(gitdir, "index", c.full()+"/index", why.Error(), "--git write")
}

// screen takes out of the upper layers what the run's rules forbid, and reports whether it changed them.
// Under --git commit that is all but git's data, and an index that adds a submodule or a sparse folder.
// The user can check any repository in that folder, and then rebuild the index with git reset.
func (s *Store) screen(rules Rules, found []staged) (dropped bool, err error) {
	k, writer := s.newChecker(rules), &cursor{base: s.upper, writes: true}
	defer k.upper.close()
	defer writer.close()
	var gone []string
	var drop dropper = func(dir fsat.Dir, name, hostPath, why, fix string) error {
		gone = append(gone, hostPath)
		if len(gone) <= maxDropNotes {
			s.Notes = append(s.Notes, fault.New("dropped the change to "+hostPath+": "+why, fix))
		}
		return dir.RemoveAll(name)
	}
	for _, c := range found {
		full := c.full()
		if slices.ContainsFunc(gone[max(0, len(gone)-64):], func(dir string) bool { return fsat.Within(full, dir) }) {
			continue
		}
		_, why := k.violation(c)
		repository := path.Base(full) == ".git" && slices.Contains(rules.NewRepositories, path.Dir(full)) && c.after.exists()
		if why == nil && !repository {
			continue
		}
		if why != nil && (c.implied || c.path == "." || c.shadowed && c.before.exists() && !c.after.isDir()) {
			return false, fmt.Errorf("they would remove or replace %s: %w", full, why)
		}
		dir, name, err := writer.at(c.step)
		switch {
		case err != nil || dir == noDir:
		case why == errProtected:
			err = drop(dir, name, full, why.Error(), "--write "+fault.ShellWord(full))
		case why != nil:
			err = drop(dir, name, full, why.Error(), "--git write, if it is git's")
		default:
			dropped = true
			err = s.disarm(dir, c, rules.Untracked, drop)
		}
		if err != nil {
			return false, err
		}
	}
	return dropped || len(gone) > 0, nil
}
