package fsat

import (
	"errors"
	"io"
	"os"

	"golang.org/x/sys/unix"
)

// NextData returns where the first data at or after offset lies, or size if there is none.
func NextData(f *os.File, offset, size int64) int64 {
	found, err := f.Seek(offset, unix.SEEK_DATA)
	switch {
	case errors.Is(err, unix.ENXIO):
		return size
	case err != nil: // then all of it is read
		return offset
	}
	return min(found, size)
}

// NextHole returns where the data at offset ends.
func NextHole(f *os.File, offset, size int64) int64 {
	found, err := f.Seek(offset, unix.SEEK_HOLE)
	if err != nil || found <= offset {
		return size
	}
	return min(found, size)
}

// CopyContents fills the empty file target with the first size bytes of source. It passes over holes,
// since a sparse file costs its maker nothing. Where the file system can, the two share their blocks.
func CopyContents(target, source *os.File, size int64) error {
	for start := NextData(source, 0, size); start < size; {
		end := NextHole(source, start, size)
		_, sourceErr := source.Seek(start, io.SeekStart)
		_, targetErr := target.Seek(start, io.SeekStart)
		if err := errors.Join(sourceErr, targetErr); err != nil {
			return err
		}
		if _, err := io.Copy(target, io.LimitReader(source, end-start)); err != nil {
			return err
		}
		start = NextData(source, end, size)
	}
	return target.Truncate(size)
}
