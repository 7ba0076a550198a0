// Package git knows which parts of a repository are data and which make git
// run a program. It runs on the host and never runs git. A repository may have
// been written by a sandbox, so it trusts none.
package git

import (
	"crypto/sha1"
	"crypto/sha256"
	"errors"
	"fmt"
	"hash"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/fsat"
	"github.com/cordon/cordon/internal/store/state"
)

// Repo is a working tree and its git directories. The paths hold no links.
type Repo struct {
	Worktree string
	// Dir holds this tree's HEAD and index; Common, the objects, refs and config.
	Dir, Common string
	// Confirmed says that the directories lie in the tree or name it in turn.
	// Without that, a planted .git file could claim any of the user's repositories.
	Confirmed bool

	// named are the directories as the tree names them, links and all.
	named  []string
	config []setting
	// unread is why a file that Open went by could not be read. A command can see to that, with a lease or a mode.
	unread error
	// future says that the repository does not exist yet.
	future bool
}

// Open returns the repository whose top is worktree, or nil.
func Open(worktree string) *Repo {
	r := &Repo{Worktree: worktree, Dir: filepath.Join(worktree, ".git")}
	info, _ := fsat.Host.Stat(r.Dir)
	if !info.Exists() {
		return nil
	}
	if !info.IsDir() {
		if target, ok := strings.CutPrefix(r.readLine(r.Dir), "gitdir: "); ok {
			r.Dir = relativeTo(worktree, target)
		}
		r.named = append(r.named, r.Dir)
		r.Dir = canonical(r.Dir)
	}
	r.Common = r.Dir
	if common := r.readLine(r.Dir + "/commondir"); common != "" {
		r.named = append(r.named, relativeTo(r.Dir, common))
		r.Common = canonical(relativeTo(r.Dir, common))
	}
	r.readConfig()
	switch {
	case r.Dir != r.Common:
		// Any folder may hold one that is named worktrees, with a workspace in it.
		head, _ := fsat.Host.Stat(r.Common + "/HEAD")
		r.Confirmed = head.Exists() && filepath.Dir(r.Dir) == r.Common+"/worktrees" &&
			canonical(relativeTo(r.Dir, readLine(r.Dir+"/gitdir"))) == filepath.Join(worktree, ".git")
	case strings.HasPrefix(r.Dir, strings.TrimSuffix(worktree, "/")+"/"):
		r.Confirmed = true
	default:
		back := lookup(r.config, "core", "worktree")
		r.Confirmed = back != "" && canonical(relativeTo(r.Dir, back)) == worktree || back == "" && r.isNamedAfterItsPath()
	}
	return r
}

// isNamedAfterItsPath reports whether r is a submodule whose git directory has its path in the superproject for a name.
// One that a command has made has no core.worktree.
func (r *Repo) isNamedAfterItsPath() bool {
	if !strings.Contains(r.Dir, "/modules/") || r.Worktree == "/" {
		return false
	}
	super := Enclosing(filepath.Dir(r.Worktree))
	return super != nil && super.Confirmed && r.Dir == super.Dir+"/modules/"+super.relative(r.Worktree)
}

// SSHCommand returns core.sshCommand of the repository's own config.
func (r *Repo) SSHCommand() string { return lookup(r.config, "core", "sshcommand") }

// RemoteURLs returns the addresses of the remotes in the repository's own config.
func (r *Repo) RemoteURLs() (urls []string) {
	for _, s := range r.config {
		if s.section == "remote" && (s.key == "url" || s.key == "pushurl") {
			urls = append(urls, s.value)
		}
	}
	return urls
}

// read notes a failure that git might not share.
func (r *Repo) read(path string, limit int64) ([]byte, error) {
	data, err := fsat.Host.ReadFile(path, limit)
	if isWithheld(err) {
		r.unread = err
	}
	return data, err
}

// isWithheld reports whether a read has failed for a reason that may be gone when git reads.
func isWithheld(err error) bool {
	_, isErrno := errors.AsType[unix.Errno](err)
	return isErrno && !fsat.Absent(err) && !errors.Is(err, unix.ELOOP)
}

func (r *Repo) readLine(path string) string {
	data, _ := r.read(path, 2*unix.PathMax)
	return strings.TrimRight(string(data), "\r\n")
}

