package planted

import (
	"encoding/binary"
	"errors"
	"os"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/fsat"
	"github.com/cordon/cordon/internal/store/state"
	"github.com/cordon/cordon/internal/wire"
)

// A sandbox that has records keeps planted/ID, locked for as long as it lives. That is a header and then lines,
// each after its length. A line is written before the change that it announces.
const (
	journalsDir    = "planted"
	journalVersion = 1
	// draftSuffix marks a journal that is being written whole.
	draftSuffix = ".new"
	maxJournal  = 2 << 30
	// syncAfter spares a short run the wait for the disk.
	syncAfter = time.Second
	// slack is how much a journal may grow beyond twice its last whole size.
	slack = 4 << 20
)

type header struct {
	version int
	Scope
}

func (h *header) Fields(c *wire.Codec) {
	wire.Number(c, &h.version)
	for _, list := range []*[]string{&h.Roots, &h.Granted, &h.Closed, &h.GitDirs, &h.Settings} {
		wire.List(c, list, wire.String)
	}
	wire.String(c, &h.Home)
	wire.Bool(c, &h.AnyGit)
}

const (
	putLine = iota
	dropLine
	originalLine
)

type line struct {
	op       int
	entry    entry
	number   int
	original version
}

func identityFields(c *wire.Codec, id *fsat.Identity) {
	wire.Number(c, &id.Inode)
	wire.Signed(c, &id.Born)
}

func (l *line) Fields(c *wire.Codec) {
	wire.Number(c, &l.op)
	e, v := &l.entry, &l.original
	if l.op == originalLine {
		wire.Number(c, &l.number)
		wire.Number(c, &v.mode)
		wire.Number(c, &v.uid)
		wire.Number(c, &v.gid)
		wire.Signed(c, &v.modified)
		wire.Bytes(c, &v.data)
		return
	}
	identityFields(c, &e.Identity)
	wire.String(c, &e.name)
	if l.op == putLine {
		wire.Number(c, &e.kind)
		wire.String(c, &e.path)
		wire.Signed(c, &e.since)
		wire.String(c, &e.target)
		wire.Number(c, &e.original)
		identityFields(c, &e.file)
		wire.Bool(c, &e.settled)
		wire.Bytes(c, &e.written)
		wire.Bool(c, &e.committed)
	}
}

func appendFrame(data []byte, m wire.Message) []byte {
	frame, _ := wire.Encode(m) // no path holds a NUL
	return append(binary.AppendUvarint(data, uint64(len(frame))), frame...)
}

func cutFrame(data []byte, m wire.Message) (rest []byte, ok bool) {
	size, n := binary.Uvarint(data)
	if n <= 0 || size > uint64(len(data)-n) {
		return nil, false
	}
	return data[n+int(size):], wire.Decode(data[n:n+int(size)], m) == nil
}

// decodeJournal reports false for one that another version of cordon may know. It stops at a line that was cut short.
func decodeJournal(data []byte) (Scope, records, bool) {
	var h header
	all := newRecords()
	data, ok := cutFrame(data, &h)
	if !ok || h.version != journalVersion {
		return Scope{}, all, false
	}
	for {
		var l line
		if data, ok = cutFrame(data, &l); !ok {
			return h.Scope, all, true
		}
		switch l.op {
		case putLine:
			all.entries[l.entry.key] = &l.entry
		case dropLine:
			delete(all.entries, l.entry.key)
		case originalLine:
			all.originals[l.number] = &l.original
		}
	}
}

type journal struct {
	file *os.File
	// room is how many more bytes may be added before it is written whole again.
	room    int
	syncing *time.Timer
}

func (j *journal) close() {
	if j.file != nil {
		if j.syncing != nil {
			j.syncing.Stop()
		}
		_ = j.file.Close() // its writes have been checked
	}
	*j = journal{}
}

