package plan

import (
	"path"
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/fsat"
	"github.com/cordon/cordon/internal/tilde"
)

// toolchainKey starts the description of a rule that shows one.
const toolchainKey = "toolchain"

// maxListed is the largest folder in which programs, links or versions are looked for.
const maxListed = 1024

// Toolchain is a host path that the search for toolchains came to.
type Toolchain struct {
	Path string
	// Why says what led to it, or if it is LeftOut, why that is.
	Why     string
	LeftOut bool
}

// Toolchains returns what is shown for the sake of PATH and the version managers, and what had to be left out.
func (p *Plan) Toolchains() []Toolchain {
	return slices.DeleteFunc(slices.Clone(p.toolchains), func(t Toolchain) bool {
		v, _ := p.tree.at(t.Path)
		if t.LeftOut {
			return v.access() >= accessRead
		}
		// A rule on a folder above may have come later.
		return v.rule().source != t.Path || v.rule().kind != kindReveal && v.rule().kind != kindCopy
	})
}

// finder searches for toolchains. The caller's variables are trusted; the files are not.
type finder struct {
	*planner
	// broad are the resolved broadFolders. mixed are the roots of the managers that are shown in parts.
	broad, mixed map[string]bool
	// seenPrefixes says for each prefix that has been handled whether it has an installation's mark.
	seenPrefixes map[string]bool
	// seenPrograms and seenEnvironments are the folders that showProgram and showInterpreter have handled.
	seenPrograms, seenEnvironments map[string]bool
	// interpreters are the targets of environments' links that are known to work.
	interpreters map[string]bool
	// managed are the shown folders that only a version manager fills.
	managed []string
	// areas caches writableArea.
	areas map[string]string
}

// addToolchains shows the programs that the user can run outside, with what they need and no more.
// A sealed home, an image and the other values of unlisted get none. Credentials and hide rules still apply.
func (p *planner) addToolchains() error {
	p.recordWritableRoots()
	if !p.showsOnlyNeeded() {
		return nil
	}
	f := &finder{
		planner: p, broad: map[string]bool{}, mixed: map[string]bool{},
		seenPrefixes: map[string]bool{}, seenPrograms: map[string]bool{}, seenEnvironments: map[string]bool{},
		interpreters: map[string]bool{}, areas: map[string]string{},
	}
	p.files.list(p.Home)
	f.findBroadFolders()
	f.showManagers()
	for _, t := range p.toolchains {
		// People put links of their own in a bin.
		if !t.LeftOut && path.Base(t.Path) != "bin" {
			f.managed = append(f.managed, t.Path)
		}
	}
	for _, entry := range f.searchPath() {
		f.showPathEntry(entry)
	}
	f.showNamedPrefixes()
	f.showNamedPrograms()
	f.showDotfiles()
	f.showCertificates()
	return nil
}

// show reveals a file or folder, and reports whether the command can then read it.
func (f *finder) show(found resolved, why string) bool {
	if !found.file.IsDir() && !found.file.IsRegular() || found.broken || f.isBroad(found.path) {
		return false
	}
	v, _ := f.tree.at(found.path)
	switch a := v.access(); {
	case v.credential != nil, a == accessHidden, fsat.Within(found.path, "/proc"), fsat.Within(found.path, "/dev"):
		return false
	case a >= accessRead:
		f.showWayTo(found)
		return true
	case f.wasPlanted(found):
		return false
	}
	f.showWayTo(found)
	f.tree.root.ensure(found.path).add(&rule{
		kind: kindReveal, key: toolchainKey, text: f.abbreviate(found.path), origin: why, source: found.path,
	})
	f.toolchains = append(f.toolchains, Toolchain{Path: found.path, Why: why})
	return true
}

// showWayTo shows the links that lead to a path. Once a sandbox may have chosen the way, it shows none elsewhere.
func (f *finder) showWayTo(found resolved) {
	for i, link := range found.links {
		if v, _ := f.tree.at(link); v.credential != nil || v.granted == accessHidden || v.granted >= accessRead {
			continue
		}
		if _, area := f.plantableLink(resolved{links: found.links[:i]}); area == "" || fsat.Within(link, area) {
			f.showLinks(resolved{links: []string{link}})
		}
	}
}

func (f *finder) leaveOut(hostPath, why string) {
	if t := (Toolchain{Path: hostPath, Why: why, LeftOut: true}); !slices.Contains(f.toolchains, t) {
		f.toolchains = append(f.toolchains, t)
	}
}

func (f *finder) isVisible(hostPath string) bool {
	v, _ := f.tree.at(hostPath)
	return v.access() >= accessRead
}

func (f *finder) abbreviate(hostPath string) string {
	for _, home := range []string{f.home, f.Home} {
		if home != "/" && fsat.Within(hostPath, home) {
			return "~" + hostPath[len(home):]
		}
	}
	return hostPath
}

