package caches

import (
	"fmt"
	"path"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/fsat"
	"github.com/cordon/cordon/internal/store/state"
)

// With no mounts, a private folder has a link wherever it would have a mount. Unlike a mount, a link takes the place
// of what is there, and every run sees it.

const (
	// coveredPrefix starts the name under which the ledger keeps what a link has taken the place of.
	coveredPrefix = "covered-"
	// A socket's path may have 108 bytes, so the link to a store and the home in it have short names.
	aliasLength, homeIDLength = 10, 6
)

// UseLinks gives the run the private folders of a slot, which no run with mounts uses. It comes before Enable.
func (l *Layout) UseLinks(slot int) {
	l.owner, l.usesLinks = l.owner+"\x00links "+strconv.Itoa(slot)+"\x00", true
}

// Linked is Private for a run with no mounts. The link in its Alias is not the last name: find ~ would stop at that.
func (l *Layout) Linked(name string) *Private {
	private := l.Private(name)
	private.Linked, private.Alias = true, path.Join(path.Dir(l.store), aliasOf(path.Base(l.store)), name)
	return private
}

// placeAlias needs the lock on the store, which keeps removeAlias out.
func (p *Private) placeAlias(stateDir state.Dir) error {
	stores, err := stateDir.Sub(storesDir)
	if err != nil {
		return err
	}
	defer stores.Close()
	return place(stores, aliasEntry(path.Base(path.Dir(p.Source))))
}

func aliasOf(store string) string { return store[:min(len(store), aliasLength)] }

func aliasEntry(store string) Entry {
	return Entry{Path: aliasOf(store), Type: unix.S_IFLNK, Target: store}
}

// removeAlias is for a store that is about to go.
func removeAlias(stores fsat.Dir, store string) {
	_ = removeUnused(stores, aliasEntry(store)) // most have none
}

// isInTheWay reports whether dir has something else of an entry's name.
func isInTheWay(dir fsat.Dir, e Entry) bool {
	found, _ := dir.Stat(e.Path)
	return found.Exists() && (found.Type() != e.Type || !holdsTarget(dir, e))
}

// checkFree fails with ErrTaken if making the entries would take something from a run that shares the folder.
func checkFree(top fsat.Dir, wanted []Entry) error {
	for _, e := range wanted {
		// Each folder on the way has been looked at before, as an entry of its own.
		if isInTheWay(top, e) {
			return fmt.Errorf("%s: %w", e.Path, ErrTaken)
		}
	}
	return nil
}

// cover keeps what sandboxes have left where a link must be, until uncover.
func (l ledger) cover(top fsat.Dir, link Entry) {
	if link.Type != unix.S_IFLNK || !isInTheWay(top, link) {
		return
	}
	// If this fails, place sets it aside for good.
	_ = inParent(top, link, func(dir fsat.Dir, e Entry) error {
		return dir.Rename(e.Path, l.dir, coveredPrefix+state.Key(link.Path))
	})
}

func (l ledger) uncover(top fsat.Dir, link Entry) {
	if link.Type != unix.S_IFLNK {
		return
	}
	// Most links have covered nothing.
	_ = inParent(top, link, func(dir fsat.Dir, e Entry) error {
		return l.dir.Rename(coveredPrefix+state.Key(link.Path), dir, e.Path)
	})
}
