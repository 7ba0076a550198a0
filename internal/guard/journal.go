package guard

import (
	"os"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/fsat"
	"github.com/cordon/cordon/internal/git"
	"github.com/cordon/cordon/internal/store/state"
	"github.com/cordon/cordon/internal/wire"
)

const (
	// journalVersion is the first field of a journal. Version 1 ends after the WatchList.
	// Before version 3 the WatchList's Git had stand-ins in the scratch folder, and there were no gitDirs.
	journalVersion = 3
	// witnessed is the first byte of a journal's witnessRecord, once the witness has written it.
	witnessed = 1
	// syncAfter spares a short run the wait for the disk.
	syncAfter = time.Second
)

// journal is a WatchList as stored, for the next launch if this run is killed.
type journal struct {
	version int
	WatchList
	gitDirs []git.Snapshot
	// boot is the kernel's boot_id.
	boot string
	// witnessRecord ends the file. It is all zeros until the witness writes witnessed,
	// and then for each entry in turn the errno of opening it.
	witnessRecord []byte
}

func (j *journal) Fields(c *wire.Codec) {
	wire.Number(c, &j.version)
	wire.List(c, &j.Roots, func(c *wire.Codec, r *Root) {
		wire.String(c, &r.Path)
		wire.Number(c, &r.Inode)
		wire.List(c, &r.Entries, func(c *wire.Codec, e *Entry) {
			wire.String(c, &e.Path)
			wire.Number(c, &e.Action)
		})
	})
	wire.List(c, &j.Git, gitDirFields)
	wire.List(c, (*[]string)(&j.Untracked), wire.String)
	if j.version > 2 {
		wire.List(c, &j.gitDirs, func(c *wire.Codec, s *git.Snapshot) {
			gitDirFields(c, &s.Directory)
			wire.String(c, &s.Head)
			wire.List(c, &s.Links, wire.String)
			wire.Number(c, &s.Taken)
		})
	}
	if j.version > 1 {
		wire.String(c, &j.boot)
		wire.Bytes(c, &j.witnessRecord)
	}
}

func gitDirFields(c *wire.Codec, p *git.Directory) {
	wire.String(c, &p.Dir)
	wire.String(c, &p.Worktree)
	wire.String(c, &p.Common)
}

// decodeJournal reports false for one that another version of cordon may know. An empty one holds nothing.
func decodeJournal(data []byte) (j journal, known bool) {
	known = len(data) == 0 || wire.Decode(data, &j) == nil && j.version <= journalVersion
	return j, known
}

// journaled is true of the names that were absent. After a kill the host is free to change what existed.
func (e Entry) journaled() bool { return e.Action >= Protected }

func (r Root) isJournaled() bool { return slices.ContainsFunc(r.Entries, Entry.journaled) }

func bootID() string {
	id, _ := os.ReadFile("/proc/sys/kernel/random/boot_id") // without it, no reboot is assumed
	return string(id)
}

func (g *Guard) writeJournal(list WatchList) (err error) {
	g.snapshotGit(list.Git)
	stored := journal{
		version: journalVersion, WatchList: WatchList{Untracked: list.Untracked}, gitDirs: g.gitDirs, boot: bootID(),
	}
	g.witnessSize = 1
	for _, r := range list.Roots {
		r.Entries = slices.DeleteFunc(slices.Clone(r.Entries), func(e Entry) bool { return !e.journaled() })
		if len(r.Entries) > 0 {
			stored.Roots = append(stored.Roots, r)
			g.witnessSize += len(r.Entries)
		}
	}
	stored.witnessRecord = make([]byte, g.witnessSize)
	data, err := wire.Encode(&stored)
	if err != nil {
		return err
	}
	g.witnessOffset = len(data) - g.witnessSize
	if g.journal, err = g.runs.Create(g.id, 0o600); err != nil {
		return err
	}
	// Locked first: Recover passes over a journal that is still empty.
	if err := state.Lock(fsat.Dir(g.journal.Fd()), unix.LOCK_EX); err != nil {
		return err
	}
	_, err = g.journal.Write(data)
	// What the command plants may reach the disk, so the journal must outlast a power failure too.
	g.syncing = time.AfterFunc(syncAfter, func() { _ = g.journal.Sync() })
	return err
}
