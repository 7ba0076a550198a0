// Package shadow keeps a command from putting a program on the user's PATH in the place of cordon or one of the
// system's. It runs on the host, and trusts nothing in the writable roots.
package shadow

import (
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/fsat"
	"github.com/cordon/cordon/internal/workspace/writes"
	"github.com/cordon/cordon/profiles"
)

// SearchPaths are the values of PATH that a sandbox's callers have had. The zero value is ready.
type SearchPaths struct {
	mu  sync.Mutex
	all []searchPath
	// added counts every addition, so that a Gate can tell when it is out of date.
	added int
}

// searchPath is one PATH, and the folder at which its relative entries start.
type searchPath struct{ value, dir string }

// maxSearchPaths bounds a session's memory. The oldest is forgotten first.
const maxSearchPaths = 256

// Add notes a PATH, and the folders in which it is likely to be used.
func (s *SearchPaths) Add(value string, dirs ...string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !slices.ContainsFunc(filepath.SplitList(value), func(entry string) bool { return !path.IsAbs(entry) }) {
		dirs = []string{"/"}
	}
	for _, dir := range dirs {
		if p := (searchPath{value, dir}); path.IsAbs(dir) && !slices.Contains(s.all, p) {
			s.all = append(s.all[max(0, len(s.all)+1-maxSearchPaths):], p)
			s.added++
		}
	}
}

// Gate is a writes.Gate for all of a sandbox's commands.
type Gate struct {
	paths *SearchPaths
	roots []string
	// unguarded are the folders whose contents a sandbox can choose with no Gate, but for the roots in them.
	unguarded []string
	// granted returns the paths that a rule makes writable by name.
	granted func() []string

	// known is guarded by the paths' lock.
	known *known
}

// NewGate looks at nothing until the first change.
func NewGate(paths *SearchPaths, roots []string, stateFolder string, granted func() []string) *Gate {
	// The state folder holds the private homes. A link in /proc leads to wherever its follower stands.
	unguarded := []string{stateFolder, "/tmp", "/var/tmp", "/dev", "/proc"}
	return &Gate{paths: paths, roots: roots, unguarded: unguarded, granted: granted}
}

// folder is an entry of a PATH whose way leads through a writable root.
type folder struct {
	spelled string
	// earlier are the entries before it that the command cannot change.
	earlier []string
}

// known is what follows from the SearchPaths. It never changes.
type known struct {
	added   int
	folders []folder
	// programs are the names that may be refused, in lower case: true for an essential one.
	programs map[string]bool
	// linked are the files that the links of such names led to, and the link of each.
	linked map[string]string
}

func hostLink(file string) string {
	target, _ := fsat.Host.Readlink(file)
	return target
}

func (g *Gate) isInRoot(file string) bool {
	return slices.ContainsFunc(g.roots, func(root string) bool { return fsat.Within(file, root) })
}

// isUnguarded is false of the folders on the way to a root.
func (g *Gate) isUnguarded(file string) bool {
	return slices.ContainsFunc(g.unguarded, func(folder string) bool { return fsat.Within(file, folder) }) &&
		!slices.ContainsFunc(g.roots, func(root string) bool { return fsat.Within(file, root) || fsat.Within(root, file) })
}

func (g *Gate) current() *known {
	g.paths.mu.Lock()
	defer g.paths.mu.Unlock()
	if g.known == nil || g.known.added != g.paths.added {
		g.known = g.learn()
	}
	return g.known
}

func (g *Gate) learn() *known {
	k := &known{added: g.paths.added}
	for _, p := range g.paths.all {
		var earlier []string
		for _, entry := range filepath.SplitList(p.value) {
			if !path.IsAbs(entry) {
				entry = p.dir + "/" + entry
			}
			writable := false
			fsat.Follow(entry, func(file string) string {
				writable = writable || g.isInRoot(file)
				return hostLink(file)
			})
			isKnown := func(f folder) bool { return f.spelled == entry && slices.Equal(f.earlier, earlier) }
			if !writable {
				earlier = append(slices.Clip(earlier), entry)
			} else if !slices.ContainsFunc(k.folders, isKnown) {
				k.folders = append(k.folders, folder{entry, earlier})
			}
		}
	}
	if len(k.folders) > 0 {
		k.listPrograms()
		k.findLinked()
	}
	return k
}