// append stores a change that the records have already.
func (l *Ledger) append(change *line) error {
	frame := appendFrame(nil, change)
	l.journal.room -= len(frame)
	if l.journal.room < 0 {
		return l.writeWhole()
	}
	if _, err := l.journal.file.Write(frame); err != nil {
		l.journal.room = 0 // half a line would hide all that follow
		return err
	}
	l.syncSoon()
	return nil
}

// syncSoon lets the journal outlast a power failure, as what the command plants may.
func (l *Ledger) syncSoon() {
	if l.journal.syncing != nil {
		return
	}
	file := l.journal.file
	l.journal.syncing = time.AfterFunc(syncAfter, func() {
		l.mu.Lock()
		l.journal.syncing = nil
		l.mu.Unlock()
		_ = file.Sync() // it may have been closed
	})
}

func (l *Ledger) writeWhole() error {
	data := appendFrame(nil, &header{journalVersion, l.names().Scope})
	for number, v := range l.originals {
		data = appendFrame(data, &line{op: originalLine, number: number, original: *v})
	}
	for _, e := range l.entries {
		data = appendFrame(data, &line{op: putLine, entry: *e})
	}
	dir, err := l.store.Make(journalsDir)
	if err != nil {
		return err
	}
	defer dir.Close()
	file, err := dir.Create(l.id+draftSuffix, 0o600)
	if err != nil {
		return err
	}
	_, err = file.Write(data)
	err = errors.Join(err, state.Lock(fsat.Dir(file.Fd()), unix.LOCK_EX))
	if err == nil {
		err = unix.Renameat(int(dir), l.id+draftSuffix, int(dir), l.id)
	}
	if err != nil {
		return errors.Join(err, file.Close(), dir.RemoveAll(l.id+draftSuffix))
	}
	l.journal.close()
	l.journal = journal{file: file, room: len(data) + slack}
	l.syncSoon()
	return nil
}

// otherJournal is another sandbox's, as it was last read.
type otherJournal struct {
	records
	read fsat.Info
}

// adopt returns this sandbox's entry for a key, or else takes over another's. Without that, what one
// sandbox has planted would be saved by the next as the user's version, and put back.
func (l *Ledger) adopt(k key, owner *Recorder) (*entry, error) {
	if e := l.entries[k]; e != nil {
		return e, nil
	}
	list, _ := l.store.ListPath(journalsDir, fsat.NoLimit) // absent before the first journal
	others := l.others
	l.others = map[string]*otherJournal{}
	for _, file := range list {
		name := journalsDir + "/" + file.Name
		if file.Name == l.id || strings.HasSuffix(name, draftSuffix) {
			continue
		}
		info, _ := l.store.Stat(name)
		other := others[name]
		if other == nil || other.read != info {
			data, _ := l.store.ReadFile(name, maxJournal) // its run may just have ended
			other = &otherJournal{read: info}
			_, other.records, _ = decodeJournal(data)
		}
		l.others[name] = other
	}
	for _, other := range l.others {
		found := other.entries[k]
		if found == nil {
			continue
		}
		e, err := *found, error(nil)
		e.owner, e.original = owner, 0
		if v := other.originals[found.original]; v != nil {
			e.original, err = l.save(v)
		}
		if err == nil {
			err = l.put(e)
		}
		return &e, err
	}
	return nil, nil
}

// lockTimeout bounds the wait for another cordon, which may have been stopped.
const lockTimeout = 10 * time.Second

// lock is shared among the changes that could hide something from a clean-up, in any sandbox, and exclusive to a
// clean-up. The caller closes the result, which is -1 if the state folder cannot be used.
func lock(store state.Dir, how int) fsat.Dir {
	dir, err := store.Make(journalsDir)
	if err != nil {
		return -1
	}
	for deadline := time.Now().Add(lockTimeout); time.Now().Before(deadline); time.Sleep(200 * time.Microsecond) {
		if state.Lock(dir, how|unix.LOCK_NB) != unix.EWOULDBLOCK {
			break
		}
	}
	return dir
}
