package plan

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/internal/fsat"
	"github.com/cordon/cordon/internal/settings"
)

// maxNamedEntries bounds a folder that a setting names, such as that of git's hooks, with all that is below it.
const maxNamedEntries = 256

// namedPath is settings.Sandbox's Path, for a setting in f.
func (r *settingsReader) namedPath(f *settingsFile, use settings.Use, value string) string {
	spelled := value
	for _, home := range []string{"${HOME}", "$HOME", "${user.home}"} {
		if rest, ok := strings.CutPrefix(spelled, home+"/"); ok {
			spelled = "~/" + rest
		}
	}
	base := "."
	if use == settings.Include || r.tool.FromFile {
		base = f.spelled[:strings.LastIndexByte(f.spelled, '/')]
	}
	spelled = r.GitUser().Path(spelled, base)
	if !path.IsAbs(spelled) || strings.ContainsAny(spelled, "${") { // the project's, or the tool's to expand
		return value
	}
	if use == settings.Include {
		return r.include(f, spelled, value)
	}
	found := r.resolve(spelled)
	v, _ := r.tree.at(found.path)
	isUsable := !found.file.Exists() || v.access() >= accessRead && (len(found.links) == 0 || !r.leavesArea(found))
	switch {
	case use == settings.Write:
		isUsable = v.access() == accessWrite || v.access().scratch() && !r.Engine.InPlace()
	case use == settings.Need:
		isUsable = isUsable || v.access() == accessCache
	case !isUsable && f.mayName(found):
		isUsable = r.showNamed(found, "named in "+f.spelled)
	}
	if !isUsable {
		return ""
	}
	if found.file.Exists() && !r.leavesArea(found) {
		r.showLinks(found)
	}
	if use == settings.Authorities && !f.hostile {
		r.authorities = append(r.authorities, namedAuthority{r.tool, spelled})
	}
	return value
}

// include passes in a file that f includes, and returns what f's copy is to call it.
func (r *settingsReader) include(f *settingsFile, spelled, value string) string {
	included := r.add(&settingsFile{spelled: spelled, namedBy: f, depth: f.depth + 1, isSystem: f.isSystem, hostile: f.hostile})
	switch {
	case included == nil:
		return value
	case !included.works && included.Text != "" && r.Engine.InPlace():
		r.noteMirrors(included)
		return r.scratchCopy(r.tool.Name, included.Text)
	case !included.works:
		return ""
	}
	r.noteMirrors(included)
	// The copy of f may be given from another folder.
	if value[0] != '~' && (r.relocates || r.Engine.InPlace() || f.hostile) {
		return spelled
	}
	return value
}

// showNamed shows a file or a folder for a setting's sake, if it is harmless. It reports whether the command can then read it.
func (r *settingsReader) showNamed(found resolved, why string) bool {
	v, _ := r.tree.at(found.path)
	switch {
	case !found.file.Exists(), found.broken, r.leavesArea(found):
		return false
	case v.access() >= accessRead:
		r.showLinks(found)
		return true
	case r.isSealed():
		return false
	}
	budget := maxNamedEntries
	shown, suspect := r.harmless(found, &budget)
	if suspect != "" {
		if v.granted != accessHidden && r.tree.credentialAt(found.path) == nil {
			r.Warnings = append(r.Warnings, fault.New(
				fmt.Sprintf("left out %s, %s, so it has no effect: %s may hold a secret, or is too large to tell", found.path, why,
					fault.Printable(suspect)),
				"--expose "+fault.ShellWord(found.path)))
		}
		return false
	}
	for _, each := range shown {
		r.showLinks(each)
		r.tree.root.ensure(each.path).add(&rule{kind: kindReveal, key: "settings", text: each.path, origin: why, source: each.path})
	}
	return true
}

// harmless examines a file, or all of a folder. It returns what must be shown: that, and what the links in it lead to.
// Otherwise suspect is the path that stands in the way.
func (p *planner) harmless(found resolved, budget *int) (shown []resolved, suspect string) {
	v, _ := p.tree.at(found.path)
	*budget--
	switch {
	case *budget < 0, v.granted == accessHidden, p.tree.credentialAt(found.path) != nil, fsat.Within(p.home, found.path),
		fsat.Within(found.path, "/proc"), p.leavesArea(found):
		return nil, found.path
	case !found.file.Exists(), v.access() >= accessRead:
		return nil, ""
	case found.file.IsRegular():
		if data, _, err := local.Peek(found.path, settings.MaxSize+1); err != nil || !settings.Harmless(data) {
			return nil, found.path
		}
		return []resolved{found}, ""
	}
	entries, err := local.ListPath(found.path, maxNamedEntries)
	if err != nil {
		return nil, found.path
	}
	shown = []resolved{found}
	for _, e := range entries {
		entry := p.resolve(join(found.path, e.Name))
		below, suspect := p.harmless(entry, budget)
		if suspect != "" {
			return nil, suspect
		}
		if len(entry.links) == 0 && len(below) > 0 {
			below = below[1:] // the folder shows it
		}
		shown = append(shown, below...)
	}
	return shown, ""
}

// mayName reports whether a setting in f may bring a path into sight.
// A file that an earlier run could have written, as in a folder of dotfiles, may name only what lies there too.
func (f *settingsFile) mayName(found resolved) bool {
	return !f.hostile && (f.editedIn == "" || fsat.Within(found.path, f.editedIn))
}

// editableArea returns f's editedIn. Credentials, protected files and git's includes are guarded wherever they are linked to.
func (r *settingsReader) editableArea(f *settingsFile) string {
	area := r.earlierRoot(f.found.path)
	isProtected := func(entry string) bool { return slices.Contains(r.expand(entry, r.Home), f.spelled) }
	if area == "" || r.tool == settings.Git && !f.isSystem || r.tree.credentialAt(f.found.path) != nil ||
		slices.ContainsFunc(ProtectedInHome, isProtected) {
		return ""
	}
	return area
}

// leavesArea reports whether a link that a sandbox could have made leads out of the folder that it could write.
func (p *planner) leavesArea(found resolved) bool {
	for _, link := range found.links {
		if p.isHostile(link) && !p.isHostile(found.path) {
			return true
		}
		if area := p.earlierRoot(link); area != "" && !fsat.Within(found.path, area) {
			return true
		}
	}
	return false
}

// earlierRoot returns the outermost folder above a path that some run has been able to write, or "".
func (p *planner) earlierRoot(hostPath string) (root string) {
	for dir := path.Dir(hostPath); !fsat.Within(p.home, dir); dir = path.Dir(dir) {
		if p.isRecordedWritable(dir) {
			root = dir
		}
	}
	return root
}
