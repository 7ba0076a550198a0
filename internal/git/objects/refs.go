package objects

import (
	"maps"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/fsat"
)

const (
	// maxRefs bounds the names that are read, maxRefName each one, and maxRefFile a file that lists many.
	maxRefs    = 100_000
	maxRefName = 1024
	maxRefFile = 64 << 20
	// maxWorktrees bounds the linked working trees whose HEAD is read.
	maxWorktrees = 1024
)

// ref holds an object's name, or another ref's.
type ref struct {
	id     ID
	target string
}

// refs are a repository's, by name.
type refs struct {
	byName   map[string]ref
	hashSize int
	// visited counts the entries of the folders of loose refs.
	visited int
}

// readTips returns what HEAD names, which may be nothing, and what all refs and stashes do, the likeliest first.
func readTips(repo Repository) (head ID, tips []ID) {
	r := &refs{byName: map[string]ref{}, hashSize: repo.NewHash().Size()}
	// Loose refs come first, since git packs a ref before it removes its file.
	r.readLoose(repo.Common, "refs/heads")
	r.readLoose(repo.Common, "refs")
	packed, _ := fsat.Host.ReadFile(repo.Common+"/packed-refs", maxRefFile)
	r.parsePacked(string(packed))
	r.readTables(repo.Common + "/reftable")
	if repo.Dir != repo.Common {
		r.readTables(repo.Dir + "/reftable")
	}
	// Beside tables, the file HEAD names a branch that cannot exist.
	if own := r.readFile(repo.Dir + "/HEAD"); own.target != "refs/heads/.invalid" {
		r.byName["HEAD"] = own
	}
	head = r.resolve("HEAD")
	tips = append(tips, head)
	for _, name := range []string{"ORIG_HEAD", "MERGE_HEAD", "FETCH_HEAD"} {
		tips = append(tips, r.column(repo.Dir+"/"+name, 0)...)
	}
	tips = append(tips, r.column(repo.Common+"/logs/refs/stash", 1)...)
	tips = append(tips, r.readFile(repo.Common+"/HEAD").id)
	worktrees, _ := fsat.Host.ListPath(repo.Common+"/worktrees", maxWorktrees)
	for _, e := range worktrees {
		tips = append(tips, r.readFile(repo.Common+"/worktrees/"+e.Name+"/HEAD").id)
	}
	// In this order branches come before remotes, and those before tags.
	for _, name := range slices.Sorted(maps.Keys(r.byName)) {
		if !strings.HasPrefix(name, "refs/replace/") {
			tips = append(tips, r.byName[name].id)
		}
	}
	return head, slices.DeleteFunc(tips, func(id ID) bool { return id == "" })
}

func (r *refs) set(name string, value ref) {
	_, isKnown := r.byName[name]
	if (isKnown || len(r.byName) < maxRefs) && len(name) <= maxRefName && len(value.target) <= maxRefName {
		r.byName[name] = value
	}
}

func (r *refs) resolve(name string) ID {
	const maxDepth = 5 // as in git
	value := r.byName[name]
	for range maxDepth {
		if value.target != "" {
			value = r.byName[value.target]
		}
	}
	return value.id
}

func (r *refs) readFile(path string) ref {
	data, _ := fsat.Host.ReadFile(path, maxRefName)
	text := strings.TrimSpace(string(data))
	if target, isSymbolic := strings.CutPrefix(text, "ref:"); isSymbolic {
		return ref{target: strings.TrimSpace(target)}
	}
	return ref{id: parseID(text, r.hashSize)}
}

func (r *refs) readLoose(common, folder string) {
	entries, _ := fsat.Host.ListPath(common+"/"+folder, maxRefs)
	for _, e := range entries {
		r.visited++
		switch name := folder + "/" + e.Name; {
		case r.visited > maxRefs:
			return
		case name == "refs/heads", len(name) > maxRefName, strings.HasSuffix(name, ".lock"):
		case e.Type == unix.S_IFDIR:
			r.readLoose(common, name)
		default:
			if value := r.readFile(common + "/" + name); value != (ref{}) {
				r.set(name, value)
			}
		}
	}
}

// parsePacked adds the refs that have no file of their own.
func (r *refs) parsePacked(text string) {
	for line := range strings.SplitSeq(text, "\n") {
		value, name, _ := strings.Cut(line, " ")
		_, isLoose := r.byName[name]
		if id := parseID(value, r.hashSize); id != "" && !isLoose {
			r.set(name, ref{id: id})
		}
	}
}

// column returns the object names that are the nth word of a file's lines.
func (r *refs) column(path string, n int) (ids []ID) {
	data, _ := fsat.Host.ReadFile(path, 1<<20)
	for line := range strings.Lines(string(data)) {
		if words := strings.Fields(line); len(words) > n {
			ids = append(ids, parseID(words[n], r.hashSize))
		}
	}
	return ids
}
