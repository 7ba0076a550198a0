package plan

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/fsat"
)

// maxPrograms is the most programs that are shown one by one from a folder. Each takes a mount.
const maxPrograms = 64

// searchPath returns the entries of the command's PATH that may lead to a toolchain. A relative one means the project.
// The Locators bring the PATH of a session's later callers, when the idle session plans again.
func (f *finder) searchPath() (entries []string) {
	values := getenv(f.Plan.Env, "PATH")
	for _, locator := range f.Locators {
		if value, ok := strings.CutPrefix(locator, "PATH="); ok {
			values += ":" + value
		}
	}
	var drives []string
	for _, m := range f.hostMounts.all {
		if m.FSType == "drvfs" || strings.Contains(m.VFSOptions, "aname=drvfs") {
			drives = append(drives, m.Mountpoint)
		}
	}
	for entry := range strings.SplitSeq(values, ":") {
		// WSL adds Windows's own PATH. Those programs cannot run inside, and each look at them takes milliseconds.
		onWindows := slices.ContainsFunc(drives, func(drive string) bool { return fsat.Within(entry, drive) })
		if path.IsAbs(entry) && !onWindows && !slices.Contains(entries, entry) {
			entries = append(entries, entry)
		}
	}
	return entries
}

func (f *finder) showPathEntry(spelled string) {
	dir := f.resolve(spelled)
	if !dir.file.IsDir() || dir.broken {
		return
	}
	if f.isSystem(dir.path) {
		f.showWayTo(dir)
		// The one system folder in which people put links of their own.
		if dir.path == "/usr/local/bin" {
			f.followLinksIn(dir)
		}
		return
	}
	// Of a version manager's links only the shims lead out of it.
	if f.inHostileRoot(dir.path) || f.inManager(dir.path) && path.Base(dir.path) != "shims" {
		f.showWayTo(dir)
		f.showInterpreter(dir.path)
		return
	}
	if f.wasPlanted(dir) {
		return
	}
	if f.holdsMoreThanPrograms(dir.path) {
		f.showProgramsIn(dir)
		return
	}
	marked := f.showOwnerOf(dir.path, "prefix of the PATH entry "+f.abbreviate(spelled))
	// An installation's hundreds of links stay inside it.
	if f.show(dir, "an entry of PATH") && !marked {
		f.followLinksIn(dir)
	}
}

func (f *finder) isSystem(hostPath string) bool {
	holds := func(dir string) bool { return fsat.Within(hostPath, dir) }
	return !holds(f.home) && (slices.ContainsFunc(SystemFolders, holds) || slices.ContainsFunc(passThrough, holds))
}

// holdsMoreThanPrograms reports whether a folder on PATH is also a home, a tool's state, a project or a folder of them.
func (f *finder) holdsMoreThanPrograms(dir string) bool {
	switch name := path.Base(dir); {
	case f.isBroad(dir) || f.mixed[dir] || fsat.Within(f.workspace, dir) || f.holds(dir, ".env"):
		return true
	case slices.Contains(programFolders, name) || name == ".bin" || f.isVisible(dir):
		return false
	}
	isToolsOwn := f.isToolsOwn(dir)
	return f.writableArea(dir) == dir || slices.ContainsFunc(f.list(dir), func(e fsat.Entry) bool {
		if isToolsOwn {
			return e.Type != unix.S_IFLNK && !isExecutable(f.files.at(join(dir, e.Name)))
		}
		return e.Type == unix.S_IFDIR && (f.holds(dir, e.Name+"/.git") || f.holds(dir, e.Name+"/.env"))
	})
}

