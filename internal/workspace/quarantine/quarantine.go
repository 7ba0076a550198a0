// Package quarantine stores the files that were taken out of a workspace, and gives them back. It runs on the host.
// A sandboxed command chose their names and contents, and may be changing the folders that they come from.
package quarantine

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"strconv"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/internal/fsat"
	"github.com/cordon/cordon/internal/store/state"
)

const (
	// maxNotes is how many files are named one by one at a time.
	maxNotes = 20
	// inPlacePrefix starts the name of a file that was renamed where it lay.
	inPlacePrefix = ".cordon-quarantine-"
)

// Batch moves one run's files to a folder of the state directory. That folder is
// its direct child: a process that still stands in a quarantined directory
// then meets the state directory's mask on its way up.
type Batch struct {
	store state.Dir
	id    string
	// reasonSuffix follows each reason, in the clean-up of a killed run.
	reasonSuffix string

	name  string
	dir   fsat.Dir
	count int
	// unnamed counts the files that got no note.
	unnamed int
	notes   []error
	// paths are where the files were.
	paths []string
	// deferred files were renamed in place, as the quarantine is on another file
	// system and a copy must wait until the sandbox has ended.
	deferred []deferredMove
}

type deferredMove struct {
	dir fsat.Dir
	record
}

// NewBatch touches nothing until the first file is moved. Close must follow.
func NewBatch(store state.Dir, runID, reasonSuffix string) *Batch {
	return &Batch{store: store, id: runID, reasonSuffix: reasonSuffix}
}

// Count returns how many files have been moved.
func (q *Batch) Count() int { return q.count }

// TakeNotes returns what the user must be told of the files that were moved since it was last called.
func (q *Batch) TakeNotes() (notes []error) {
	if q.unnamed > 0 {
		q.notes = append(q.notes,
			fault.New(fmt.Sprintf("moved %d more to quarantine", q.unnamed), "see cordon quarantine list"))
	}
	notes, q.notes, q.unnamed = q.notes, nil, 0
	return notes
}

// TakePaths returns where the files were that were moved since it was last called.
func (q *Batch) TakePaths() (paths []string) {
	paths, q.paths = q.paths, nil
	return paths
}

// reserve returns the record of a file that is about to be moved, with a free slot in the quarantine folder.
func (q *Batch) reserve(path, why string) (record, error) {
	now := time.Now()
	r := record{
		version: recordVersion, folder: cmp.Or(q.name, folderPrefix+now.Format(folderTime)+"-"+q.id),
		slot: filepath.Base(path),
		path: path, reason: why + q.reasonSuffix, moved: now.UnixNano(),
	}
	base := r.slot[:min(len(r.slot), 200)]
	for n := q.count + 1; q.isTaken(r); n++ {
		r.slot = strconv.Itoa(n) + "-" + base
	}
	if q.name == "" {
		dir, err := q.store.Make(r.folder)
		if err != nil {
			return r, err
		}
		_ = state.Lock(dir, unix.LOCK_SH) // or else Restore may remove the folder, and files are renamed in place
		q.name, q.dir = r.folder, dir
	}
	r.save(q.store)
	return r, nil
}

func (q *Batch) isTaken(r record) bool {
	file, _ := q.store.Stat(r.folder + "/" + r.slot)
	recorded, _ := q.store.Stat(recordsDir + "/" + r.id())
	return file.Exists() || recorded.Exists()
}

// MoveLive is Move while a sandbox can still write the file, which then cannot be copied to another file system.
// If mayStay is set it is renamed in place until Close. Otherwise the error is EXDEV.
func (q *Batch) MoveLive(dir fsat.Dir, name, path, why, flag string, mayStay bool) error {
	r, err := q.reserve(path, why)
	if err != nil {
		return err
	}
	err = dir.Rename(name, q.dir, r.slot)
	if errors.Is(err, unix.EXDEV) && mayStay {
		err = q.deferMove(dir, name, r)
	}
	if err != nil {
		r.remove(q.store)
		return err
	}
	q.note(r, flag)
	return nil
}

func (q *Batch) deferMove(dir fsat.Dir, name string, r record) error {
	if err := q.renameInPlace(dir, name, &r); err != nil {
		return err
	}
	// The command may have closed the folder. The file then keeps its temporary name, which its record has.
	if fd, err := dir.Open(".", unix.O_PATH|unix.O_DIRECTORY, 0); err == nil {
		q.deferred = append(q.deferred, deferredMove{fsat.Dir(fd), r})
	}
	return nil
}

// renameInPlace renames a file where it lies. No tool looks for it under that name.
func (q *Batch) renameInPlace(dir fsat.Dir, name string, r *record) error {
	r.tempName = fsat.TempName(inPlacePrefix)
	r.save(q.store)
	return dir.Rename(name, dir, r.tempName)
}

// Move takes name out of dir, where its full path is path. flag, if set, would let a run create it.
func (q *Batch) Move(dir fsat.Dir, name, path, why, flag string) error {
	r, err := q.reserve(path, why)
	if err == nil {
		err = dir.Move(name, q.dir, r.slot)
	}
	if err != nil { // it is too large to copy, or there is no space
		if asideErr := q.renameInPlace(dir, name, &r); asideErr != nil {
			r.remove(q.store)
			if fsat.Absent(asideErr) {
				return nil // another run's guard was quicker
			}
			return fmt.Errorf("quarantine %s: %w", path, errors.Join(err, asideErr))
		}
	}
	q.note(r, flag)
	return nil
}

func (q *Batch) note(r record, flag string) {
	q.paths = append(q.paths, r.path)
	q.count++
	if len(q.notes) >= maxNotes {
		q.unnamed++
		return
	}
	cause := "moved " + r.path + " to quarantine: " + r.reason
	if r.tempName != "" {
		cause += "; it could not be copied, and lies at " + r.tempPath()
	}
	fix := "if you want it, review it and run: cordon quarantine restore " + r.id()
	if flag != "" {
		fix += "; a run may create it with " + flag
	}
	q.notes = append(q.notes, fault.New(cause, fix))
}

// finishMove moves a deferred file, unless the command or the user has taken it meanwhile.
func (q *Batch) finishMove(p deferredMove) error {
	defer p.dir.Close()
	dir, release, err := p.dir.ReopenForce()
	if err != nil {
		return err
	}
	defer release()
	if _, err := dir.Stat(p.tempName); fsat.Absent(err) {
		p.remove(q.store)
		return nil
	}
	if err := dir.Move(p.tempName, q.dir, p.slot); err != nil {
		return err
	}
	p.tempName = ""
	p.save(q.store)
	return nil
}

// Close moves the deferred files, and returns the notes.
func (q *Batch) Close() []error {
	for _, p := range q.deferred {
		if err := q.finishMove(p); err != nil {
			q.notes = append(q.notes, fault.WithFix(
				fmt.Errorf("the quarantined %s could not be copied, and lies at %s: %w", p.path, p.tempPath(), err),
				"remove it; or if you want it, review it and run: cordon quarantine restore "+p.id()))
		}
	}
	if q.name != "" {
		q.dir.Close()
		_ = unix.Unlinkat(int(q.store.Dir), q.name, unix.AT_REMOVEDIR) // succeeds only if it stayed empty
	}
	return q.TakeNotes()
}
