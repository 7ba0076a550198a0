package importer

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/cordon/cordon/internal/tilde"
)

// normalizePath spells a folder and all that it holds as the folder, and the home as ~.
func (d *draft) normalizePath(path string) string {
	if path == "" {
		return ""
	}
	if folder, ok := strings.CutSuffix(path, "/**"); ok {
		path = folder + "/"
	}
	path = filepath.Clean(path)
	if rest, ok := strings.CutPrefix(path+"/", d.home+"/"); ok && d.home != "" {
		return filepath.Join("~", rest)
	}
	return path
}

func (d *draft) absolute(path string) string {
	if tilde.Starts(path) {
		return filepath.Clean(tilde.Expand(path, d.home))
	}
	return path
}

func isGlob(path string) bool { return strings.ContainsAny(path, "*?[") }

// within reports whether path is folder, or in it, as far as their spelling tells. folder may be a glob.
func (d *draft) within(path, folder string) bool {
	path, folder = d.absolute(path), d.absolute(folder)
	if !isGlob(folder) {
		rel, err := filepath.Rel(folder, path)
		return err == nil && filepath.IsLocal(rel)
	}
	for ; path != "." && path != "/"; path = filepath.Dir(path) {
		if doublestar.MatchUnvalidated(folder, path) {
			return true
		}
	}
	return false
}

func (d *draft) withinAny(path string, folders []source) bool {
	return slices.ContainsFunc(folders, func(folder source) bool { return d.within(path, folder.value) })
}

// denies is withinAny that also places a relative path in the present workspace. A rule for a folder
// above that would otherwise lose to the more specific rule that every profile has for the workspace.
func (d *draft) denies(denials []source, path string) bool {
	if d.withinAny(path, denials) {
		return true
	}
	return !filepath.IsAbs(d.absolute(path)) && d.withinAny(filepath.Join(d.workspace, path), denials)
}

// grant adds a path to read or write, or a socket, which a profile wants to be literal and there.
func (d *draft) grant(list *[]string, flag string, path source) bool {
	_, err := os.Stat(d.absolute(path.value))
	switch {
	case isGlob(path.value):
		d.note(path.from, "a grant cannot be a glob; name its folder")
	case flag == "write" && path.value == "/tmp":
		d.note(path.from, "the sandbox has a private /tmp, which it may write")
	case filepath.IsAbs(d.absolute(path.value)) && os.IsNotExist(err):
		d.note(path.from, "it does not exist here, and a profile that grants it would not start")
	default:
		return d.addGrant(list, flag, path.value, path.from)
	}
	return false
}

func (d *draft) hide(path source) {
	d.addRestriction(&d.Filesystem.Hide, "hide", escapeBraces(path.value), path.from)
}

func (d *draft) protect(path source) {
	d.addRestriction(&d.Filesystem.Protect, "protect", escapeBraces(path.value), path.from)
}

// escapeBraces keeps a name such as {{project}} literal: in a profile alone, braces make a glob.
func escapeBraces(path string) string {
	if isGlob(path) || !strings.Contains(path, "{") {
		return path
	}
	return strings.NewReplacer(`\`, `\\`, "{", `\{`, "}", `\}`).Replace(path)
}

// readOnlyListed stands in for settings under which only the listed paths can be read.
// contained reads and writes the workspace, so writing is taken away unless they give it.
func (d *draft) readOnlyListed(from string, readsWorkspace, writesWorkspace bool) {
	d.Extends = "contained"
	d.note(from, "the profile contained stands in for it, which also reads the project, your toolchains, their settings and their caches")
	switch {
	case writesWorkspace:
	case readsWorkspace:
		addOnce(&d.Filesystem.Read, ".")
	default:
		d.failOnWorkspace(from)
	}
}

func (d *draft) failOnWorkspace(from string) {
	d.cannotImport(from, "it leaves the workspace "+d.workspace+" unreadable, and a command can always read that")
}

// fileRules are the lists of sandbox-runtime, which fence and Claude Code have too.
// denyWrite wins at any depth. allowRead and allowWrite reopen a part of denyRead, but not of hidden.
type fileRules struct {
	denyRead, allowRead, denyWrite, allowWrite, hidden []source
	// onlyListed names the setting, if any, that makes all else unreadable.
	onlyListed string
}

// paths takes a list of them, each passed through resolve.
func (d *draft) paths(t *table, key string, resolve func(string) string) (paths []source) {
	for _, path := range t.strings(key) {
		path = resolve(path)
		paths = append(paths, source{path, t.path + key + " " + path})
	}
	return paths
}

// applyFiles chooses the built-in too. In a profile the more specific path wins,
// then the stricter rule, and a read takes writing away.
func (d *draft) applyFiles(r fileRules) {
	// Each grant is compared with each denial, so they are counted first.
	count := len(r.denyRead) + len(r.allowRead) + len(r.denyWrite) + len(r.allowWrite) + len(r.hidden)
	if d.overLimit(count) {
		return
	}
	d.rules -= count
	for _, path := range r.denyRead {
		if !slices.ContainsFunc(r.allowRead, func(read source) bool { return read.value == path.value }) {
			d.hide(path)
		}
	}
	for _, path := range r.hidden {
		d.hide(path)
	}
	for _, path := range r.denyWrite {
		d.protect(path)
	}
	var writable []source
	d.Extends = "read-only"
	for _, path := range r.allowWrite {
		switch {
		case d.denies(r.denyWrite, path.value), d.denies(r.hidden, path.value):
			d.note(path.from, "a denial covers it")
		case path.value == ".":
			d.Extends, writable = "workspace-write", append(writable, path)
		case d.grant(&d.Filesystem.Write, "write", path):
			writable = append(writable, path)
		}
	}
	for _, path := range r.allowRead {
		canWrite := d.withinAny(path.value, writable) && !d.denies(r.denyWrite, path.value)
		switch {
		case d.denies(r.hidden, path.value), canWrite && path.value == ".":
		case canWrite:
			d.grant(&d.Filesystem.Write, "write", path)
		default:
			d.grant(&d.Filesystem.Read, "read", path)
		}
	}
	granted := slices.Concat(r.allowRead, r.allowWrite)
	reopened := d.withinAny(".", granted) || d.withinAny(d.workspace, granted)
	denials := r.hidden
	if !reopened {
		denials = slices.Concat(denials, r.denyRead)
	}
	for _, denial := range denials {
		if d.denies([]source{denial}, ".") {
			d.failOnWorkspace(denial.from)
		}
	}
	if r.onlyListed != "" {
		d.readOnlyListed(r.onlyListed, reopened, d.Extends == "workspace-write")
	}
}
