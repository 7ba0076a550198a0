package planted

import (
	"errors"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/fsat"
	"github.com/cordon/cordon/internal/git"
)

// dependencyFolders hold other people's packages, which ship with settings and links of their own.
var dependencyFolders = []string{
	"node_modules", "bower_components", ".pnpm-store", ".yarn", "vendor", ".bundle", "Pods", ".terraform",
	".venv", "venv", ".tox", ".nox", ".pixi", "site-packages", "dist-packages", "__pypackages__",
}

// class is why a path matters.
type class uint8

const (
	ordinary class = iota
	settings
	// pointer is a .git that may be a file or a link.
	pointer
	// script may lie where a repository's core.hooksPath leads.
	script
	// hook, config and vetted lie in a git directory.
	hook
	config
	vetted
)

// mark is what one name on a path says.
type mark uint8

const (
	dependencyMark mark = iota + 1
	settingsMark
	// settingsParentMark is the first of two parts, such as .github.
	settingsParentMark
	scriptsMark
	dotGitMark
)

// names tells what paths mean in a Scope.
type names struct {
	Scope
	// marks and gitDirs are by name in lower case, since the file system may ignore case, and by path.
	marks   map[string]mark
	gitDirs map[string]bool
}

func newNames(scope Scope) *names {
	n := &names{scope, map[string]mark{".git": dotGitMark, ".husky": scriptsMark, ".githooks": scriptsMark}, map[string]bool{}}
	for _, name := range dependencyFolders {
		n.marks[strings.ToLower(name)] = dependencyMark
	}
	for _, name := range scope.Settings {
		n.marks[name] = settingsMark
		if parent, _, isTwo := strings.Cut(name, "/"); isTwo {
			n.marks[parent] = settingsParentMark
		}
	}
	for _, dir := range scope.GitDirs {
		n.gitDirs[dir] = true
	}
	return n
}

// rootOf returns the innermost root that holds a path, or "".
func (n *names) rootOf(file string) (root string) {
	for _, r := range n.Roots {
		if len(r) > len(root) && fsat.Within(file, r) {
			root = r
		}
	}
	return root
}

func isWithinAny(file string, folders []string) bool {
	return slices.ContainsFunc(folders, func(folder string) bool { return fsat.Within(file, folder) })
}

// site is a name in a root, and what it means.
type site struct {
	// dir holds name.
	dir        fsat.Dir
	name, path string
	class      class
	// top is the path up to the name that decides the class.
	top string
	// inDependency is false within a .git, wherever that lies.
	inDependency bool
	// gitDir is the folder that holds top, for a class that lies in a git directory.
	gitDir fsat.Identity
}

// inGitDir returns the path from the git directory on.
func (s site) inGitDir() string { return s.path[len(path.Dir(s.top))+1:] }

func (s site) isGitFile() bool { return s.class == config || s.class == vetted }

// isExempt reports whether the name is left alone where it lies now.
func (s site) isExempt() bool { return s.inDependency && (s.class == settings || s.class == script) }

var errClosed = errors.New("cordon may not look into a folder above it, which may be a git directory")

