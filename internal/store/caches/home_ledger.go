package caches

import (
	"errors"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/fsat"
	"github.com/cordon/cordon/internal/store/state"
)

// ledger lists the entries that cordon has made in a private folder. It lies beside that folder:
//
//	NAME.entries/         each run holds a shared lock on it
//	NAME.entries/list     the type, path and target of each entry, each followed by a NUL
//	NAME.entries/turn/    a launch holds the lock on it while it reads and changes the entries
//	NAME.entries/covered-KEY   what was at the path of a link
type ledger struct{ dir fsat.Dir }

const (
	ledgerSuffix = ".entries"
	ledgerList   = "list"
	ledgerTurn   = "turn"
	maxLedger    = 64 << 20
)

func openLedger(store fsat.Dir, name string) (ledger, error) {
	dir, err := store.Make(name + ledgerSuffix)
	return ledger{dir}, err
}

// others are the entries in which a launch differs from the earlier ones.
type others struct {
	// stale are those that no run needs any more, and unshared those that only some of the overlapping runs do.
	stale, unshared []Entry
	// running says that one of them is still going.
	running bool
}

// update notes the entries that a run wants, and calls arrange. It leaves the shared lock on the ledger.
func (l ledger) update(wanted []Entry, arrange func(others) error) error {
	turn, err := l.dir.Make(ledgerTurn)
	if err != nil {
		return err
	}
	defer turn.Close()
	if err := state.Lock(turn, unix.LOCK_EX); err != nil {
		return err
	}
	// Closing would not unlock it while a child that has yet to execute shares the descriptor.
	defer func() { _ = state.Lock(turn, unix.LOCK_UN) }()
	data, err := l.dir.ReadFile(ledgerList, maxLedger)
	if err != nil && !fsat.Absent(err) {
		return err
	}
	running := state.Lock(l.dir, unix.LOCK_EX|unix.LOCK_NB) != nil
	if string(data) == encodeEntries(wanted) {
		return errors.Join(state.Lock(l.dir, unix.LOCK_SH), arrange(others{running: running}))
	}
	earlier := decodeEntries(string(data))
	listed, o := wanted, others{stale: without(earlier, wanted)}
	if running {
		listed = sortedByPath(slices.Concat(wanted, o.stale))
		o = others{unshared: slices.Concat(o.stale, without(wanted, earlier)), running: true}
	}
	if err := errors.Join(state.Lock(l.dir, unix.LOCK_SH), arrange(o)); err != nil {
		return err
	}
	if encodeEntries(listed) == string(data) {
		return nil
	}
	return l.write(listed)
}

func (l ledger) write(entries []Entry) error {
	const draft = ledgerList + ".new"
	if err := errors.Join(l.dir.RemoveAll(draft), l.dir.WriteFile(draft, []byte(encodeEntries(entries)), 0o600)); err != nil {
		return err
	}
	return unix.Renameat(int(l.dir), draft, int(l.dir), ledgerList)
}

func without(entries, unwanted []Entry) []Entry {
	set := make(map[Entry]bool, len(unwanted))
	for _, e := range unwanted {
		set[e] = true
	}
	return slices.DeleteFunc(slices.Clone(entries), func(e Entry) bool { return set[e] })
}

func sortedByPath(entries []Entry) []Entry {
	slices.SortStableFunc(entries, func(a, b Entry) int { return strings.Compare(a.Path, b.Path) })
	return entries
}

func encodeEntries(entries []Entry) string {
	var text strings.Builder
	for _, e := range entries {
		text.WriteString(strconv.Itoa(int(e.Type)) + "\x00" + e.Path + "\x00" + e.Target + "\x00")
	}
	return text.String()
}

func decodeEntries(text string) (entries []Entry) {
	for fields := range slices.Chunk(strings.Split(text, "\x00"), 3) {
		if kind, err := strconv.Atoi(fields[0]); err == nil && len(fields) == 3 {
			entries = append(entries, Entry{Type: uint32(kind), Path: fields[1], Target: fields[2]})
		}
	}
	return entries
}
