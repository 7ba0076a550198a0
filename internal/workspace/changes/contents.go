package changes

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"io"
	"os"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/fsat"
)

// A sparse file costs its maker nothing, so all that is here passes over holes without reading them.

const chunkSize = 64 << 10

var zeroChunk [chunkSize]byte

// readChunk fills chunk from offset on, with zeros for what lies past the file's end.
func readChunk(f *os.File, chunk []byte, offset int64) error {
	n, err := f.ReadAt(chunk, offset)
	clear(chunk[n:])
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

// digest is the SHA-256 of a file, without its aligned chunks of zeros. If it has any, a second hash
// follows, of where the other chunks lie. So equal contents hash alike, whether their zeros are holes or data.
func digest(f *os.File, size int64) (string, error) {
	contents, layout := sha256.New(), sha256.New()
	buffer := make([]byte, min(size, chunkSize))
	hasZeros := false
	for offset := int64(0); offset < size; {
		chunk := buffer[:min(size-offset, chunkSize)]
		if err := readChunk(f, chunk, offset); err != nil {
			return "", err
		}
		if bytes.Equal(chunk, zeroChunk[:]) {
			hasZeros = true
			offset = fsat.NextData(f, offset+chunkSize, size) &^ (chunkSize - 1)
			continue
		}
		contents.Write(chunk)
		layout.Write(binary.BigEndian.AppendUint64(nil, uint64(offset)))
		offset += chunkSize
	}
	if !hasZeros {
		return string(contents.Sum(nil)), nil
	}
	layout.Write(binary.BigEndian.AppendUint64(nil, uint64(size)))
	return string(layout.Sum(contents.Sum(nil))), nil
}

// compareChunks shows visit the chunks of files at each offset below size at which one of them has data.
func compareChunks(files []*os.File, size int64, visit func(offset int64, chunks [][]byte) error) error {
	chunks := make([][]byte, len(files))
	for i := range chunks {
		chunks[i] = make([]byte, min(size, chunkSize))
	}
	for offset := int64(0); offset < size; offset += chunkSize {
		first := size
		for _, f := range files {
			first = min(first, fsat.NextData(f, offset, size))
		}
		if first == size {
			break
		}
		offset = first &^ (chunkSize - 1)
		for i, f := range files {
			chunks[i] = chunks[i][:min(size-offset, chunkSize)]
			if err := readChunk(f, chunks[i], offset); err != nil {
				return err
			}
		}
		if err := visit(offset, chunks); err != nil {
			return err
		}
	}
	return nil
}

// overwrite gives target the contents of source. It never empties the file, since a program that has it
// mapped would then get SIGBUS. Comparing takes long, so it comes first; ready is called before the first write.
func overwrite(target, source *os.File, size int64, ready func() error) error {
	var differing []int64
	err := compareChunks([]*os.File{source, target}, size, func(offset int64, chunks [][]byte) error {
		if !bytes.Equal(chunks[0], chunks[1]) {
			differing = append(differing, offset)
		}
		return nil
	})
	if err == nil {
		err = ready()
	}
	// The size first: what the host appends from then on lands after the new contents.
	if err == nil {
		err = target.Truncate(size)
	}
	buffer := make([]byte, min(size, chunkSize))
	for _, offset := range differing {
		chunk := buffer[:min(size-offset, chunkSize)]
		if err == nil {
			err = readChunk(source, chunk, offset)
		}
		if err == nil {
			_, err = target.WriteAt(chunk, offset)
		}
	}
	for start := int64(0); err == nil && start < size; {
		end := fsat.NextData(source, start, size)
		if end > start { // the zeros are in place, so a file system without holes loses only space
			_ = unix.Fallocate(int(target.Fd()), unix.FALLOC_FL_PUNCH_HOLE|unix.FALLOC_FL_KEEP_SIZE, start, end-start)
		}
		start = fsat.NextHole(source, end, size)
	}
	return err
}

// isPartlyWritten reports whether target is what an interrupted overwrite between two versions can leave.
// Each of its bytes is then that of one version, or a zero where the size reached the disk before the data.
func isPartlyWritten(target, one, other *os.File, size int64) bool {
	return compareChunks([]*os.File{target, one, other}, size, func(_ int64, chunks [][]byte) error {
		for i, b := range chunks[0] {
			if b != 0 && b != chunks[1][i] && b != chunks[2][i] {
				return errMoved
			}
		}
		return nil
	}) == nil
}
