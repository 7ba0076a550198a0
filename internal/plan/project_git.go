package plan

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/internal/fsat"
	"github.com/cordon/cordon/internal/git"
	"github.com/cordon/cordon/internal/git/objects"
	"github.com/cordon/cordon/profiles"
)

// maxAlternates bounds the object folders of one repository.
const maxAlternates = 32

// addProjectGit shows what the project's git needs outside it.
func (p *planner) addProjectGit() error {
	for _, c := range p.checkouts() {
		switch {
		case p.isSealed(), c.repo == nil, !fsat.Within(c.path, p.project) && !p.writable(c.path):
		case !c.repo.Confirmed:
			if p.files.at(join(c.repo.Common, "HEAD")).Exists() {
				p.warnOutOfSight(c.repo.Common, c.path+"/.git", "it does not name that working tree in turn")
			}
		default:
			if !fsat.Within(c.repo.Common, p.project) {
				p.reveal(p.gitRule(kindReveal, ""), c.repo.Common)
				p.reveal(p.gitRule(kindReveal, ""), c.repo.Named())
			}
			p.addAlternates(c.repo)
		}
	}
	return nil
}

// holdsOtherProjects reports whether a folder is one that is never a project: a home, a folder above one, or a sticky
// one such as /tmp. A repository there, as of dotfiles, must not bring all of it into sight.
func (p *planner) holdsOtherProjects(dir string) bool {
	return p.files.at(dir).Perm()&unix.S_ISVTX != 0 ||
		slices.ContainsFunc(p.knownHomes, func(home string) bool { return fsat.Within(p.resolve(home).path, dir) })
}

// addAlternates shows the folders from which a repository borrows objects. Nothing in one names the borrower,
// so a list counts only if no sandbox can have written it.
func (p *planner) addAlternates(repo *git.Repo) {
	folders := []string{join(repo.Common, "objects")}
	for i := 0; i < len(folders); i++ { // the queue grows
		list := p.resolve(folders[i] + "/info/alternates")
		if !list.file.IsRegular() {
			continue
		}
		text, _ := local.ReadFile(list.path, 16<<10) // git reports one that it cannot read
		for _, spelled := range objects.Alternates(folders[i], string(text)) {
			found := p.resolve(spelled)
			if !found.file.IsDir() || path.Base(found.path) != "objects" || slices.Contains(folders, found.path) ||
				len(folders) > maxAlternates {
				continue
			}
			if slices.ContainsFunc(slices.Concat([]string{list.path}, list.links, found.links), p.mayBePlanted) {
				p.warnOutOfSight(found.path, list.path, "a sandboxed command could have written that file")
				continue
			}
			p.reveal(&rule{kind: kindReveal, key: "git", text: "alternate", origin: list.path}, spelled)
			folders = append(folders, found.path)
		}
	}
}

func (p *planner) warnOutOfSight(folder, namedBy, why string) {
	if v, _ := p.tree.at(folder); v.access() < accessRead && v.access() != accessHidden {
		p.Warnings = append(p.Warnings, fault.New(
			fmt.Sprintf("git cannot see %s, to which %s leads: %s", folder, namedBy, why),
			"if the repository is yours, cordon allow "+profiles.Fix{{Name: "read", Value: folder}}.String()))
	}
}

// mayBePlanted reports whether a sandbox may have written a file of a git directory: that lies in a subfolder
// of another project, or the file has changed since a sandbox could first write a folder above it.
func (p *planner) mayBePlanted(file string) bool {
	for _, top := range append([]string{p.project}, p.Enclosing...) {
		if fsat.Within(file, top) && !strings.HasPrefix(file, top+"/.git/") {
			return true
		}
	}
	for dir := file; ; dir = path.Dir(dir) {
		record := p.writableRecord(dir)
		if record.Exists() && p.files.at(file).Changed >= record.Modified {
			return true
		}
		if dir == "/" {
			return false
		}
	}
}
