package plan

import (
	"math/rand/v2"
	"path"
	"slices"

	"github.com/cordon/cordon/internal/fsat"
	"github.com/cordon/cordon/internal/store/state"
)

// writableDir, in the state folder, has a file for each folder that a sandbox has been allowed to write.
// The file's name is the state.Key of the path that it holds.
const writableDir = "writable-v1"

// prunedAtOnce is how many records are checked when one is added.
const prunedAtOnce = 8

func (p *planner) isRecordedWritable(dir string) bool { return p.writableRecord(dir).Exists() }

// writableRecord describes the record of a folder, which dates from the first run that could write it.
func (p *planner) writableRecord(dir string) *file {
	return p.resolve(p.StatePath + "/" + writableDir + "/" + state.Key(dir)).file
}

// recordWritableRoots lets later runs, in any project, know where this one could have made links. A sandbox that
// may write all of the home has nothing to gain from one, so that is not held against the home.
func (p *planner) recordWritableRoots() {
	for _, root := range p.roots {
		if p.State != nil && p.files.at(root).IsDir() && !fsat.Within(p.home, root) && !p.isRecordedWritable(root) {
			pruneWritable(p.State)
			p.State.WriteCache(writableDir, state.Key(root), []byte(root))
		}
	}
}

// pruneWritable removes some of the records of folders that have gone.
func pruneWritable(store *state.Dir) {
	entries, _ := store.ListPath(writableDir, fsat.NoLimit) // the first record makes the folder
	rand.Shuffle(len(entries), func(i, j int) { entries[i], entries[j] = entries[j], entries[i] })
	for _, e := range entries[:min(len(entries), prunedAtOnce)] {
		record := writableDir + "/" + e.Name
		dir, err := store.ReadFile(record, 1<<16)
		if err != nil || state.Key(string(dir)) != e.Name {
			continue // another run is writing it
		}
		if _, err := local.Stat(string(dir)); fsat.Absent(err) {
			_ = store.RemoveAll(record) // the next one tries again
		}
	}
}

// inHostileRoot reports whether a path lies in what this run's own rules decide on: its project, a writable root,
// or cordon's state.
func (f *finder) inHostileRoot(hostPath string) bool {
	return f.writable(hostPath) || fsat.Within(hostPath, f.project) || fsat.Within(hostPath, f.StatePath)
}

// writableArea returns the outermost folder, at or above dir, in which a sandbox may have written, or "".
// Any repository counts, since it may have been moved, or have come with links in it.
func (f *finder) writableArea(dir string) string {
	area, ok := f.areas[dir]
	if ok {
		return area
	}
	if dir != "/" {
		area = f.writableArea(path.Dir(dir))
	}
	switch {
	case area != "":
	case slices.Contains(f.roots, dir) || dir == f.project || dir == f.StatePath:
		area = dir
	case fsat.Within(f.home, dir):
	case f.isRecordedWritable(dir), !f.isBroad(dir) && (f.holds(dir, ".git") || f.holds(dir, ".cordon.json")):
		area = dir
	}
	f.areas[dir] = area
	return area
}

// plantableLink returns the first link on the way that a sandbox could have made, and the area that it lies in.
func (f *finder) plantableLink(found resolved) (link, area string) {
	for _, link := range found.links {
		if area := f.writableArea(path.Dir(link)); area != "" {
			return link, area
		}
	}
	return "", ""
}

// wasPlanted reports whether a sandbox could have chosen where a path leads, and notes that for doctor.
func (f *finder) wasPlanted(found resolved) bool {
	link, _ := f.plantableLink(found)
	if link != "" {
		f.leaveOut(found.path, "a sandbox could have made the link "+f.abbreviate(link))
	}
	return link != ""
}