func (f *finder) findBroadFolders() {
	for _, dir := range broadFolders {
		f.broad[f.resolve(tilde.Expand(dir, f.Home)).path] = true
	}
	for _, xdg := range xdgDefaults {
		if dir := getenv(f.Host.Env, xdg[0]); path.IsAbs(dir) {
			f.broad[f.resolve(dir).path] = true
		}
	}
	if dir := getenv(f.Host.Env, "TMPDIR"); path.IsAbs(dir) {
		f.broad[f.resolve(dir).path] = true
	}
}

// isBroad reports whether a folder holds much besides programs. Under sudo, PATH leads into another user's home.
func (f *finder) isBroad(dir string) bool {
	if f.broad[dir] || fsat.Within(f.home, dir) {
		return true
	}
	for _, homes := range []string{"/home/", "/var/home/"} {
		if rest, ok := strings.CutPrefix(dir, homes); ok {
			_, below, _ := strings.Cut(rest, "/")
			return below == "" || slices.Contains(broadFolders, "~/"+below)
		}
	}
	return false
}

func (f *finder) showManagers() {
	for _, m := range managers {
		for _, entry := range m.roots {
			for _, spelled := range f.expand(entry, f.Home) {
				if root := f.resolve(spelled); root.file.IsDir() {
					f.showManager(m, root)
				}
			}
		}
	}
}

func (f *finder) inManager(hostPath string) bool {
	return slices.ContainsFunc(f.managed, func(dir string) bool { return fsat.Within(hostPath, dir) })
}

func (f *finder) showManager(m manager, root resolved) {
	why := "known folder of " + strings.Trim(m.name, "`")
	f.noteSecrets(m.name, root.path)
	if m.parts == nil {
		f.show(root, why)
		return
	}
	f.mixed[root.path] = true
	// A variable may name the system, as DOTNET_ROOT often does.
	if f.isVisible(root.path) {
		f.showWayTo(root)
	} else if !f.wasPlanted(root) {
		f.showParts(root, m.parts, why)
	}
}

// showParts shows those of the parts that a folder has.
func (f *finder) showParts(dir resolved, parts []string, why string) {
	for _, part := range parts {
		for _, name := range f.glob(dir.path, part) {
			f.show(dir.walk(name, f.files.at), why)
		}
	}
}

// glob returns the names in dir that a pattern matches, or else the pattern itself if it has no *.
func (f *finder) glob(dir, pattern string) (names []string) {
	if !strings.Contains(pattern, "*") {
		return []string{pattern}
	}
	for _, e := range f.list(dir) {
		if matches, _ := path.Match(pattern, e.Name); matches {
			names = append(names, e.Name)
		}
	}
	return names
}

// list returns a folder's entries by name. The folder must have been resolved, so that HostUnchanged watches it.
func (f *finder) list(dir string) []fsat.Entry {
	entries, _ := local.ListPath(dir, maxListed) // what cannot be listed adds nothing
	slices.SortFunc(entries, func(a, b fsat.Entry) int { return strings.Compare(a.Name, b.Name) })
	return entries
}

func (f *finder) showNamedPrefixes() {
	for _, entry := range prefixes {
		for _, spelled := range f.expand(entry, f.Home) {
			why := "known folder of conda"
			if entry[0] == '$' {
				why = "named by " + entry
			}
			f.showPrefix(f.resolve(spelled), why)
		}
	}
	// A virtual environment may link to any of these, and its link cannot be trusted to say which.
	list := f.resolve(tilde.Expand(condaEnvironments, f.Home))
	if !list.file.IsRegular() || f.writableArea(path.Dir(list.path)) != "" {
		return
	}
	text, _ := local.ReadFile(list.path, 1<<16) // then the environments on PATH are still shown
	for line := range strings.Lines(string(text)) {
		line = strings.TrimSpace(line)
		if !path.IsAbs(line) {
			continue
		}
		if env := f.resolve(line); f.holds(env.path, "conda-meta") && f.writableArea(env.path) == "" {
			f.showPrefix(env, "listed in "+condaEnvironments)
		}
	}
}

func (f *finder) showNamedPrograms() {
	for _, variable := range programVariables {
		for _, spelled := range f.expand(variable, f.Home) {
			f.showProgram(f.resolve(spelled), "named by "+variable)
		}
	}
	if command := f.Command; strings.Contains(command, "/") {
		if !path.IsAbs(command) {
			command = f.Plan.Dir + "/" + command
		}
		f.showProgram(f.resolve(command), "the command")
	}
	// The first may be any program that uses the Go API.
	for _, program := range f.Programs {
		if strings.HasPrefix(path.Base(program), "cordon") {
			f.show(f.resolve(program), "one of cordon's programs")
		}
	}
}

func (f *finder) showDotfiles() {
	const why = "a file that holds no secret"
	for _, entry := range homeDotfiles {
		f.show(f.resolve(tilde.Expand(entry, f.Home)), why)
	}
	dirs := []string{f.home}
	for dir := path.Dir(f.workspace); fsat.Within(dir, f.home) && dir != f.home; dir = path.Dir(dir) {
		dirs = append(dirs, dir)
	}
	for _, dir := range dirs {
		for _, name := range inheritedDotfiles {
			if found := f.resolve(join(dir, name)); found.file.IsRegular() {
				f.show(found, why)
			}
		}
	}
}
