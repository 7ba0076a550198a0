package plan

import (
	"fmt"
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/internal/fsat"
	"github.com/cordon/cordon/internal/git"
	"github.com/cordon/cordon/internal/store/state"
	"github.com/cordon/cordon/profiles"
)

// maxRepositories bounds the submodules that an index can make a launch look at.
const maxRepositories = 5000

// checkout is a folder in which the host's git looks for a .git. repo is nil if there is none.
type checkout struct {
	path string
	repo *git.Repo
	// sparse are the folders whose contents repo's sparse index does not list.
	sparse []string
}

// checkouts returns the writable roots, the workspace's repository, and all their submodules.
func (p *planner) checkouts() []checkout {
	if p.foundCheckouts != nil {
		return p.foundCheckouts
	}
	var found []checkout
	seen := map[string]bool{}
	add := func(path string, open func(string) *git.Repo) {
		if !seen[path] && len(found) <= maxRepositories {
			seen[path], found = true, append(found, checkout{path: path, repo: open(path)})
		}
	}
	if !p.Sealed.Detached {
		if repo := git.Enclosing(p.workspace); repo != nil {
			add(repo.Worktree, func(string) *git.Repo { return repo })
		}
	}
	for _, root := range p.roots {
		if p.files.at(root).IsDir() {
			add(root, git.Open)
		}
	}
	for i := 0; i < len(found); i++ { //nolint:intrange // the queue grows
		if repo := found[i].repo; repo != nil {
			lists := p.search(submodules, repo.Worktree, func() [][]string {
				paths, sparse := repo.Submodules(p.State)
				return [][]string{paths, sparse}
			})
			found[i].sparse = lists[1]
			for _, path := range lists[0] {
				// The rest of an enclosing repository is none of this run's business.
				if p.writable(path) || fsat.Within(path, p.workspace) {
					add(path, repo.Submodule)
				}
			}
		}
	}
	p.foundCheckouts = found
	return found
}

// keepUntracked returns the paths that their repository does not track. Only
// the repositories whose index is guarded get a say.
func (p *planner) keepUntracked(paths []string) (kept []string) {
	byRepo := map[*git.Repo][]string{}
	for _, path := range paths {
		var holder *git.Repo
		for _, c := range p.checkouts() {
			if c.repo != nil && fsat.Within(path, c.path) && (holder == nil || len(c.path) > len(holder.Worktree)) {
				holder = c.repo
			}
		}
		byRepo[holder] = append(byRepo[holder], path)
	}
	for repo, paths := range byRepo {
		if repo != nil {
			paths = p.search(untrackedFiles, strings.Join(paths, "\x00"), func() [][]string { return [][]string{repo.Untracked(paths)} })[0]
		}
		kept = append(kept, paths...)
	}
	slices.Sort(kept)
	return kept
}

