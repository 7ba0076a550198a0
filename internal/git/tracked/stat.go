package tracked

import (
	"bytes"
	"encoding/binary"
	"io"
	"os"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/fsat"
)

// statData is how an index entry begins: the times of the last change and modification, the device and the inode.
type statData [24]byte

func statDataOf(file *os.File) (data statData) {
	var st unix.Stat_t
	_ = unix.Fstat(int(file.Fd()), &st) // it is open
	for i, field := range []int64{st.Ctim.Sec, st.Ctim.Nsec, st.Mtim.Sec, st.Mtim.Nsec, int64(st.Dev), int64(st.Ino)} {
		binary.BigEndian.PutUint32(data[4*i:], uint32(field))
	}
	return data
}

// deviceAt is where the device is in statData.
const deviceAt = 16

// statPair is the stat data that git took from a file in memory, and that of the copy which was installed.
type statPair struct{ written, installed statData }

// patchIndex puts the installed files' stat data in index.lock. Rebase and merge --abort take a file whose stat data
// differs for modified, and do not read it. A git that goes on can write the old data again, so every index is patched.
// If this fails, the next git status mends the index.
func (r *repository) patchIndex(stats map[string]statPair) {
	const maxIndex = 256 << 20
	if len(stats) == 0 {
		return
	}
	fd, err := fsat.Host.Open(r.lockPath(), unix.O_RDWR|unix.O_NONBLOCK, 0)
	if err != nil {
		return
	}
	file := os.NewFile(uintptr(fd), indexLock)
	defer func() { _ = file.Close() }()
	hash := r.opened.NewHash()
	info, _ := fsat.Dir(fd).Stat("")
	if !info.IsRegular() || info.Links != 1 || info.Size > maxIndex || info.Size < int64(hash.Size()) {
		return
	}
	data := make([]byte, info.Size)
	if _, err := io.ReadFull(file, data); err != nil {
		return
	}
	body, sum := data[:len(data)-hash.Size()], data[len(data)-hash.Size():]
	if !replaceStats(body, stats) {
		return
	}
	if len(bytes.Trim(sum, "\x00")) > 0 { // index.skipHash leaves zeros
		hash.Write(body)
		copy(sum, hash.Sum(nil))
	}
	_, _ = file.WriteAt(data, 0)
}

// replaceStats needs no parser: all files in memory have one device, and no other bytes match their times and inodes.
func replaceStats(index []byte, stats map[string]statPair) (replaced bool) {
	installed := map[statData]statData{}
	var device []byte
	for _, pair := range stats {
		installed[pair.written], device = pair.installed, pair.written[deviceAt:deviceAt+4]
	}
	for ; len(index) >= len(statData{}); index = index[1:] {
		at := bytes.Index(index[deviceAt:len(index)-4], device)
		if at < 0 {
			break
		}
		index = index[at:]
		if data, found := installed[statData(index)]; found {
			copy(index, data[:])
			replaced = true
		}
	}
	return replaced
}