func (k *known) listPrograms() {
	k.programs = map[string]bool{}
	for _, dir := range systemFolders {
		entries, _ := fsat.Host.ListPath(dir, fsat.NoLimit) // it may be a link to another of them
		for _, e := range entries {
			k.programs[strings.ToLower(e.Name)] = false
		}
	}
	for name := range strings.FieldsSeq(essentials) {
		k.programs[name] = true
	}
}

func (k *known) findLinked() {
	k.linked = map[string]string{}
	for _, f := range k.folders {
		at := fsat.Follow(f.spelled, hostLink)
		entries, _ := fsat.Host.ListPath(at, fsat.NoLimit) // it need not exist
		for _, e := range entries {
			if e.Type == unix.S_IFLNK && k.shadows(f, e.Name, isPackagers(at, at)) {
				link := path.Join(at, e.Name)
				k.linked[fsat.Follow(link, hostLink)] = link
			}
		}
	}
}

func (k *known) mayShadow(name string) bool {
	name = strings.ToLower(name)
	_, isProgram := k.programs[name]
	return isProgram || isCordon(name)
}

// shadows reports whether a program of this name in f would run in the place of one that matters.
// cordon, cordon-* and the essentials always matter; the system's other programs do unless the folder isPackagers.
// A name is harmless if an earlier folder on PATH, which the command cannot change, has it.
func (k *known) shadows(f folder, name string, isPackagers bool) bool {
	lower := strings.ToLower(name)
	isEssential, isProgram := k.programs[lower]
	if !isCordon(lower) && !isEssential && (!isProgram || isPackagers) {
		return false
	}
	return !slices.ContainsFunc(f.earlier, func(dir string) bool { return unix.Access(dir+"/"+name, unix.X_OK) == nil })
}

// isPackagers reports whether a folder, whose files lie at source for now, is one in which a package manager puts scripts.
func isPackagers(at, source string) bool {
	if strings.HasSuffix(at, "/node_modules/.bin") {
		return true
	}
	return slices.ContainsFunc([]string{"pyvenv.cfg", "conda-meta"}, func(marker string) bool {
		beside, _ := fsat.Host.Stat(path.Join(at, "..", marker))
		comes, _ := fsat.Host.Stat(path.Join(source, "..", marker))
		return beside.Exists() || comes.Exists()
	})
}

// Check implements writes.Gate.
func (g *Gate) Check(c *writes.Change) writes.Decision {
	if c.Op == writes.Unlink && !c.Info.IsLink() || c.Op == writes.Rmdir || c.Op == writes.Mkdir || c.Protected {
		return writes.Decision{}
	}
	k := g.current()
	if len(k.folders) == 0 {
		return writes.Decision{}
	}
	var programs []string
	if c.Op != writes.Unlink && !c.From.Info.IsDir() && (c.Op >= writes.Create || !c.Info.IsDir()) {
		programs = k.named(&c.Place)
	}
	// A link gives a way to write the file, and an exchange puts a new one at both names.
	if c.Op == writes.Link || c.Op == writes.Exchange && !c.Info.IsDir() {
		programs = append(programs, k.named(&c.From)...)
	}
	switch {
	case c.Op == writes.Symlink:
		programs = append(programs, g.brought(k, c.Path, "", c.Target)...)
	case c.From.Info.IsDir(), c.From.Info.IsLink():
		programs = append(programs, g.brought(k, c.Path, c.From.Path, "")...)
	case c.Info.IsLink() && (c.Op == writes.Unlink || c.Op == writes.Rename): // a ".." after it then leads elsewhere
		programs = append(programs, g.brought(k, c.Path, "", "")...)
	}
	if c.Op == writes.Exchange {
		programs = append(programs, g.brought(k, c.From.Path, c.Path, "")...)
	} else if c.Op == writes.Rename && c.From.Info.IsLink() {
		programs = append(programs, g.brought(k, c.From.Path, "", "")...)
	}
	for _, program := range programs {
		if !slices.Contains(g.granted(), program) && !g.beginsEnvironment(program) {
			return writes.Decision{Refusal: &writes.Refusal{
				Path: program, Rule: "it is on PATH, and would run on the host in the place of " + path.Base(program),
				Fix: profiles.Fix{{Name: string(profiles.Write), Value: program}},
			}}
		}
	}
	return writes.Decision{}
}