// addGit applies the git mode to each repository.
func (p *planner) addGit() error {
	if len(p.checkouts()) > maxRepositories {
		return fault.New(fmt.Sprintf("the workspace has more than %d submodules", maxRepositories), "start in a smaller folder")
	}
	slices.Sort(p.untracked)
	p.Guard.Untracked, p.Git.Untracked = p.untracked, p.untracked
	p.Git.Commit = p.profile.Git == profiles.GitCommit
	for _, c := range p.checkouts() {
		if p.profile.Git != profiles.GitWrite {
			if err := p.protectRepository(c); err != nil {
				return err
			}
		}
	}
	for _, c := range p.checkouts() {
		if c.repo == nil {
			continue
		}
		// Above the workspace, a repository that others could plant (in /tmp, say) is not opened.
		above := c.path != p.workspace && fsat.Within(p.workspace, c.path) && !p.writable(c.path)
		if above && p.files.at(c.path).UID != p.files.at(p.workspace).UID {
			continue
		}
		if above && p.tree.unlisted != accessRead && p.holdsOtherProjects(c.path) {
			continue
		}
		if above && p.profile.Git == profiles.GitReadOnly {
			p.gitDirAbove = c.repo.Common
			p.openLFS(c.repo)
			continue
		}
		if !c.repo.Confirmed {
			if p.profile.Git != profiles.GitReadOnly && !p.writable(c.repo.Common) {
				return fault.New(
					fmt.Sprintf("%s/.git leads to %s, which does not name that folder as its working tree", c.path, c.repo.Dir),
					"run git worktree repair there; or, if you trust it, --git write --write "+fault.ShellWord(c.repo.Common))
			}
			continue
		}
		if above && p.profile.Home != "" {
			return fault.New(fmt.Sprintf("--git %s would show the sealed home all of the repository %s, of which the workspace is a part", p.profile.Git, c.path),
				"attach that folder, or use --git read-only")
		}
		p.openRepository(c.repo, above)
		if p.profile.Git == profiles.GitReadOnly {
			p.openLFS(c.repo)
		} else {
			p.markOtherWorktrees(c.repo)
		}
	}
	if !p.Writes.Brokered() {
		p.Guard.Git = p.Git.Dirs
	}
	return nil
}

func (p *planner) gitRule(k kind, path string) *rule {
	return &rule{kind: k, git: true, key: "git", text: string(p.profile.Git), origin: "profile " + p.profile.Name, source: path}
}

// GitUser returns the account whose git runs on the host.
func (p *Plan) GitUser() git.User {
	host := &p.givenHost
	return git.User{
		Home:       host.Home,
		ConfigHome: state.XDG("XDG_CONFIG_HOME", host.Home, ".config"),
		Getenv:     func(name string) string { return getenv(host.Env, name) },
	}
}

func (p *planner) protectRepository(c checkout) error {
	p.Git.Checkouts = append(p.Git.Checkouts, c.path)
	if err := p.protect(p.repositoryRule(kindProtect, ""), join(c.path, ".git")); err != nil {
		return err
	}
	user := p.GitUser()
	// The user's own settings will apply to a repository that the command makes, too.
	repo := c.repo
	if repo == nil {
		repo = git.Future(c.path)
	}
	// Package git reads these by itself. HostUnchanged must know of them.
	for _, path := range append(user.ConfigFiles(), repo.Common+"/config", repo.Dir+"/config.worktree") {
		p.resolve(path)
	}
	// A repository anywhere in a sparse folder could be a submodule.
	for _, path := range append(repo.Controls(user), c.sparse...) {
		if err := p.protect(p.gitRule(kindProtect, ""), path); err != nil {
			return err
		}
	}
	return nil
}

// openRepository shows a repository's directories wherever they lie, and opens what the mode allows.
func (p *planner) openRepository(repo *git.Repo, above bool) {
	p.reveal(p.gitRule(kindReveal, ""), repo.Common)
	p.reveal(p.gitRule(kindReveal, ""), repo.Named())
	if above { // or a commit would delete the files that it cannot see
		p.reveal(p.gitRule(kindReveal, ""), repo.Worktree)
	}
	v, _ := p.tree.at(repo.Dir)
	isClosed := v.access() == accessRead || v.git && v.access() == accessWrite
	if p.profile.Git == profiles.GitReadOnly || !isClosed || !p.files.at(repo.Dir).IsDir() {
		return
	}
	if p.profile.Git == profiles.GitWrite {
		p.tree.root.ensure(repo.Common).add(p.gitRule(kindWrite, repo.Common))
		return
	}
	for _, dir := range repo.Directories() {
		i := slices.IndexFunc(p.Git.Dirs, func(other git.Directory) bool { return other.Dir == dir.Dir })
		if i < 0 {
			p.Git.Dirs = append(p.Git.Dirs, dir)
			p.openGitDir(dir.Dir)
		} else if dir.Worktree != "" {
			p.Git.Dirs[i] = dir
		}
	}
	p.excludeHidden(repo)
}

