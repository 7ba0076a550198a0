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
	p.Guard.Untracked = p.untracked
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
		if above && (p.profile.Git == profiles.GitReadOnly || p.files.at(c.path).UID != p.files.at(p.workspace).UID) {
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
	}
	return nil
}

func (p *planner) gitRule(k kind, path string) *rule {
	return &rule{kind: k, git: true, key: "git", text: string(p.profile.Git), origin: "profile " + p.profile.Name, source: path}
}

func (p *planner) protectRepository(c checkout) error {
	dotGit := p.gitRule(kindProtect, "")
	dotGit.repository = true
	if err := p.protect(dotGit, join(c.path, ".git")); err != nil {
		return err
	}
	user := git.User{
		Home:       p.Home,
		ConfigHome: state.XDG("XDG_CONFIG_HOME", p.Home, ".config"),
		Getenv:     func(name string) string { return getenv(p.Host.Env, name) },
	}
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
	if v, _ := p.tree.at(repo.Dir); p.profile.Git == profiles.GitReadOnly || v.access() != accessRead ||
		!p.files.at(repo.Dir).IsDir() {
		return
	}
	if p.profile.Git == profiles.GitWrite {
		p.tree.root.ensure(repo.Common).add(p.gitRule(kindWrite, repo.Common))
		return
	}
	for _, private := range repo.Privates() {
		n := p.tree.root.ensure(private.Dir)
		if n.privateGit != 0 {
			if private.Worktree != "" {
				p.Guard.Git[n.privateGit-1] = private
			}
			continue
		}
		p.Guard.Git = append(p.Guard.Git, private)
		n.privateGit = len(p.Guard.Git)
		for _, name := range git.DataDirs {
			if path := join(private.Dir, name); p.files.at(path).IsDir() {
				n.ensure(name).add(p.gitRule(kindWrite, path))
			}
		}
		for _, name := range git.SealedDirs {
			if !p.files.at(join(private.Dir, name)).Exists() {
				n.ensure(name).add(p.gitRule(kindEmpty, ""))
			}
		}
	}
	p.excludeHidden(repo)
}

// excludeHidden lets "git add -A" pass over the hidden files, which it could not read.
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
