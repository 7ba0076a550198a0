package git

import (
	"path"
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/fsat"
	"github.com/cordon/cordon/internal/workspace/writes"
)

// site is what the Gate knows of a place.
type site struct {
	location
	path string
	// guarded says that the place is git's. The rest is set only then.
	guarded bool
	// open says that the git mode lets the command change the repository, and made that the command has made it.
	// One that it has made gets the rules of --git commit. A .git that the user makes during the run is protected as usual.
	open, made bool
	// checkout is set for a .git itself, other than a git directory that the launch found.
	checkout string
	// otherTree says that the place belongs to a working tree that the command cannot write.
	otherTree bool
	// store is the lfs folder that holds the place, under --git read-only.
	store string
}

func (g *Gate) locate(op writes.Op, p *writes.Place) site {
	if p.Protected && !p.Git || p.Path == "" {
		return site{}
	}
	if i := slices.IndexFunc(g.rules.Stores, func(store string) bool { return fsat.Within(p.Path, store) }); i >= 0 && p.Git {
		return site{path: p.Path, guarded: true, store: g.rules.Stores[i]}
	}
	isFolder := op == writes.Mkdir || p.Info.IsDir()
	if dir, ok := g.rules.innermost(p.Path); ok {
		if !p.Git { // the user has made it writable
			return site{}
		}
		return g.siteIn(dir, p.Path, isFolder, false)
	}
	start := findDotGit(p)
	if start < 0 {
		return site{}
	}
	checkout := path.Clean(p.Path[:start])
	kind := submodule
	if !slices.Contains(g.rules.Checkouts, checkout) {
		_, kind = g.holderOf(checkout)
	} else if !p.Git {
		return site{}
	}
	name, rest, _ := strings.Cut(p.Path[start:], "/")
	dir := p.Path[:start] + name
	made := g.own.has(dir)
	switch {
	case kind == unlisted:
		return site{}
	case kind == unknown:
		return site{path: p.Path, guarded: true, open: true}
	case rest == "" && !p.Info.IsDir():
		return site{location: location{role: pointer}, path: p.Path, guarded: true, open: true, checkout: checkout}
	case !made && !g.rules.Commit:
		return site{location: locateIn(dir, dir, p.Path, isFolder), path: p.Path, guarded: true}
	}
	return g.siteIn(Directory{Dir: dir, Worktree: checkout, Common: dir}, p.Path, isFolder, made)
}

// innermost returns the git directory of the launch that holds a path.
func (r *Rules) innermost(hostPath string) (holder Directory, ok bool) {
	for _, dir := range r.Dirs {
		if len(dir.Dir) > len(holder.Dir) && fsat.Within(hostPath, dir.Dir) {
			holder, ok = dir, true
		}
	}
	return holder, ok
}

func (g *Gate) siteIn(top Directory, hostPath string, isFolder, made bool) site {
	s := site{location: locateIn(top.Dir, top.Common, hostPath, isFolder), path: hostPath, guarded: true, open: true}
	s.made = made || g.own.has(s.dir)
	if s.made || s.dir == top.Dir && !s.belongsToTree() {
		return s
	}
	// A linked worktree's submodules are its own too.
	if rest, ok := strings.CutPrefix(s.dir, top.Dir+"/worktrees/"); ok {
		id, _, _ := strings.Cut(rest, "/")
		s.otherTree = !g.mayChangeTree(linkedTree(top.Dir + "/worktrees/" + id))
	} else {
		s.otherTree = top.Worktree == "" || s.dir != top.Dir && s.isLinked() && !g.mayChangeTree(linkedTree(s.dir))
	}
	// A table counts only once the list names it, and the command never gets to change that tree's list.
	if s.otherTree && s.role == history && path.Dir(s.name) == "reftable" && !fsat.MayAlias(s.name, tableList) {
		s.role = transient
	}
	return s
}

// linkedTree returns the working tree that a linked worktree's git directory names, or "".
func linkedTree(dir string) string {
	if back := readLine(dir + "/gitdir"); back != "" {
		return path.Dir(relativeTo(dir, back))
	}
	return ""
}

// mayChangeTree reports whether a linked worktree is the command's: it can write there, or the host has no such tree.
func (g *Gate) mayChangeTree(worktree string) bool {
	if worktree == "" {
		return true
	}
	worktree = canonical(worktree)
	if slices.ContainsFunc(g.roots, func(root string) bool { return fsat.Within(worktree, root) }) {
		return true
	}
	_, err := fsat.Host.Stat(worktree + "/.git")
	return fsat.Absent(err)
}

// Judge says by its name alone whether a path can be written, for those who ask before a run. It reports false
// if that is the plan's to say. The error is the rule that refuses.
func (r *Rules) Judge(hostPath string, roots []string) (judged bool, why error) {
	for _, store := range r.Stores {
		if fsat.Within(hostPath, store) {
			return fsat.Within(hostPath, store+"/tmp"), nil
		}
	}
	dir, ok := r.innermost(hostPath)
	isNew := false
	for _, checkout := range r.Checkouts {
		if dotGit := path.Join(checkout, ".git"); !ok && fsat.Within(hostPath, dotGit) {
			_, err := fsat.Host.Stat(dotGit)
			dir, isNew = Directory{Dir: dotGit, Worktree: checkout, Common: dotGit}, fsat.Absent(err)
		}
	}
	if !ok && !isNew {
		return false, nil
	}
	info, _ := fsat.Host.Stat(hostPath) // what is not there counts as a file
	s := (&Gate{rules: *r, roots: roots}).siteIn(dir, hostPath, info.IsDir(), isNew)
	why = s.checkName()
	if why == nil && (s.role == configFile || s.role == commonFile) {
		why = errInPlace
	}
	return true, why
}
