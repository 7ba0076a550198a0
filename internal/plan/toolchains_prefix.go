package plan

import (
	"path"
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/fsat"
)

// holds reports whether there is a file at a path below dir. It follows no link.
func (f *finder) holds(dir, below string) bool { return f.files.at(join(dir, below)).Exists() }

// showOwnerOf shows the installation that a folder of programs belongs to, and reports whether that has a mark.
func (f *finder) showOwnerOf(dir, why string) (marked bool) {
	if before, _, ok := strings.Cut(dir+"/", "/node_modules/"); ok {
		// A package needs those beside it, and nothing of the project above.
		f.show(f.resolve(before+"/node_modules"), why)
		return false
	}
	return slices.Contains(programFolders, path.Base(dir)) && f.showPrefix(f.resolve(path.Dir(dir)), why)
}

// showPrefix shows all of a folder that is surely an installation, and else its usual parts.
// It reports whether the folder has one of the installationMarks.
func (f *finder) showPrefix(prefix resolved, why string) (marked bool) {
	dir := prefix.path
	if !prefix.file.IsDir() || prefix.broken || f.isBroad(dir) || f.mixed[dir] {
		return false
	}
	if f.isSystem(dir) || f.inHostileRoot(dir) {
		f.showWayTo(prefix)
		return false
	}
	if f.wasPlanted(prefix) {
		return false
	}
	f.showWayTo(prefix)
	marked, seen := f.seenPrefixes[dir]
	if seen {
		return marked
	}
	f.seenPrefixes[dir] = false
	if !f.isVisible(dir) {
		marked = f.showUnseenPrefix(prefix, why)
		f.seenPrefixes[dir] = marked
	}
	f.showInterpreter(dir + "/bin")
	return marked
}

func (f *finder) showUnseenPrefix(prefix resolved, why string) (marked bool) {
	dir, entries := prefix.path, f.list(prefix.path)
	has := func(below string) bool {
		first, _, _ := strings.Cut(below, "/")
		return slices.ContainsFunc(entries, func(e fsat.Entry) bool { return e.Name == first }) && f.holds(dir, below)
	}
	unusual := slices.ContainsFunc(entries, func(e fsat.Entry) bool {
		return !slices.Contains(prefixParts, e.Name) && !slices.Contains(prefixExtras, e.Name)
	})
	// A sandbox could have put a mark in a project.
	marked = unusual && slices.ContainsFunc(installationMarks, has) && !has(".env") && f.writableArea(dir) == ""
	if !fsat.Within(f.workspace, dir) && (marked || len(entries) > 0 && !unusual && !f.isToolsOwn(dir)) {
		f.show(prefix, why)
		if marked {
			f.noteSecrets(markedInstallation, dir)
		}
		return marked
	}
	f.showParts(prefix, slices.DeleteFunc(slices.Clone(prefixParts), func(part string) bool { return !has(part) }), why)
	return false
}

// isToolsOwn reports whether a folder is one in which a tool keeps state and logins: ~/.NAME, or one in an XDG folder.
func (f *finder) isToolsOwn(dir string) bool {
	parent := path.Dir(dir)
	return strings.HasPrefix(dir, f.home+"/.") && (parent == f.home || f.broad[parent])
}

// showApplication shows what a program needs that lies in no bin: its folder if that is a bundle, or else the lib in it.
// Files that it keeps elsewhere, as in ~/.local/share/NAME, cannot be found from here and need a rule.
func (f *finder) showApplication(dir, why string) {
	if f.isVisible(dir) || f.isBroad(dir) || f.mixed[dir] || fsat.Within(f.workspace, dir) || f.holds(dir, ".env") ||
		f.writableArea(dir) != "" {
		return
	}
	isBundle := slices.ContainsFunc(f.list(dir), func(e fsat.Entry) bool {
		return strings.HasSuffix(e.Name, ".so") || strings.Contains(e.Name, ".so.") || e.Name == "_internal"
	})
	if isBundle && !f.isToolsOwn(dir) {
		f.show(f.resolve(dir), why)
	} else {
		f.show(f.resolve(dir+"/lib"), why)
	}
}