// markOtherWorktrees gives each that is out of sight a .git file, or git would take it for deleted and prune its index.
// With the real file, git would work there and find every file deleted.
func (p *planner) markOtherWorktrees(repo *git.Repo) {
	if p.Engine.InPlace() || !p.files.at(repo.Common+"/worktrees").IsDir() { // Landlock does not hide that a file exists
		return
	}
	for _, file := range repo.LinkedPointers() {
		found := p.resolve(file)
		if v, _ := p.tree.at(found.path); !v.access().fromHost() && v.credential == nil && !p.leavesArea(found) {
			standIn := &rule{key: "git", text: file, origin: "a stand-in for another worktree's"}
			p.supplyCopy(standIn, file, "this worktree is out of sight in the sandbox\n")
		}
	}
}

// repositoryRule is a rule within which git's gate has the last word.
func (p *planner) repositoryRule(k kind, path string) *rule {
	r := p.gitRule(k, path)
	r.repository = true
	return r
}

// openGitDir makes a git directory writable, but for the files that make git run a program.
func (p *planner) openGitDir(dir string) {
	n := p.tree.root.ensure(dir)
	n.rules = slices.DeleteFunc(n.rules, func(r *rule) bool { return r.git && r.kind == kindProtect })
	n.add(p.repositoryRule(kindWrite, dir))
	switch {
	case p.Writes.Brokered():
		// The gate refuses these whether or not they exist. The mounts are a second wall.
		for _, name := range git.ControlPaths {
			if found := p.resolve(join(dir, name)); found.file.Exists() && len(found.links) == 0 {
				r := p.gitRule(kindProtect, "")
				r.repository = name == "config"
				n.ensure(name).add(r)
			}
		}
	case p.StageName == "":
		for _, name := range slices.Concat(git.ControlPaths, git.SealedDirs) {
			n.ensure(name).add(p.gitRule(kindProtect, ""))
		}
	}
}

// openLFS lets "git status" work in a read-only repository that uses Git LFS, whose filter writes files of its own.
func (p *planner) openLFS(repo *git.Repo) {
	store := join(repo.Common, "lfs")
	if !repo.Confirmed || !p.files.at(store).IsDir() || slices.Contains(p.Git.Stores, store) {
		return
	}
	v, _ := p.tree.at(store)
	switch isUsersRule := v.by.layer > 0 && v.by.kind >= kindRead; {
	case v.access() != accessRead:
	case p.Writes.Brokered() && p.writable(p.workspace) && !isUsersRule:
		p.tree.root.ensure(store).add(p.repositoryRule(kindWrite, store))
		p.Git.Stores = append(p.Git.Stores, store)
	case p.Engine.Namespaces && p.files.at(store+"/tmp").IsDir():
		p.tree.root.ensure(store + "/tmp").add(p.gitRule(kindPrivate, ""))
	}
}

// excludeHidden lets "git add -A" pass over the hidden files, which it could not read.
// It mounts a longer info/exclude, so it does nothing where that file is missing.
func (p *planner) excludeHidden(repo *git.Repo) {
	var lines strings.Builder
	escape := strings.NewReplacer(`\`, `\\`, "*", `\*`, "?", `\?`, "[", `\[`, " ", `\ `, "\n", "?")
	for _, r := range p.restrictions {
		if (r.rule.kind == kindHide || r.rule.kind == kindCredential) && fsat.Within(r.path, repo.Worktree) &&
			p.files.at(r.path).Exists() {
			lines.WriteString(escape.Replace(rebase(r.path, repo.Worktree, "/")) + "\n")
		}
	}
	if lines.Len() == 0 {
		return
	}
	if data, err := local.ReadFile(repo.Common+"/info/exclude", 1<<20); err == nil {
		text := string(data) + "\n" + lines.String()
		p.tree.root.ensure(repo.Common + "/info/exclude").content = &text
	}
}
