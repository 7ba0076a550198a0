package changes

import (
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/fsat"
	"github.com/cordon/cordon/internal/store/state"
	"github.com/cordon/cordon/internal/wire"
)

// A journal's log is a series of messages, each after its length in four bytes. The first is a manifest with no steps,
// so it starts with the format's version. The others are entries. An entry is written before its change is made,
// and cut off again if that fails. So after a kill only the last one is in doubt.
const (
	logFile  = "log"
	blobsDir = "old"
)

type entryKind uint8

// The kinds of entry. Their numbers are stored.
const (
	// entryFound says what a path held. from is another name of the same file, if any.
	entryFound entryKind = iota + 1
	// entryCopied says that the file's old version has a blob, with this size and digest.
	entryCopied
	entryRetouched
	entryMade
	entryLinked
	entryRemoved
	// entryReplaced is a file with hard links that gets a copy of its own.
	entryReplaced
	entryRenamed
	entryExchanged
	// entryIdle says that the command has closed every file that it wrote, and entryBusy that it is at work again.
	entryIdle
	entryBusy
)

type entry struct {
	kind             entryKind
	root, path, from string
	// file is what was found or copied. For a name that goes, only its id is set.
	file file
	// keeps says that the file which loses the name has been linked into the journal.
	keeps bool
	// time is when it was made, for the kinds that concern a path.
	time int64
}

func (e *entry) Fields(c *wire.Codec) {
	wire.Number(c, &e.kind)
	wire.String(c, &e.root)
	wire.String(c, &e.path)
	wire.String(c, &e.from)
	e.file.fields(c, formatVersion)
	wire.Number(c, &e.file.id.Inode)
	wire.Signed(c, &e.file.id.Born)
	wire.Number(c, &e.file.links)
	wire.Bool(c, &e.keeps)
	if e.kind < entryIdle {
		wire.Signed(c, &e.time)
	}
}

// journalFolder is a journal's folder in the state folder. It is locked for as long as its run lives.
type journalFolder struct {
	name string
	dir  fsat.Dir
	log  *os.File
	// size is the log's, and unwritten is what is yet to be added.
	size      int64
	unwritten []byte
	// unsynced are the paths in dir that may not be on disk. syncedOnce says that its own name is.
	unsynced   []string
	syncedOnce bool
}

// createJournalFolder makes and locks one, for the store with a key.
func createJournalFolder(stateDir state.Dir, key string, header *transaction) (*journalFolder, error) {
	for attempt := 1; ; attempt++ {
		name := fmt.Sprintf("%s/%s.%016x-%d", journalsDir, key, time.Now().UnixNano(), os.Getpid())
		f := &journalFolder{name: name, dir: -1}
		err := f.create(stateDir)
		if err == nil {
			f.add(&versioned{formatVersion, header})
			return f, nil
		}
		f.close()
		// Until it is locked, another command takes it for the empty folder of a killed run, and removes it.
		if err = errors.Join(err, stateDir.RemoveAll(name)); !fsat.Absent(err) || attempt == 10 {
			return nil, err
		}
	}
}

func (f *journalFolder) create(stateDir state.Dir) (err error) {
	if err := stateDir.Mkdir(journalsDir); err != nil {
		return err
	}
	if f.dir, err = stateDir.Make(f.name); err != nil {
		return err
	}
	if err := errors.Join(state.Lock(f.dir, unix.LOCK_EX), f.dir.Mkdir(blobsDir)); err != nil {
		return err
	}
	f.log, err = f.dir.Create(logFile, 0o600)
	return err
}

func (f *journalFolder) close() {
	_ = f.log.Close()                   // it may be nil, and is only read after a kill
	_ = state.Lock(f.dir, unix.LOCK_UN) // a child that has yet to execute shares it
	f.dir.Close()
}

func (f *journalFolder) add(m wire.Message) {
	data, _ := wire.Encode(m) // no path holds a NUL
	f.unwritten = append(binary.BigEndian.AppendUint32(f.unwritten, uint32(len(data))), data...)
}

// end returns where the next message will start.
func (f *journalFolder) end() int64 { return f.size + int64(len(f.unwritten)) }

// flush writes what has been added. If that fails, the next flush tries again.
func (f *journalFolder) flush() error {
	if len(f.unwritten) == 0 {
		return nil
	}
	if _, err := f.log.WriteAt(f.unwritten, f.size); err != nil {
		return errors.Join(err, f.log.Truncate(f.size))
	}
	f.size, f.unwritten = f.end(), f.unwritten[:0]
	return nil
}

// cut drops the messages from an earlier end on.
func (f *journalFolder) cut(end int64) {
	f.unwritten = f.unwritten[:max(end-f.size, 0)]
	if end < f.size {
		f.size = end
		_ = f.log.Truncate(end) // the next entry overwrites it
	}
}

// takeUnsynced returns what is to be synced, as paths in the state folder.
func (f *journalFolder) takeUnsynced() []string {
	paths := []string{f.name + "/" + blobsDir}
	for _, name := range f.unsynced {
		paths = append(paths, f.name+"/"+name)
	}
	if !f.syncedOnce {
		paths = append(paths, f.name, journalsDir, ".")
	}
	f.unsynced, f.syncedOnce = nil, true
	return append(paths, f.name+"/"+logFile)
}

// readLog returns a log's header and entries, as far as they are whole. The header's version is zero if there is none.
func readLog(data []byte) (header versioned, entries []entry) {
	header.body = &transaction{}
	for first := true; len(data) >= 4; first = false {
		size := int64(binary.BigEndian.Uint32(data))
		if size > int64(len(data)-4) {
			break
		}
		message := data[4 : 4+size]
		data = data[4+size:]
		if first {
			if wire.Decode(message, &header) != nil {
				break
			}
			continue
		}
		var e entry
		if wire.Decode(message, &e) != nil || e.kind < entryFound || e.kind > entryBusy {
			break
		}
		entries = append(entries, e)
	}
	return header, entries
}
