package plan

import (
	"bytes"
	"fmt"
	"path"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/internal/fsat"
	"github.com/cordon/cordon/internal/git"
	"github.com/cordon/cordon/internal/settings"
	"github.com/cordon/cordon/profiles"
)

// maxInGitDirs bounds the folders and configs that are looked at below the git directories.
const maxInGitDirs = 4 * maxRepositories

// redactRepositories puts copies in place of those configs of the project's repositories that hold a secret.
func (p *planner) redactRepositories() error {
	seen := map[string]bool{}
	for _, c := range p.checkouts() {
		if c.repo != nil {
			p.redactGitDir(c.repo.Common, seen)
		}
		if len(seen) > maxInGitDirs { // a command that may commit can make those folders
			return fault.New(fmt.Sprintf("%s has over %d folders in worktrees and modules, too many to search for secrets",
				c.repo.Common, maxInGitDirs), "remove those that git does not use, as with git worktree prune")
		}
	}
	return nil
}

// redactGitDir also covers the git directories of its worktrees and submodules, checked out or not.
func (p *planner) redactGitDir(dir string, seen map[string]bool) {
	found := p.resolve(dir)
	if v, _ := p.tree.at(found.path); seen[found.path] || len(seen) > maxInGitDirs || !v.access().fromHost() {
		return
	}
	seen[found.path] = true
	p.redactConfig(found.path+"/config", 0, seen)
	p.redactConfig(found.path+"/config.worktree", 0, seen)
	queue := []string{found.path + "/worktrees", found.path + "/modules"}
	for ; len(queue) > 0 && len(seen) <= maxInGitDirs; queue = queue[1:] {
		if !p.files.at(queue[0]).IsDir() {
			continue
		}
		entries, _ := local.ListPath(queue[0], fsat.NoLimit) // then the command cannot list it either
		for _, e := range entries {
			// A submodule's name may have slashes in it.
			if sub := join(queue[0], e.Name); e.Type == unix.S_IFDIR && p.files.at(sub+"/HEAD").Exists() {
				p.redactGitDir(sub, seen)
			} else if e.Type == unix.S_IFDIR {
				seen[sub], queue = true, append(queue, sub)
			}
		}
	}
}

// redactConfig follows includes only to files that are in sight: a repository's config shows nothing.
// Under the landlock engine git stops at an include that is out of sight, until --read shows it.
func (p *planner) redactConfig(spelled string, depth int, seen map[string]bool) {
	found := p.resolve(spelled)
	v, n := p.tree.at(found.path)
	// The gate keeps the command from writing what the rules leave to it.
	isReadOnly := v.access() == accessRead || v.access() == accessWrite && v.git && p.Writes.Brokered()
	if !found.file.IsRegular() || seen[found.path] || depth > maxIncludeDepth || !isReadOnly || v.by.kind == kindCopy {
		return
	}
	seen[found.path] = true
	isExposed := v.by.kind == kindExpose
	if isExposed && n != nil && n.has(kindExpose) && slices.ContainsFunc(n.rules, func(r *rule) bool { return r.repository }) {
		// The rule has done its work, and would take the file from git's gate.
		n.rules = slices.DeleteFunc(n.rules, func(r *rule) bool { return r.kind == kindExpose })
	}
	data, err := local.ReadFile(found.path, git.MaxConfig)
	if err != nil {
		return
	}
	var parsed []git.Setting
	if depth > 0 || bytes.Contains(bytes.ToLower(data), []byte("include")) {
		parsed, err = git.ParseConfig(string(data))
	}
	for _, s := range parsed {
		if (s.Section == "include" || s.Section == "includeif") && s.Key == "path" {
			p.redactConfig(p.GitUser().Path(s.Value, path.Dir(spelled)), depth+1, seen)
		}
	}
	// What an include names may be any file, or one that git tracks.
	if isExposed || depth > 0 && (err != nil || p.isInWorktree(found.path)) {
		return
	}
	text := settings.Repository{}.Redact(data)
	if bytes.Equal(text, data) {
		return
	}
	if p.Engine.InPlace() && !p.Writes.Brokered() { // nothing could show a copy
		p.inWritableRoot = append(p.inWritableRoot, profiles.PromiseCredentials)
		return
	}
	n = p.putSettings(spelled, found, string(text))
	n.isRepositoryConfig = true
	copied := n.rules[len(n.rules)-1]
	copied.git, copied.repository = v.by.git, v.git
	if v.git && p.Git.Commit && p.Writes.Brokered() && path.Base(found.path) == "config" {
		// The gate keeps this one up to date.
		n.copyAt = p.scratchCopy("config", string(text))
		if p.Git.Copies == nil {
			p.Git.Copies = map[string]string{}
		}
		p.Git.Copies[found.path] = n.copyAt
	}
}

// isInWorktree reports whether a path is in a working tree, and not in its git directory.
func (p *planner) isInWorktree(hostPath string) bool {
	return slices.ContainsFunc(p.checkouts(), func(c checkout) bool {
		return c.repo != nil && fsat.Within(hostPath, c.path) && !fsat.Within(p.home, c.path)
	}) && !slices.ContainsFunc(p.checkouts(), func(c checkout) bool { return c.repo != nil && fsat.Within(hostPath, c.repo.Common) })
}
