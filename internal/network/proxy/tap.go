package proxy

import (
	"bufio"
	"io"
	"slices"
)

// tap lets a parser read one direction of a connection while it is relayed. It
// takes each Read as proof that the parser found nothing to refuse in the bytes
// of the last one, and passes those on.
type tap struct {
	// in is what the parser reads.
	in   *bufio.Reader
	from io.Reader
	to   io.Writer
	// bulk copies n bytes past the parser.
	bulk func(n int64) error
	held []byte
	// holding keeps Read from passing anything on.
	holding bool
}

func newTap(to io.Writer, from io.Reader, bulk func(n int64) error) *tap {
	t := &tap{from: from, to: to, bulk: bulk}
	t.in = bufio.NewReader(t)
	return t
}

func tapBetween(to, from *peer) *tap {
	return newTap(to.conn, from.in, func(n int64) error { return pumpUpTo(to, from, n) })
}

func (t *tap) Read(p []byte) (int, error) {
	if !t.holding {
		if err := t.release(); err != nil {
			return 0, err
		}
	}
	n, err := t.from.Read(p)
	t.held = append(t.held, p[:n]...)
	return n, err
}

func (t *tap) release() (err error) {
	if len(t.held) > 0 {
		_, err = t.to.Write(t.held)
		t.held = t.held[:0]
	}
	return err
}

// releaseParsed passes on only what the parser has read.
func (t *tap) releaseParsed() error {
	parsed := max(0, len(t.held)-t.in.Buffered())
	_, err := t.to.Write(t.held[:parsed])
	t.held = slices.Delete(t.held, 0, parsed)
	return err
}

// readFields reads header fields and the empty line after them. None of it is
// passed on before the next read, so replace can still change it.
func (t *tap) readFields() ([]byte, error) {
	t.holding = true
	defer func() { t.holding = false }()
	return readUntilEmptyLine(t.in, maxFields)
}

// replace sends text in place of the last size bytes that the parser has read.
func (t *tap) replace(size int, text []byte) {
	end := len(t.held) - t.in.Buffered()
	t.held = slices.Replace(t.held, end-size, end, text...)
}

// skip passes n bytes on unread. If the input ends first, the next read says so.
func (t *tap) skip(n int64) error {
	if n <= int64(t.in.Size()) {
		_, err := t.in.Discard(int(n))
		return err
	}
	buffered, _ := t.in.Discard(t.in.Buffered()) // it reads nothing, so it cannot fail
	if err := t.release(); err != nil {
		return err
	}
	return t.bulk(n - int64(buffered))
}

// widen makes reads larger, for a long stream that the parser must keep looking into. It waits for an empty buffer.
func (t *tap) widen() {
	const wide = 64 << 10
	if t.in.Size() < wide && t.in.Buffered() == 0 {
		t.in = bufio.NewReaderSize(t, wide)
	}
}