// showProgramsIn shows a folder's executable files, and nothing else of it.
func (f *finder) showProgramsIn(dir resolved) {
	var programs []resolved
	for _, e := range f.list(dir.path) {
		if e.Type == unix.S_IFDIR || e.Name[0] == '.' {
			continue
		}
		if found := dir.walk(e.Name, f.files.at); isExecutable(found.file) {
			found.links = slices.Clone(found.links) // the next walk appends to dir's too
			programs = append(programs, found)
		}
	}
	if len(programs) > maxPrograms {
		f.leaveOut(dir.path, fmt.Sprintf("it holds more than programs, and over %d of them", maxPrograms))
		return
	}
	for _, found := range programs {
		f.showProgram(found, "a program in the PATH entry "+f.abbreviate(dir.path))
	}
}

func (f *finder) followLinksIn(dir resolved) {
	for _, e := range f.list(dir.path) {
		if e.Type != unix.S_IFLNK {
			continue
		}
		// No lstat is needed: a link cannot change unless its folder does.
		link := join(dir.path, e.Name)
		target, _ := local.Readlink(link) // a link that just went leads nowhere
		if !strings.Contains(target, "/") {
			continue
		}
		if !path.IsAbs(target) {
			target = dir.path + "/" + target
		}
		if clean := path.Clean(target); f.inManager(clean) {
			f.showInterpreter(path.Dir(clean))
		} else {
			found := f.resolve(target)
			found.links = append([]string{link}, found.links...)
			f.showProgram(found, "for the link "+f.abbreviate(link))
		}
		if path.Base(dir.path) == "shims" {
			return // they all lead to the version manager
		}
	}
}

// showInterpreter shows the Python of a virtual environment, if bin is the folder of one's programs.
func (f *finder) showInterpreter(bin string) {
	if path.Base(bin) != "bin" || f.seenEnvironments[bin] {
		return
	}
	f.seenEnvironments[bin] = true
	if !f.files.at(bin).IsDir() {
		return
	}
	// Most environments share an interpreter, and a call or two tell so.
	target, err := local.Readlink(bin + "/python")
	if err == nil && !strings.Contains(target, "/") {
		target, err = local.Readlink(bin + "/" + target)
	}
	if err != nil || path.IsAbs(target) && f.interpreters[target] || !f.holds(path.Dir(bin), "pyvenv.cfg") {
		return
	}
	found := f.resolve(bin + "/python")
	f.showProgram(found, "the interpreter of "+f.abbreviate(path.Dir(bin)))
	f.interpreters[target] = f.isVisible(found.path) && f.writableArea(bin) == ""
}

func isExecutable(f *file) bool { return f.IsRegular() && f.Perm()&0o111 != 0 }

// showProgram shows an executable file, and the installation that it is part of.
func (f *finder) showProgram(found resolved, why string) {
	if !isExecutable(found.file) || found.broken {
		return
	}
	if v, _ := f.tree.at(found.path); v.credential != nil || v.granted == accessHidden {
		return
	}
	if link, area := f.plantableLink(found); link != "" {
		f.showPlantable(found, link, area, why)
		return
	}
	// A virtual environment's python is a link, and needs both installations.
	for _, link := range found.links {
		if dir := path.Dir(link); path.Base(dir) == "bin" && f.holds(path.Dir(dir), "pyvenv.cfg") {
			f.showOwnerOf(dir, why)
		}
	}
	if dir := path.Dir(found.path); !f.seenPrograms[dir] && !f.isSystem(dir) {
		f.seenPrograms[dir] = true
		f.showOwnerOf(dir, why)
		f.showApplication(dir, why)
	}
	f.show(found, why)
}

// showPlantable handles a program behind a link that a sandbox could have made in area. Nothing is taken from that
// link but a program in the same area, which that sandbox could have copied just as well.
func (f *finder) showPlantable(found resolved, link, area, why string) {
	switch {
	case f.isVisible(found.path):
		f.showWayTo(found)
	case fsat.Within(found.path, area) && !f.inHostileRoot(link):
		f.showWayTo(found)
		f.show(resolved{path: found.path, file: found.file}, why)
	default:
		f.wasPlanted(found)
	}
}
