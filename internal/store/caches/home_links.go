package caches

import (
	"errors"
	"fmt"
	"path"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/fsat"
	"github.com/cordon/cordon/internal/store/state"
)

// With no mounts, a private folder has a link wherever it would have a mount. Unlike a mount, a link takes the place
// of what is there, and every run sees it.

// ErrTaken says that a run which is still going has something else where an entry must be.
var ErrTaken = errors.New("another run has something else at one of its paths")

const (
	// coveredPrefix starts the name under which the ledger keeps what a link has taken the place of.
	coveredPrefix = "covered-"
	// aliasLength is that of the names in caches-v1 that lead to private folders.
	aliasLength = 12
)

// UseLinks gives the run the private folders of a slot, which no run with mounts uses. It comes before Enable.
func (l *Layout) UseLinks(slot int) { l.owner += linksOwner(slot) }

func linksOwner(slot int) string { return "\x00links " + strconv.Itoa(slot) + "\x00" }

// Linked is Private for a run with no mounts. The folder gets a short name, since a socket's path may have 108 bytes.
func (l *Layout) Linked(name string) *Private {
	private := l.Private(name)
	l.hasLinkedHome = l.hasLinkedHome || name == l.HomeName()
	private.Linked, private.Alias = true, path.Dir(l.store)+"/"+state.Key(private.Source)[:aliasLength]
	return private
}

// placeAlias needs the lock on the store, which keeps removeAliases out.
func (p *Private) placeAlias(stateDir state.Dir) error {
	stores, err := stateDir.Sub(storesDir)
	if err != nil {
		return err
	}
	defer stores.Close()
	alias := Entry{Path: path.Base(p.Alias), Type: unix.S_IFLNK, Target: p.Source[len(path.Dir(p.Alias))+1:]}
	return place(stores, alias)
}

// removeAliases is for a store that is about to go.
func removeAliases(stores fsat.Dir, name string) {
	entries, _ := stores.List(fsat.NoLimit) // one that stays leads nowhere
	for _, e := range entries {
		if e.Type != unix.S_IFLNK {
			continue
		}
		if target, _ := stores.Readlink(e.Name); strings.HasPrefix(target, name+"/") {
			_ = unix.Unlinkat(int(stores), e.Name, 0) // likewise
		}
	}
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
