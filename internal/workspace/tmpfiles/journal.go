package tmpfiles

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/fsat"
	"github.com/cordon/cordon/internal/wire"
)

// JournalDir is the name of the run's scratch folder that holds the journal.
const JournalDir = "tmpfiles"

// The journal has a header, and then a slot for each file. Slots are used again, so it stays small.
const (
	journalName    = "journal"
	journalVersion = 1
	// headerSize has room for the folders and for one path.
	headerSize = 4 * unix.PathMax
	// The header begins with its length, and a time that is zero unless a file is being made.
	timeAt, fieldsAt = 8, 16
	// A slot holds the folder's index, the inode and the birth time. A free one is all zeros.
	slotSize = 24
)

// header says where the files are, and which was the last to be made.
type header struct {
	version int
	folders []string
	making  string
}

func (h *header) Fields(c *wire.Codec) {
	wire.Number(c, &h.version)
	wire.List(c, &h.folders, wire.String)
	wire.String(c, &h.making)
}

// journal is a Set as stored, for the next launch if this run is killed.
type journal struct {
	dir  string
	file *os.File
	// used counts the slots, of which some are free again.
	used int
	free []int
}

func appendNumbers(data []byte, numbers ...uint64) []byte {
	for _, n := range numbers {
		data = binary.LittleEndian.AppendUint64(data, n)
	}
	return data
}

// announce notes a file that is about to be made, in case the run is killed before it knows the inode.
func (j *journal) announce(folders []string, path string) (err error) {
	if j.file == nil {
		if j.file, err = fsat.Host.Create(j.dir+"/"+journalName, 0o600); err != nil {
			return err
		}
	}
	fields, err := wire.Encode(&header{journalVersion, folders, path[:min(len(path), unix.PathMax)]})
	if err != nil {
		return err
	}
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_REALTIME_COARSE, &now) // every kernel has this clock, which dates files
	_, err = j.file.WriteAt(append(appendNumbers(nil, uint64(len(fields)), uint64(now.Nano())), fields...), 0)
	return err
}

// withdraw ends an announcement.
func (j *journal) withdraw() { j.erase(timeAt, fieldsAt-timeAt) }

func (j *journal) erase(at, size int) {
	_, _ = j.file.WriteAt(make([]byte, size), int64(at)) // what stays names a file that has gone
}

func (j *journal) add(k key) (slot int, err error) {
	if last := len(j.free) - 1; last >= 0 {
		slot, j.free = j.free[last], j.free[:last]
	} else {
		slot, j.used = j.used, j.used+1
	}
	_, err = j.file.WriteAt(appendNumbers(nil, uint64(k.folder), k.Inode, uint64(k.Born)), int64(headerSize+slot*slotSize))
	return slot, err
}

func (j *journal) clear(slot int) {
	j.erase(headerSize+slot*slotSize, slotSize)
	j.free = append(j.free, slot)
}

func (j *journal) close() {
	if j.file != nil {
		_ = j.file.Close() // nobody reads it after End
	}
}

// Recover removes the files of a run that was killed. journalDir is a path below dir.
func Recover(dir fsat.Dir, journalDir string) error {
	data, err := dir.ReadFile(journalDir+"/"+journalName, headerSize+maxFiles*slotSize)
	if fsat.Absent(err) || err == nil && len(data) < fieldsAt {
		return nil
	} else if err != nil {
		return err
	}
	number := func(at int) uint64 { return binary.LittleEndian.Uint64(data[at:]) }
	if number(0) == 0 { // the power failed before it reached the disk
		return nil
	}
	var h header
	fields := data[fieldsAt:]
	if err := wire.Decode(fields[:min(number(0), uint64(len(fields)))], &h); err != nil || h.version > journalVersion {
		return fmt.Errorf("read the list of its temporary files: %w", cmp.Or(err, error(unix.ENOTSUP)))
	}
	s := New(h.folders, "")
	for at := headerSize; at+slotSize <= len(data); at += slotSize {
		if k := (key{int(number(at)), fsat.Identity{Inode: number(at + 8), Born: int64(number(at + 16))}}); k.Born != 0 {
			s.slots[k] = 0
		}
	}
	// The name was free at that time, and the command never got to write the file.
	if began := int64(number(timeAt)); began != 0 {
		info, _ := fsat.Host.Stat(h.making)
		if info.Born >= began && info.Born < began+int64(time.Second) && (!info.IsRegular() || info.Size == 0) {
			s.slots[s.keyOf(h.making, info)] = 0
		}
	}
	return s.End()
}