// beginsEnvironment reports whether a program is the interpreter of a virtual environment that has no pyvenv.cfg yet.
// uv writes that file last. The command could as well write it first.
func (g *Gate) beginsEnvironment(program string) bool {
	folder, name := path.Split(program)
	prefix, isBin := strings.CutSuffix(folder, "/bin/")
	return isBin && strings.TrimRight(name, "0123456789.") == "python" && g.isInRoot(prefix)
}

// named returns the shadowing program that a file at a place would be, if any. The folders are
// looked up each time, since the host or another sandbox may have changed a link on the way.
func (k *known) named(p *writes.Place) []string {
	if link, ok := k.linked[p.Path]; ok && fsat.Follow(link, hostLink) == p.Path {
		return []string{link}
	}
	if !k.mayShadow(p.Name) {
		return nil
	}
	dir := path.Dir(p.Path)
	here, _ := p.Dir.Stat("")
	for _, f := range k.folders {
		at := fsat.Follow(f.spelled, hostLink)
		// By inode too, for a file system that ignores case.
		there, _ := fsat.Host.Stat(at)
		if (at == dir || here.Exists() && here.Identity == there.Identity) && k.shadows(f, p.Name, isPackagers(dir, dir)) {
			return []string{p.Path}
		}
	}
	return nil
}

// brought returns the shadowing programs that would be on PATH if to held what is now at from, or a link to target,
// or with neither nothing.
func (g *Gate) brought(k *known, to, from, target string) (programs []string) {
	isEmptied := from == "" && target == ""
	for file, link := range k.linked {
		if !isEmptied && file != to && fsat.Within(file, to) && fsat.Follow(link, hostLink) == file {
			programs = append(programs, link)
		}
	}
	source := func(file string) string {
		if from != "" && fsat.Within(file, to) {
			return from + file[len(to):]
		}
		return file
	}
	for _, f := range k.folders {
		isOnTheWay, leavesGuard := false, false
		at := fsat.Follow(f.spelled, func(file string) string {
			isOnTheWay = isOnTheWay || file == to
			leavesGuard = leavesGuard || isOnTheWay && g.isUnguarded(file)
			if file == to && from == "" || isEmptied && fsat.Within(file, to) {
				return target
			}
			return hostLink(source(file))
		})
		if leavesGuard { // the command could fill it afterwards
			return []string{path.Join(f.spelled, "cordon")}
		}
		if !isOnTheWay || slices.Contains(systemFolders, at) || isEmptied && fsat.Within(at, to) {
			continue
		}
		entries, err := fsat.Host.ListPath(source(at), fsat.NoLimit)
		if err != nil && !fsat.Absent(err) && at != "" {
			// The command could open the folder again afterwards.
			return []string{path.Join(at, "cordon")}
		}
		packagers := isPackagers(at, source(at))
		for _, e := range entries {
			if e.Type != unix.S_IFDIR && k.shadows(f, e.Name, packagers) {
				programs = append(programs, path.Join(at, e.Name))
			}
		}
	}
	return programs
}