func (r *Repo) readConfig() {
	data, err := r.read(r.Common+"/config", maxConfig)
	if errors.Is(err, unix.ELOOP) {
		data, _ = r.read(canonical(r.Common+"/config"), maxConfig)
	}
	r.config, _ = parseConfig(data) // git too goes by what came before an error
}

// Named returns the git directory as the working tree names it, links and all.
func (r *Repo) Named() string {
	if len(r.named) == 0 {
		return r.Dir
	}
	return r.named[0]
}

// NewHash returns a hash of the kind that names the repository's objects. A nil Repo has git's default.
func (r *Repo) NewHash() hash.Hash {
	if r != nil && hashSize(r.config) == sha256.Size {
		return sha256.New()
	}
	return sha1.New()
}

// Enclosing returns the repository that dir lies in, or nil.
func Enclosing(dir string) *Repo {
	for ; ; dir = filepath.Dir(dir) {
		if r := Open(dir); r != nil || dir == "/" {
			return r
		}
	}
}

// Submodule opens the repository at path, one of r's Submodules.
func (r *Repo) Submodule(path string) *Repo {
	if canonical(path) != path {
		return nil // git does not follow a link to a submodule
	}
	sub := Open(path)
	if sub != nil && sub.Dir == sub.Common && r.Confirmed && strings.HasPrefix(sub.Dir, r.Dir+"/modules/") {
		sub.Confirmed = true
	}
	return sub
}

// Submodules returns the folders that the index marks as repositories of
// their own: "git status" runs git in each. The answer for a large index is
// kept in memory, if that is open, so that start-up does not grow with the tree.
// sparse are the folders that a sparse index does not list the contents of. They may hold submodules.
func (r *Repo) Submodules(memory *state.Dir) (submodules, sparse []string) {
	const smallIndex = 64 << 10
	info, err := fsat.Host.Stat(r.Dir + "/index")
	if err != nil {
		return nil, nil
	}
	read := filesOf(fsat.Host, r.Dir+"/")
	var paths []string
	// An index that cannot be read is of no use to git either.
	if info.Size <= smallIndex || memory == nil {
		paths, _ = gitlinks(read, hashSize(r.config))
	} else {
		key, stamp := state.Key(r.Dir), fmt.Sprint("3 ", info.Identity, info.Size, info.Modified, info.Changed)
		kept, _ := memory.ReadFile("submodules/"+key, maxConfig)
		paths = strings.Split(string(kept), "\x00")
		if paths[0] == stamp && paths[len(paths)-1] == "" {
			paths = paths[1 : len(paths)-1]
		} else {
			paths, _ = gitlinks(read, hashSize(r.config))
			memory.WriteCache("submodules", key, []byte(strings.Join(append([]string{stamp}, paths...), "\x00")+"\x00"))
		}
	}
	for _, path := range paths {
		switch {
		case !filepath.IsLocal(path) || filepath.Clean(path) == ".":
		case strings.HasSuffix(path, "/"):
			sparse = append(sparse, filepath.Join(r.Worktree, path))
		default:
			submodules = append(submodules, filepath.Join(r.Worktree, path))
		}
	}
	return submodules, sparse
}

// Untracked returns those of paths, all in the working tree, that the index does not hold.
func (r *Repo) Untracked(paths []string) []string {
	tracked := map[string]bool{}
	for _, path := range paths {
		tracked[r.relative(path)] = false
	}
	data, _ := fsat.Host.ReadFile(r.Dir+"/index", maxIndex)
	if visitIndex(data, hashSize(r.config), filesOf(fsat.Host, r.Dir+"/"), func(e entry) {
		if _, asked := tracked[string(e.path)]; asked {
			tracked[string(e.path)] = true
		}
	}) != nil {
		return paths
	}
	return slices.DeleteFunc(slices.Clone(paths), func(path string) bool { return tracked[r.relative(path)] })
}

func (r *Repo) relative(path string) string {
	return strings.TrimPrefix(strings.TrimPrefix(path, r.Worktree), "/")
}

func readLine(path string) string { return new(Repo).readLine(path) }

func relativeTo(base, path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return base + "/" + path
}

// canonical resolves the links in a path that exists.
func canonical(path string) string {
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		return resolved
	}
	return filepath.Clean(path)
}
