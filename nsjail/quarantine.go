package nsjail

import (
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/internal/guard"
	"github.com/cordon/cordon/internal/options"
	"github.com/cordon/cordon/internal/store/state"
	"github.com/cordon/cordon/internal/supervisor"
	"github.com/cordon/cordon/internal/workspace/quarantine"
)

// Quarantine is the user's store of files that appeared under protected names, in any workspace.
type Quarantine struct {
	// Warn, if set, hears of the clean-up after killed runs, which comes first.
	Warn func(error)
}

// Quarantined is a file or folder in the Quarantine.
type Quarantined struct {
	ID string `json:"id"`
	// Type is "file", "folder", "link" or "special".
	Type string `json:"type"`
	// Path is where it was, and Reason why it was moved. Both are empty if no record was kept.
	Path   string    `json:"path"`
	Reason string    `json:"reason"`
	Time   time.Time `json:"time"`
	// Stored is where it is now.
	Stored string `json:"stored"`
}

// Restored says where one has gone.
type Restored struct {
	Path string
	// Merged is set if Path is a git config that has been edited since. It
	// got its settings back, and the item stays in quarantine.
	Merged bool
}

func (q Quarantine) open() (state.Dir, error) {
	store, err := options.OpenState()
	if err == nil {
		fault.Tell(q.Warn, supervisor.RecoverKilled(store)...)
	}
	return store, err
}

// List returns what the quarantine holds, newest first. After an error it returns what it could read.
func (q Quarantine) List() ([]Quarantined, error) {
	store, err := q.open()
	if err != nil {
		return nil, err
	}
	defer store.Close()
	items, err := quarantine.List(store)
	return convertAll(items, func(i quarantine.Item) Quarantined {
		return Quarantined{ID: i.ID, Type: i.Type, Path: i.Path, Reason: i.Reason, Time: i.Time, Stored: i.Stored}
	}), err
}

// Restore moves a file back, or to the path to if that is set. name is the file's ID, or the
// path that it had. It replaces no file, but gives a git config the settings back that were stripped.
func (q Quarantine) Restore(name, to string) (Restored, error) {
	store, err := q.open()
	if err != nil {
		return Restored{}, err
	}
	defer store.Close()
	items, listErr := quarantine.List(store)
	item, err := findQuarantined(items, name)
	if err != nil {
		return Restored{}, errors.Join(listErr, err)
	}
	if to != "" {
		if to, err = fromRealDir(to); err != nil {
			return Restored{}, err
		}
	}
	restored, err := quarantine.Restore(store, item, to, func(path string) bool { return guard.IsWatched(store, path) })
	return Restored(restored), err
}

func findQuarantined(items []quarantine.Item, name string) (quarantine.Item, error) {
	path, _ := fromRealDir(name) // an ID needs no current folder
	var found quarantine.Item
	var ids []string
	for _, item := range items {
		if item.ID == name {
			return item, nil
		}
		if path != "" && item.Path == path {
			found, ids = item, append(ids, item.ID)
		}
	}
	switch len(ids) {
	case 0:
		return found, fault.New(fmt.Sprintf("nothing in quarantine has the ID or the path %.200q", name), "see cordon quarantine list")
	case 1:
		return found, nil
	}
	return quarantine.Item{}, fault.New(fmt.Sprintf("%d files in quarantine came from %s", len(ids), path),
		"name one by its ID; the newest are "+strings.Join(ids[:min(len(ids), 5)], ", "))
}

// fromRealDir makes a path absolute. It resolves the links in the current folder's path, and none of the path's own.
func fromRealDir(path string) (string, error) {
	if filepath.IsAbs(path) {
		return filepath.Clean(path), nil
	}
	dir, err := syscall.Getwd()
	if err != nil {
		return "", fault.WithFix(fmt.Errorf("cannot find the current folder: %w", err), "give an absolute path")
	}
	return filepath.Join(dir, path), nil
}
