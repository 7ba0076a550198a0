package guard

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
	// maxLive is how many files may be quarantined before the run is ended.
	maxLive = 100
	// maxNotes is how many the last clean-up names one by one.
	maxNotes = 20
	// inPlacePrefix starts the name of a file that was renamed where it lay.
	inPlacePrefix = ".cordon-quarantine-"
)

// quarantine moves files to a folder of the state directory. That folder is
// its direct child: a process that still stands in a quarantined directory
// then meets the state directory's mask on its way up.
type quarantine struct {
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

// reserve returns the record of a file that is about to be moved, with a free slot in the quarantine folder.
func (q *quarantine) reserve(path, why string) (record, error) {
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
		q.name, q.dir = r.folder, dir
	}
	r.save(q.store)
	return r, nil
}

func (q *quarantine) isTaken(r record) bool {
	file, _ := q.store.Stat(r.folder + "/" + r.slot)
	recorded, _ := q.store.Stat(recordsDir + "/" + r.id())
	return file.Exists() || recorded.Exists()
}

// takeLive is take while the command still runs.
func (q *quarantine) takeLive(s foundFile, action Action) error {
	if q.count >= maxLive {
		return fault.New(fmt.Sprintf("ended the run: protected files were created more than %d times, last %s",
			maxLive, s.path),
			cmp.Or(allowFlag(s.path, action), "use a workspace that does not hold that path"))
	}
	r, err := q.reserve(s.path, reason(action))
	if err != nil {
		return err
	}
	err = s.dir.Rename(s.name, q.dir, r.slot)
	if errors.Is(err, unix.EXDEV) && action == Hidden {
		// Under another name it would still be readable.
		err = fault.New("ended the run: the hidden path "+s.path+" appeared",
			"use a workspace that does not hold that path")
	} else if errors.Is(err, unix.EXDEV) {
		err = q.deferMove(s, r)
	}
	if err != nil {
		r.remove(q.store)
		return err
	}
	q.note(r, allowFlag(s.path, action), true)
	return nil
}

func (q *quarantine) deferMove(s foundFile, r record) error {
	if err := q.renameInPlace(s.dir, s.name, &r); err != nil {
		return err
	}
	// The command may have closed the folder. The file then keeps its temporary name, which its record has.
	if fd, err := s.dir.Open(".", unix.O_PATH|unix.O_DIRECTORY, 0); err == nil {
		q.deferred = append(q.deferred, deferredMove{fsat.Dir(fd), r})
	}
	return nil
}

// renameInPlace renames a file where it lies. No tool looks for it under that name.
func (q *quarantine) renameInPlace(dir fsat.Dir, name string, r *record) error {
	r.tempName = fsat.TempName(inPlacePrefix)
	r.save(q.store)
	return dir.Rename(name, dir, r.tempName)
}

func (q *quarantine) take(s foundFile, action Action) error {
	return q.move(s.dir, s.name, s.path, reason(action), allowFlag(s.path, action))
}

func (q *quarantine) takeFromGit(dir fsat.Dir, name, path, why string) error {
	return q.move(dir, name, path, why, "--git write")
}

func (q *quarantine) move(dir fsat.Dir, name, path, why, flag string) error {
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
	q.note(r, flag, q.count < maxNotes)
	return nil
}

func (q *quarantine) note(r record, flag string, named bool) {
	q.paths = append(q.paths, r.path)
	q.count++
	if !named {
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
func (q *quarantine) finishMove(p deferredMove) error {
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

// close moves the deferred files, and returns the notes.
func (q *quarantine) close() []error {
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
	if q.unnamed > 0 {
		q.notes = append(q.notes,
			fault.New(fmt.Sprintf("moved %d more to quarantine", q.unnamed), "see cordon quarantine list"))
	}
	return q.notes
}

func reason(action Action) string {
	if action == Hidden {
		return "it is a hidden path and appeared during the run"
	}
	return "it is a protected path and appeared during the run"
}

func allowFlag(path string, action Action) string {
	switch action {
	case Repository:
		return "--git write"
	case Hidden:
		// An agent reads this too, and must not be told how to uncover a credential.
		return ""
	}
	return "--write " + fault.ShellWord(path)
}
