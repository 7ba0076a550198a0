package git

import (
	"errors"
	"fmt"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/fsat"
	"github.com/cordon/cordon/internal/workspace/writes"
)

// "git status" runs git in each folder that the index lists as a submodule. So at every moment the .git there is
// absent, the user's, or vetted. The Gate keeps that true from both sides: when an index gains a submodule, and when
// a .git comes to a folder that the index lists now, whoever has written that index.

// listing is what a repository's index or worktrees folder says of a folder.
type listing uint8

const (
	unlisted listing = iota
	submodule
	linkedWorktree
	// unknown may be a submodule: it lies in a sparse folder, or the index cannot be read.
	unknown
)

// maxListed bounds the repositories whose submodules are remembered or walked, and a repository's linked worktrees.
const maxListed = 5000

// linkList holds the gitlinks and sparse folders of the index that info describes.
type linkList struct {
	info  fsat.Info
	paths []string
}

// linksOf fails if git could find others.
func (g *Gate) linksOf(repo *Repo) ([]string, error) {
	info, err := fsat.Host.Stat(repo.Dir + "/index")
	known, ok := g.links[repo.Dir]
	switch {
	case repo.unread != nil:
		return nil, repo.unread
	case fsat.Absent(err):
		return nil, nil
	case ok && known.info == info:
		return known.paths, nil
	}
	paths, err := gitlinks(filesOf(fsat.Host, repo.Dir+"/"), hashSize(repo.config))
	if isWithheld(err) {
		return nil, err
	}
	if g.links == nil || len(g.links) >= maxListed {
		g.links = map[string]linkList{}
	}
	g.links[repo.Dir] = linkList{info, paths}
	return paths, nil
}

// openListed is Open for a folder in which the host's git looks, and which the command may have closed for the moment.
func openListed(worktree string) *Repo {
	if _, err := fsat.Host.Stat(worktree + "/.git"); isWithheld(err) {
		return &Repo{Worktree: worktree, unread: err}
	}
	return Open(worktree)
}

// cutAlias takes the folders of prefix from the start of a relative path, however a file system may spell them.
func cutAlias(relative, prefix string) (rest string, ok bool) {
	for want := range strings.SplitSeq(strings.TrimSuffix(prefix, "/"), "/") {
		var name string
		name, relative, _ = strings.Cut(relative, "/")
		if name == "" || !fsat.MayAlias(name, want) {
			return "", false
		}
	}
	return relative, true
}

// holderOf returns the innermost guarded repository above a folder, or nil, and what it says of the folder.
func (g *Gate) holderOf(dir string) (holder *Repo, kind listing) {
	top := ""
	for _, checkout := range g.rules.Checkouts {
		if len(checkout) > len(top) && dir != checkout && fsat.Within(dir, checkout) {
			if repo := openListed(checkout); repo != nil {
				top, holder = checkout, repo
			}
		}
	}
	for nesting := 0; holder != nil && nesting <= maxNesting; nesting++ {
		var inner *Repo
		kind, inner = g.listingIn(holder, dir)
		if inner == nil {
			return holder, kind
		}
		holder, kind = inner, unknown
	}
	return holder, kind
}

// listingIn says what repo makes of a folder below it, or returns the submodule or worktree that lies between them.
func (g *Gate) listingIn(repo *Repo, dir string) (listing, *Repo) {
	relative := repo.relative(dir)
	submodules, err := g.linksOf(repo)
	if err != nil {
		return unknown, nil
	}
	kind := submodule
	for _, links := range [][]string{submodules, worktreesBelow(repo)} {
		for _, link := range links {
			rest, ok := cutAlias(relative, link)
			switch {
			case !ok:
			case strings.HasSuffix(link, "/"):
				return unknown, nil
			case rest == "":
				return kind, nil
			default:
				if inner := openListed(dir[:len(dir)-len(rest)-1]); inner != nil {
					return unlisted, inner
				}
			}
		}
		kind = linkedWorktree
	}
	return unlisted, nil
}

// worktreesBelow returns the linked worktrees that lie in repo's own, relative to it.
func worktreesBelow(repo *Repo) (paths []string) {
	entries, _ := fsat.Host.ListPath(repo.Common+"/worktrees", maxListed) // most have none
	for _, e := range entries {
		if tree := linkedTree(repo.Common + "/worktrees/" + e.Name); tree != repo.Worktree && fsat.Within(tree, repo.Worktree) {
			paths = append(paths, repo.relative(tree))
		}
	}
	return paths
}

