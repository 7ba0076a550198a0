package quarantine

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/fsat"
	"github.com/cordon/cordon/internal/store/state"
	"github.com/cordon/cordon/internal/wire"
)

// The state folder holds the files as quarantine-DATE-TIME-RUN/SLOT, and a record of each as
// quarantined/ID. A file may lack its record: the disk was full, or an earlier version moved it.
const (
	folderPrefix  = "quarantine-"
	folderTime    = "20060102-150405"
	recordsDir    = "quarantined"
	recordVersion = 1
	maxRecord     = 1 << 20
)

// record says where a quarantined file came from. It is written before the file is moved.
type record struct {
	version      int
	folder, slot string
	path, reason string
	moved        int64
	// tempName, if set, is the name that the file was given in the folder of path.
	tempName string
}

func (r *record) Fields(c *wire.Codec) {
	wire.Number(c, &r.version)
	wire.String(c, &r.folder)
	wire.String(c, &r.slot)
	wire.String(c, &r.path)
	wire.Bytes(c, &r.reason)
	wire.Signed(c, &r.moved)
	wire.String(c, &r.tempName)
}

// id comes from the file's place in the quarantine, so one with no record has it too.
func (r *record) id() string { return state.Key(r.folder + "/" + r.slot)[:12] }

func (r *record) tempPath() string { return filepath.Join(filepath.Dir(r.path), r.tempName) }

// save may fail unseen: the file must be moved all the same.
func (r *record) save(store state.Dir) {
	if data, err := wire.Encode(r); err == nil {
		store.WriteCache(recordsDir, r.id(), data)
	}
}

// remove may fail unseen: a record with no file is not listed.
func (r *record) remove(store state.Dir) { _ = store.RemoveAll(recordsDir + "/" + r.id()) }

// Item is a file or folder in quarantine. The command chose its names and its contents.
type Item struct {
	ID string `json:"id"`
	// Type is "file", "folder", "link" or "special".
	Type string `json:"type"`
	// Path is where it was, and Reason why it was moved. Both are empty if no record was kept.
	Path   string    `json:"path"`
	Reason string    `json:"reason"`
	Time   time.Time `json:"time"`
	// Stored is where it is now.
	Stored string `json:"stored"`

	record record
}

func (r *record) item(stored string, info fsat.Info) Item {
	kind := "special"
	switch info.Type() {
	case unix.S_IFREG:
		kind = "file"
	case unix.S_IFDIR:
		kind = "folder"
	case unix.S_IFLNK:
		kind = "link"
	}
	return Item{
		ID: r.id(), Type: kind, Path: r.path, Reason: r.reason, Time: time.Unix(0, r.moved), Stored: stored, record: *r,
	}
}

// List returns what is in quarantine, newest first. After an error it returns what it could read.
func List(store state.Dir) (items []Item, err error) {
	records := readRecords(store)
	listed := map[string]bool{}
	for id, r := range records {
		if r.tempName == "" {
			continue
		}
		// A copy of it that is in the quarantine too was cut short.
		if info := statNoFollow(r.tempPath()); info.Exists() {
			items, listed[id] = append(items, r.item(r.tempPath(), info)), true
		}
	}
	folders, err := store.ListPath(".", fsat.NoLimit)
	for _, folder := range folders {
		rest, isQuarantine := strings.CutPrefix(folder.Name, folderPrefix)
		if !isQuarantine || folder.Type != unix.S_IFDIR {
			continue
		}
		slots, listErr := store.ListPath(folder.Name, fsat.NoLimit)
		if listErr != nil && !fsat.Absent(listErr) {
			err = errors.Join(err, fmt.Errorf("read the quarantine: %w", listErr))
		}
		began, _ := time.ParseInLocation(folderTime, rest[:min(len(rest), len(folderTime))], time.Local) // zero if renamed
		for _, slot := range slots {
			r := record{folder: folder.Name, slot: slot.Name, moved: max(began.Unix(), 0) * 1e9}
			if known, ok := records[r.id()]; ok {
				r = known
			}
			if !listed[r.id()] {
				items = append(items, r.item(filepath.Join(store.Path, folder.Name, slot.Name), fsat.Info{Mode: slot.Type}))
			}
		}
	}
	slices.SortFunc(items, func(a, b Item) int {
		return cmp.Or(b.Time.Compare(a.Time), strings.Compare(a.Stored, b.Stored))
	})
	return items, err
}

// readRecords leaves out those that it cannot read. Their files are listed without them.
func readRecords(store state.Dir) map[string]record {
	records := map[string]record{}
	entries, _ := store.ListPath(recordsDir, fsat.NoLimit)
	for _, e := range entries {
		var r record
		data, err := store.ReadFile(recordsDir+"/"+e.Name, maxRecord)
		if err == nil && wire.Decode(data, &r) == nil && r.version == recordVersion && r.id() == e.Name {
			records[e.Name] = r
		}
	}
	return records
}

// statNoFollow describes a path that no link leads to.
func statNoFollow(path string) fsat.Info {
	fd, err := fsat.Host.Open(path, unix.O_PATH|unix.O_NOFOLLOW, 0)
	if err != nil {
		return fsat.Info{}
	}
	defer fsat.Dir(fd).Close()
	info, _ := fsat.Dir(fd).Stat("")
	return info
}
