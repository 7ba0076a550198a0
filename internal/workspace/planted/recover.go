package planted

import (
	"fmt"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/internal/fsat"
	"github.com/cordon/cordon/internal/store/state"
)

// Recover does the clean-up of the runs that were killed before they could.
func Recover(store state.Dir) (notes []error) {
	journals, _ := store.ListPath(journalsDir, fsat.NoLimit) // absent before the first journal
	for _, journal := range journals {
		name := journalsDir + "/" + journal.Name
		switch _, abandoned := state.Abandoned(store.Dir, name); {
		case !abandoned:
		case !strings.HasSuffix(name, draftSuffix):
			notes = append(notes, recoverRun(store, journal.Name)...)
		default:
			// A draft is locked only once it has been written.
			if info, _ := store.Stat(name); time.Since(time.Unix(0, info.Modified)) > time.Hour {
				_ = store.RemoveAll(name) // another launch may be removing it too
			}
		}
	}
	return notes
}

func recoverRun(store state.Dir, id string) []error {
	// Other launches wait here, and then find the journal gone.
	defer lock(store, unix.LOCK_EX).Close()
	name := journalsDir + "/" + id
	data, err := store.ReadFile(name, maxJournal)
	if err != nil {
		return nil
	}
	scope, all, known := decodeJournal(data)
	if !known && len(data) > 0 { // a power failure can leave it empty
		return nil
	}
	c := newCleanUp(store, id, " (found after a run was killed)", newNames(scope), all)
	outcome := c.run(all.list(func(*entry) bool { return true }))
	if outcome.Err == nil {
		outcome.Err = store.RemoveAll(name)
	}
	if outcome.Err == nil {
		return outcome.Notes
	}
	return append(outcome.Notes, fault.WithFix(fmt.Errorf("cannot clean up after a killed run: %w", outcome.Err),
		"mend that path, and the next run tries again; or give up with rm "+fault.ShellWord(store.Path+"/"+name)))
}
