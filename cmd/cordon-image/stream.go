package main

import (
	"bufio"
	"bytes"
	"cmp"
	"compress/bzip2"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"hash"
	"io"

	"github.com/docker/go-units"
	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
	"github.com/ulikunitz/xz"

	"github.com/cordon/cordon/internal/fault"
)

// bounds are the most that one image may unpack to, all its layers counted.
type bounds struct{ bytes, files int64 }

var errTooLarge = errors.New("the image is too large")

func (b bounds) check(bytes, files int64) error {
	switch {
	case bytes > b.bytes || bytes < 0:
		return fault.WithFix(fmt.Errorf("%w: it unpacks to more than %s", errTooLarge, units.BytesSize(float64(b.bytes))),
			"if you trust it, raise --max-size")
	case files > b.files:
		return fault.WithFix(fmt.Errorf("%w: it has more than %d files", errTooLarge, b.files),
			"if you trust it, raise --max-files")
	}
	return nil
}

// limitedReader reads until a signal comes or total passes the bound, and hashes what it read.
type limitedReader struct {
	ctx    context.Context
	from   io.Reader
	bounds bounds
	total  *int64
	hash   hash.Hash
}

func (u *unpacker) limit(from io.Reader, total *int64) *limitedReader {
	return &limitedReader{u.ctx, from, u.bounds, total, sha256.New()}
}

func (m *limitedReader) Read(p []byte) (int, error) {
	if err := cmp.Or(m.ctx.Err(), m.bounds.check(*m.total, 0)); err != nil {
		return 0, err
	}
	n, err := m.from.Read(p)
	*m.total += int64(n)
	m.hash.Write(p[:n])
	return n, err
}

func (m *limitedReader) digest() string { return fmt.Sprintf("sha256:%x", m.hash.Sum(nil)) }

// verify reads to the end, and compares the digest with want, if that is known.
func (m *limitedReader) verify(want string) error {
	if _, err := io.Copy(io.Discard, m); err != nil {
		return err
	}
	if want != "" && m.digest() != want {
		return mismatch(m.digest(), want)
	}
	return nil
}

func mismatch(got, want string) error {
	return fault.New(fmt.Sprintf("its digest is %s, not %s", got, want),
		"fetch or save the image again: it was damaged or tampered with")
}

// decompress goes by the contents, since names and media types are often wrong.
func decompress(from io.Reader) (plain io.ReadCloser, compressed bool, err error) {
	buffered := bufio.NewReaderSize(from, 1<<16)
	head, _ := buffered.Peek(10) // a later read meets the same error
	is := func(magic string) bool { return bytes.HasPrefix(head, []byte(magic)) }
	switch {
	case is("\x1f\x8b"):
		plain, err = gzip.NewReader(buffered)
	case is("\x28\xb5\x2f\xfd"), isSkippableFrame(head):
		// With one thread it reads only when it is read from.
		decoder, err := zstd.NewReader(buffered, zstd.WithDecoderConcurrency(1))
		if err != nil {
			return nil, true, err
		}
		plain = decoder.IOReadCloser()
	case is("\xfd7zXZ\x00"):
		var decoder *xz.Reader
		decoder, err = xz.NewReader(buffered)
		plain = io.NopCloser(decoder)
	case is("BZh") && bytes.HasSuffix(head, []byte("1AY&SY")):
		plain = io.NopCloser(bzip2.NewReader(buffered))
	default:
		return io.NopCloser(buffered), false, nil
	}
	return plain, true, err
}

// isSkippableFrame knows the 16 magic numbers of zstd's frames of metadata (RFC 8878, 3.1.2). pzstd starts with one.
func isSkippableFrame(head []byte) bool {
	return len(head) >= 4 && head[0]&0xf0 == 0x50 && string(head[1:4]) == "\x2a\x4d\x18"
}