// classify says what file means. It lies in or below dir, which is the folder at dirPath; no git directory is looked
// for below that. isNew says which folders count as git directories already. Most paths cost no system call.
func (n *names) classify(dir fsat.Dir, dirPath, file string, isNew func(fsat.Identity) bool) (site, error) {
	s := site{dir: dir, name: path.Base(file), path: file}
	root := n.rootOf(file)
	if root == "" {
		return s, nil
	}
	first, inGit := len(strings.TrimSuffix(root, "/"))+1, false
	// operation is the innermost folder of an unfinished rebase or the like. A repository that is moved there stays one.
	var operation site
	for end := first - 1; end+1 < len(file); {
		start := end + 1
		spelled, rest, more := strings.Cut(file[start:], "/")
		name := strings.ToLower(spelled)
		end = start + len(spelled)
		found := ordinary
		switch m := n.marks[name]; {
		case m == dependencyMark:
			s.inDependency = s.inDependency || more && !inGit && s.class == ordinary
		case m == dotGitMark:
			inGit, s.inDependency = true, s.inDependency && s.class != ordinary
			if !more && !n.AnyGit && start > first && !n.gitDirs[file] {
				s.class, s.top = pointer, file
			}
		case inGit && m != settingsMark:
		case m == settingsMark && start > first, m == settingsParentMark && start > first && n.leadsToSettings(name, rest):
			found = settings
		case !n.AnyGit && (m == scriptsMark || !more && git.IsHookName(name)):
			found = script
		}
		if found != ordinary && (s.class == ordinary || s.class == script && found == settings) {
			s.class, s.top = found, file[:end]
		}
		role := git.RoleOf(name, !more)
		if role == git.NoRole || n.AnyGit || start-1 > len(dirPath) || s.class == settings && !s.inDependency {
			continue
		}
		id, err := n.gitDirAt(dir, dirPath, file[:start-1], isNew)
		if err != nil {
			return s, err
		}
		if id == (fsat.Identity{}) {
			continue
		}
		if role == git.VettedRole && more {
			s.class, operation.top, operation.gitDir = ordinary, file[:end], id
			continue
		}
		s.class, s.top, s.gitDir = classOf(role, file), file[:end], id
		break
	}
	if s.class == ordinary && operation.top != "" {
		s.class, s.top, s.gitDir = vetted, operation.top, operation.gitDir
	}
	if s.class != ordinary && n.isGranted(s) {
		s.class = ordinary
	}
	return s, nil
}

func classOf(role git.Role, file string) class {
	switch {
	case role == git.ConfigRole:
		return config
	case role == git.VettedRole:
		return vetted
	case strings.HasSuffix(file, ".sample") && path.Base(path.Dir(file)) == "hooks":
		return ordinary
	}
	return hook
}

// leadsToSettings reports whether the rest of a path, below a name such as .github, is settings.
// That name itself counts, as it may be a link.
func (n *names) leadsToSettings(parent, rest string) bool {
	next, _, _ := strings.Cut(rest, "/")
	return rest == "" || n.marks[parent+"/"+strings.ToLower(next)] == settingsMark
}

// isGranted reports whether a rule names the settings or the git directory that a site belongs to.
func (n *names) isGranted(s site) bool {
	top := s.top
	if s.class >= hook && path.Base(path.Dir(top)) == ".git" {
		top = path.Dir(top)
	}
	return slices.ContainsFunc(n.Granted, func(grant string) bool { return fsat.Within(grant, top) && fsat.Within(s.path, grant) })
}

// gitDirAt identifies folder, which is dirPath or lies above it, if it is a git directory that has no other guard.
// It goes up from dir, since another sandbox may have renamed something on the path.
func (n *names) gitDirAt(dir fsat.Dir, dirPath, folder string, isNew func(fsat.Identity) bool) (fsat.Identity, error) {
	if n.hasOwnRules(folder) {
		return fsat.Identity{}, nil
	}
	up := "." + strings.Repeat("/..", strings.Count(dirPath[len(folder):], "/"))
	info, err := dir.Stat(up + "/.")
	switch {
	case errors.Is(err, unix.EACCES), dir < 0:
		return fsat.Identity{}, errClosed
	case err != nil, !isNew(info.Identity) && !git.IsGitDir(dir, up):
		return fsat.Identity{}, nil
	}
	return info.Identity, nil
}

// hasOwnRules reports whether a folder is one of GitDirs, or where git keeps a submodule or a working tree of theirs.
func (n *names) hasOwnRules(folder string) bool {
	for above, below := folder, ""; len(above) > 1; above, below = path.Dir(above), path.Base(above) {
		switch {
		case n.gitDirs[above]:
			return below == "" || below == "modules" || below == "worktrees"
		case below != "" && below != "modules" && below != "worktrees" &&
			strings.Contains(above, "/modules/") && git.IsGitDir(fsat.Host, above):
			return false // it lies among a submodule's data
		}
	}
	return false
}

// isNamedLikeHooks reports whether a folder's name suggests that it may be a repository's core.hooksPath.
func isNamedLikeHooks(name string) bool {
	return name == "_" || strings.Contains(name, "hooks")
}