// checkMove refuses to move a folder to a submodule's place, or above one. Another sandbox could put a .git in it meanwhile.
func (g *Gate) checkMove(c *writes.Change) *writes.Refusal {
	if !movesFolder(c) {
		return nil
	}
	targets := []string{c.Path}
	if c.Op == writes.Exchange {
		targets = append(targets, c.From.Path)
	}
	for _, target := range targets {
		holder, kind := g.holderOf(target)
		isAbove := func(link string) bool {
			_, ok := cutAlias(link, holder.relative(target))
			return ok
		}
		if holder == nil {
			continue
		}
		links, err := g.linksOf(holder)
		if kind == submodule || kind == unknown || err != nil || slices.ContainsFunc(links, isAbove) {
			return refusal(target, errors.New("git on the host would run in a repository that this folder brings there"))
		}
	}
	return nil
}

// worktreesOf returns the folders in which the host's git uses a git directory.
// An empty one stands for those that cannot be found.
func (g *Gate) worktreesOf(l location) (worktrees []string) {
	// Only a submodule's can have gained another.
	if dir, ok := g.rules.innermost(l.dir); ok && dir.Dir == l.dir && !strings.Contains(l.dir, "/modules/") {
		return []string{dir.Worktree}
	}
	if l.isLinked() {
		return []string{linkedTree(l.dir)}
	}
	queue := slices.Clone(g.rules.Checkouts)
	for i := 0; i < len(queue); i++ {
		repo := openListed(queue[i])
		if repo == nil {
			continue
		}
		if repo.Dir == l.dir {
			worktrees = append(worktrees, repo.Worktree)
		}
		links, err := g.linksOf(repo)
		for _, link := range slices.Concat(links, worktreesBelow(repo)) {
			below := filepath.Join(repo.Worktree, link)
			_, statErr := fsat.Host.Stat(below + "/.git")
			if !fsat.Absent(statErr) && filepath.IsLocal(link) && !slices.Contains(queue, below) {
				queue = append(queue, below)
			}
		}
		if err != nil || len(queue) > 2*maxListed {
			return append(worktrees, "")
		}
	}
	return worktrees
}

// vetNewLinks vets those of links that repo's present index lacks.
func (g *Gate) vetNewLinks(repo *Repo, l location, links []string) error {
	known, _ := g.linksOf(repo) // without them, all are vetted
	links = without(links, known)
	if len(links) == 0 {
		return nil
	}
	if err := g.holdSubmodules(); err != nil {
		return err
	}
	for _, worktree := range g.worktreesOf(l) {
		if err := g.vetLinks(repo.Dir, worktree, links, 0); err != nil {
			return err
		}
	}
	return nil
}

