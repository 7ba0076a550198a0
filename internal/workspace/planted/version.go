package planted

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"io"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/fsat"
)

// version is a file as it once was. data is a link's target, and empty for a special file.
type version struct {
	mode     uint32
	uid, gid int
	modified int64
	data     []byte
}

func readVersion(dir fsat.Dir, name string) (*version, error) {
	info, err := dir.Stat(name)
	v := &version{mode: info.Mode, uid: info.UID, gid: info.GID, modified: info.Modified}
	switch {
	case info.IsLink():
		var target string
		target, err = dir.Readlink(name)
		v.data = []byte(target)
	case info.Size > maxFile:
		err = errTooLarge
	case info.IsRegular():
		v.data, err = dir.ReadFile(name, maxFile)
	}
	return v, err
}

// cost is what a saved version counts towards maxSaved.
func (v *version) cost() int {
	const overhead = 256
	return len(v.data) + overhead
}

// contents is empty for no version.
func (v *version) contents() []byte {
	if v == nil {
		return nil
	}
	return v.data
}

// actsLike reports whether a program would do the same with both.
func (v *version) actsLike(other *version) bool {
	const matters = unix.S_IFMT | 0o100
	return other != nil && v.mode&matters == other.mode&matters && bytes.Equal(v.data, other.data)
}

// summary is what an entry keeps of the command's version.
func (v *version) summary(k kind) []byte {
	if k == gitFileEntry {
		return v.data
	}
	digest := sha256.Sum256(v.data)
	return digest[:]
}

// sparePrefix starts the name of a file that is about to take another's place.
const sparePrefix = ".cordon-spare-"

// writeSpare makes the version in dir, under a name that it returns.
func (v *version) writeSpare(dir fsat.Dir) (string, error) {
	if v.mode&unix.S_IFMT != unix.S_IFLNK {
		return v.copyToSpare(dir, bytes.NewReader(v.data))
	}
	spare := fsat.TempName(sparePrefix)
	err := unix.Symlinkat(string(v.data), int(dir), spare)
	_ = unix.Fchownat(int(dir), spare, v.uid, v.gid, unix.AT_SYMLINK_NOFOLLOW) // only root has another's to give
	return spare, err
}

func (v *version) copyToSpare(dir fsat.Dir, source io.Reader) (string, error) {
	spare := fsat.TempName(sparePrefix)
	file, err := dir.Create(spare, 0o600)
	if err != nil {
		return "", err
	}
	_, err = io.Copy(file, source)
	// Not every file system has owners, modes and times to set.
	_ = file.Chown(v.uid, v.gid)
	_ = unix.Fchmod(int(file.Fd()), v.mode&0o777)
	_ = unix.UtimesNanoAt(int(file.Fd()), "", []unix.Timespec{{Nsec: unix.UTIME_OMIT}, unix.NsecToTimespec(v.modified)},
		unix.AT_EMPTY_PATH)
	if err = errors.Join(err, file.Sync(), file.Close()); err != nil {
		return "", errors.Join(err, dir.RemoveAll(spare))
	}
	return spare, nil
}

// replace puts the version in the place of name.
func (v *version) replace(dir fsat.Dir, name string) error {
	spare, err := v.writeSpare(dir)
	if err != nil {
		return err
	}
	return unix.Renameat(int(dir), spare, int(dir), name)
}

// maxDetached bounds the copy of a file that somebody can still write. It suits a large index.
const maxDetached = 256 << 20

// detach gives a name an inode that nothing else can write: no other hard link, and no descriptor in another sandbox.
// It comes before the file is judged.
func detach(dir fsat.Dir, name string) error {
	file, info, err := dir.OpenRegular(name)
	if err != nil {
		return nil // whoever judges it cannot read it either
	}
	defer func() { _ = file.Close() }() // it was only read
	if info.Links == 1 && !mayHaveWriter(fsat.Dir(file.Fd())) {
		return nil
	}
	if info.Size > maxDetached {
		return errTooLarge
	}
	v := version{mode: info.Mode, uid: info.UID, gid: info.GID, modified: info.Modified}
	spare, err := v.copyToSpare(dir, io.LimitReader(file, info.Size))
	if err != nil {
		return err
	}
	return unix.Renameat(int(dir), spare, int(dir), name)
}
