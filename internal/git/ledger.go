package git

import (
	"encoding/binary"
	"errors"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/fsat"
	"github.com/cordon/cordon/internal/wire"
)

// version identifies a file's contents. The empty version is no file.
type version string

// versionHead is how much of the file itself a version holds: HEAD can change twice within one clock tick.
const versionHead = 128

func newVersion(info fsat.Info, data []byte) version {
	v := make([]byte, 0, 32+versionHead)
	for _, n := range [...]uint64{uint64(info.Modified), info.Inode, uint64(info.Born), uint64(info.Size)} {
		v = binary.BigEndian.AppendUint64(v, n)
	}
	return version(append(v, data[:min(len(data), versionHead)]...))
}

func versionOf(dir fsat.Dir, name string) (version, error) {
	head, info, err := dir.Peek(name, versionHead)
	if errors.Is(err, unix.ENOENT) {
		return "", nil
	} else if err != nil {
		return "", err
	}
	return newVersion(info, head), nil
}

func (v version) modified() int64 {
	if len(v) < 8 {
		return 0
	}
	return int64(binary.BigEndian.Uint64([]byte(v[:8])))
}

type pair struct{ real, standIn version }

// ledger holds, for each file, both sides as they were when last equal. It is
// stored beside the stand-in, out of the sandbox's sight, so that the launch
// after a kill can tell which side changed.
type ledger map[string]pair

const ledgerSuffix = ".ledger"

func (l ledger) Fields(c *wire.Codec) {
	var names []string
	for name := range l {
		names = append(names, name)
	}
	wire.List(c, &names, func(c *wire.Codec, name *string) {
		wire.String(c, name)
		p := l[*name]
		wire.Bytes(c, &p.real)
		wire.Bytes(c, &p.standIn)
		l[*name] = p
	})
}

func (m *Mirror) saveLedger() error {
	data, err := wire.Encode(m.agreed)
	if err != nil {
		return err
	}
	return m.keep(ledgerSuffix, data)
}

// keep replaces one of the files beside the stand-in.
func (m *Mirror) keep(suffix string, data []byte) error {
	// Renaming over a file makes ext4 write the new one out first; exchanging does not.
	name, draft := m.name+suffix, m.name+".draft"
	err := errors.Join(m.scratch.RemoveAll(draft), m.scratch.WriteFile(draft, data, 0o600))
	if err == nil && unix.Renameat2(int(m.scratch), draft, int(m.scratch), name, unix.RENAME_EXCHANGE) != nil {
		err = unix.Renameat(int(m.scratch), draft, int(m.scratch), name)
	}
	return err
}

// Resume prepares a Mirror whose run was killed. It returns false if that was
// before the command started, and there is nothing to carry.
func (m *Mirror) Resume() bool {
	data, err := m.scratch.ReadFile(m.name+ledgerSuffix, maxIndex)
	if err == nil && wire.Decode(data, m.agreed) != nil {
		clear(m.agreed) // cut short by a power failure; the newer side wins, and nothing is deleted
	}
	return err == nil
}