// vetLinks refuses the submodules of the git directory dir whose .git the command could have armed.
func (g *Gate) vetLinks(dir, worktree string, links []string, nesting int) error {
	if worktree == "" || nesting > maxNesting || len(links) > 20*maxListed {
		return errors.New("cordon cannot check the submodules that it adds")
	}
	for _, link := range links {
		checkout := filepath.Join(worktree, link)
		sub, err := fsat.Host.Sub(checkout)
		switch {
		case fsat.Absent(err) || errors.Is(err, unix.ELOOP): // git follows no link to a submodule
			err = nil
		case err != nil:
		case strings.HasSuffix(link, "/"):
			err = refuseRepositories(sub, ".", checkout, 0)
			sub.Close()
		default:
			err = g.adopt(dir, sub, checkout, nesting)
			sub.Close()
		}
		if err == nil && strings.HasSuffix(link, "/") {
			err = g.rules.Untracked.refuseBelow(checkout)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func embedded(checkout string) error {
	return fmt.Errorf("it makes a submodule of %s, a repository whose hooks and config the command can write", checkout)
}

func refuseRepositories(parent fsat.Dir, name, hostPath string, depth int) error {
	return parent.EachToRead(name, depth, func(dir fsat.Dir, e fsat.Entry) error {
		switch {
		case fsat.MayAlias(e.Name, ".git"):
			return embedded(hostPath)
		case e.Type == unix.S_IFDIR:
			return refuseRepositories(dir, e.Name, hostPath+"/"+e.Name, depth+1)
		}
		return nil
	})
}

// adopt vets the .git of a folder that is to become a submodule of the git directory dir.
func (g *Gate) adopt(dir string, sub fsat.Dir, checkout string, nesting int) error {
	info, err := sub.Stat(".git")
	switch {
	case fsat.Absent(err):
		return nil
	case !info.IsRegular():
		return embedded(checkout)
	}
	text, err := sub.ReadFile(".git", unix.PathMax)
	if err != nil {
		return err
	}
	if err := g.vetTarget(dir, checkout, text, nesting); err != nil {
		return err
	}
	return replace(sub, ".git", text) // a command may have it open
}

// pointerTarget returns the path in a .git file, if that is spelled so that no link in the working tree can bend it.
func pointerTarget(checkout string, text []byte) (target string, ok bool) {
	named, ok := strings.CutPrefix(strings.TrimSuffix(string(text), "\n"), "gitdir: ")
	target = filepath.Clean(relativeTo(checkout, named))
	relative, _ := filepath.Rel(checkout, target)
	return target, ok && isArgument(named) && (named == target || named == relative) && strings.TrimSpace(named) == named
}

// vetTarget requires a submodule's .git file to lead to a git directory below dir's modules, all of which are vetted.
func (g *Gate) vetTarget(dir, checkout string, text []byte, nesting int) error {
	target, ok := pointerTarget(checkout, text)
	if !ok || !strings.HasPrefix(target, dir+"/modules/") {
		return embedded(checkout)
	}
	l := location{dir: target, common: target}
	known, _ := g.rules.innermost(target)
	if known.Dir != target || known.Worktree != checkout {
		l = locateIn(dir, dir, target+"/HEAD", false)
		if l.dir != target || l.isLinked() {
			return embedded(checkout)
		}
		if err := g.checkNewCheckout(checkout, l.repo()); err != nil {
			return err
		}
	}
	links, err := g.linksOf(l.repo())
	if err != nil {
		return err
	}
	return g.vetLinks(target, checkout, links, nesting+1)
}

// checkNewCheckout refuses to make a folder repo's working tree if a setting has git run a file there,
// unless the launch has protected that file.
func (g *Gate) checkNewCheckout(checkout string, repo *Repo) error {
	for _, s := range repo.config {
		isElsewhere := s.key == "worktree" && filepath.Clean(relativeTo(repo.Dir, s.value)) != checkout
		if isElsewhere || oneOf("hookspath fsmonitor", s.key) || oneOf("hook include includeif", s.section) {
			return fmt.Errorf("it makes %s the working tree of a submodule that sets %s.%s", checkout, s.section, s.key)
		}
	}
	if slices.Contains(g.rules.Checkouts, checkout) {
		return repo.unread
	}
	for _, control := range Future(checkout).Controls(g.user) {
		if fsat.Within(filepath.Clean(control), checkout) {
			return fmt.Errorf("it makes a submodule of %s, where your git config would run %s", checkout, control)
		}
	}
	return repo.unread
}

// checkMayPoint refuses to write a .git file where no contents would do.
func (g *Gate) checkMayPoint(at site) error {
	holder, kind := g.holderOf(at.checkout)
	switch {
	case kind != submodule && kind != linkedWorktree:
		return errPointer
	case !g.rules.Commit && !g.isInOwn(holder.Common):
		return errReadOnly
	}
	return nil
}

// isInOwn reports whether a git directory is, or lies in, a .git that the command has made.
func (g *Gate) isInOwn(dir string) bool {
	return slices.ContainsFunc(g.rules.Checkouts, func(checkout string) bool {
		return fsat.Within(dir, checkout+"/.git") && g.own.has(checkout+"/.git")
	})
}

// mayRemovePointer reports whether a .git file may go with its folder, as by rm -rf: that of a linked worktree below
// a writable root, or of a submodule that the command has cloned.
func (g *Gate) mayRemovePointer(checkout string) bool {
	if slices.Contains(g.rules.Checkouts, checkout) {
		return false
	}
	if _, kind := g.holderOf(checkout); kind == linkedWorktree {
		return true
	}
	repo := Open(checkout)
	return repo != nil && (g.own.has(repo.Dir) || g.isInOwn(repo.Dir))
}

func (g *Gate) vetPointer(checkout string, text []byte) error {
	if err := g.holdSubmodules(); err != nil {
		return err
	}
	switch holder, kind := g.holderOf(checkout); kind {
	case submodule:
		return g.vetTarget(holder.Dir, checkout, text, 0)
	case linkedWorktree:
		target, ok := pointerTarget(checkout, text)
		if ok && path.Dir(target) == holder.Common+"/worktrees" && linkedTree(target) == checkout {
			return nil
		}
	}
	return errPointer
}

// submoduleLock is a folder. A run holds its flock alone from the check of a new submodule until that is installed,
// and shares it from the check of a new .git or a folder's move until that is made.
// Gate.mu is taken first, and never by one who holds this.
type submoduleLock string

// lockTimeout bounds the wait for a run that has been stopped with the lock in its hand.
const lockTimeout = 5 * time.Second

// take returns a descriptor whose close releases the lock.
func (l submoduleLock) take(how int) (fsat.Dir, error) {
	dir, err := fsat.Host.Sub(string(l))
	if err != nil {
		return -1, err
	}
	deadline := time.Now().Add(lockTimeout)
	for unix.Flock(int(dir), how|unix.LOCK_NB) == unix.EWOULDBLOCK {
		if time.Now().After(deadline) {
			dir.Close()
			return -1, unix.EAGAIN
		}
		time.Sleep(time.Millisecond)
	}
	return dir, nil
}

func (g *Gate) holdSubmodules() (err error) {
	if g.exclusive < 0 {
		g.exclusive, err = g.submodules.take(unix.LOCK_EX)
	}
	return err
}

func (g *Gate) releaseSubmodules() {
	if g.exclusive >= 0 {
		g.exclusive.Close()
		g.exclusive = -1
	}
}
