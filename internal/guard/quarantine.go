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
	"github.com/cordon/cordon/internal/state"
)

const (
	// maxLive is how many files may be quarantined before the run is ended.
	maxLive = 100
	// maxNotes is how many are named one by one.
	maxNotes = 20
	// asidePrefix starts the name of a file that was renamed where it lay.
	asidePrefix = ".cordon-quarantine-"
)

// quarantine moves files to a folder of the state directory. That folder is
// its direct child: a process that still stands in a quarantined directory
// then meets the state directory's mask on its way up.
type quarantine struct {
	store state.Dir
	id    string
	// remark follows each reason, in the clean-up of a killed run.
	remark string

	name  string
	dir   fsat.Dir
	count int
	notes []error
	// paths are where the files were.
	paths []string
	// parked were renamed in place, as the quarantine is on another file
	// system and a copy must wait until the sandbox has ended.
	parked []parked
}

type parked struct {
	sighting
	duty Duty
}

// slot returns a free name in the quarantine folder.
func (q *quarantine) slot(path string) (string, error) {
	if q.name == "" {
		name := "quarantine-" + time.Now().Format("20060102-150405") + "-" + q.id
		dir, err := q.store.Make(name)
		if err != nil {
			return "", err
		}
		q.name, q.dir = name, dir
	}
	base := filepath.Base(path)
	for name, n := base, q.count+1; ; name, n = strconv.Itoa(n)+"-"+base[:min(len(base), 200)], n+1 {
		if _, err := q.dir.Stat(name); err != nil {
			return name, nil
		}
	}
}

// takeLive is take while the command still runs.
func (q *quarantine) takeLive(s sighting, duty Duty) error {
	if q.count+len(q.parked) >= maxLive {
		return fault.New(fmt.Sprintf("ended the run: protected files were created more than %d times, last %s", maxLive, s.path),
			cmp.Or(allow(s.path, duty), "use a workspace that does not hold that path"))
	}
	slot, err := q.slot(s.path)
	if err != nil {
		return err
	}
	if err = s.dir.Rename(s.name, q.dir, slot); err == nil {
		q.note(s.path, q.store.Path+"/"+q.name+"/"+slot, reason(duty), allow(s.path, duty))
	}
	if !errors.Is(err, unix.EXDEV) {
		return err
	}
	if duty == Hidden {
		// Under another name it would still be readable.
		return fault.New("ended the run: the hidden path "+s.path+" appeared", "use a workspace that does not hold that path")
	}
	aside := fsat.SpareName(asidePrefix)
	if err := s.dir.Rename(s.name, s.dir, aside); err != nil {
		return err
	}
	if s.dir, err = s.dir.Sub("."); err == nil {
		s.name = aside
		q.parked = append(q.parked, parked{s, duty})
	}
	return err
}

func (q *quarantine) take(s sighting, duty Duty) error {
	return q.move(s.dir, s.name, s.path, reason(duty), allow(s.path, duty))
}

func (q *quarantine) confiscateFromGit(dir fsat.Dir, name, path, why string) error {
	return q.move(dir, name, path, why, "--git write")
}

func (q *quarantine) move(dir fsat.Dir, name, path, why, flag string) error {
	slot, err := q.slot(path)
	if err == nil {
		err = dir.Move(name, q.dir, slot)
	}
	now := q.store.Path + "/" + q.name + "/" + slot
	if err != nil {
		// It cannot be copied (too large, no space), but no tool looks for it under this name.
		aside := fsat.SpareName(asidePrefix)
		if renameErr := dir.Rename(name, dir, aside); fsat.Absent(renameErr) {
			return nil // another run's guard was quicker
		} else if renameErr != nil {
			return fmt.Errorf("quarantine %s: %w", path, errors.Join(err, renameErr))
		}
		now = filepath.Join(filepath.Dir(path), aside)
	}
	q.note(path, now, why, flag)
	return nil
}

func (q *quarantine) note(path, now, why, flag string) {
	q.paths = append(q.paths, path)
	if q.count++; q.count > maxNotes {
		return
	}
	why += q.remark
	fix := "if you want it, review it and run: mv -T " + fault.ShellWord(now) + " " + fault.ShellWord(path)
	if flag != "" {
		fix += "; a run may create it with " + flag
	}
	q.notes = append(q.notes, fault.New("moved "+path+" to quarantine: "+why, fix))
}

// close moves what was parked, and returns the notes.
func (q *quarantine) close() []error {
	for _, p := range q.parked {
		dir, release, err := p.dir.SeizeSelf()
		if err == nil {
			err = q.take(sighting{dir: dir, name: p.name, path: p.path}, p.duty)
			release()
		}
		p.dir.Close()
		if err != nil {
			q.notes = append(q.notes, err)
		}
	}
	if q.name != "" {
		q.dir.Close()
		_ = unix.Unlinkat(int(q.store.Dir), q.name, unix.AT_REMOVEDIR) // succeeds only if it stayed empty
	}
	if q.count > maxNotes {
		q.notes = append(q.notes, fmt.Errorf("moved %d more to %s/%s", q.count-maxNotes, q.store.Path, q.name))
	}
	return q.notes
}

func reason(duty Duty) string {
	if duty == Hidden {
		return "it is a hidden path and appeared during the run"
	}
	return "it is a protected path and appeared during the run"
}

func allow(path string, duty Duty) string {
	switch duty {
	case Repository:
		return "--git write"
	case Hidden:
		// An agent reads this too, and must not be told how to uncover a credential.
		return ""
	}
	return "--write " + fault.ShellWord(path)
}
