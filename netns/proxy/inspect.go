package proxy

import (
	"bufio"
	"errors"
	"io"
)

var errUnreadable = errors.New("the host that its TLS hello or HTTP request names cannot be read")

// inspect passes a client's opening bytes to the server, and calls check with
// each host that they name. It withholds the bytes that complete a name which
// check refuses. It returns once it knows that no further name follows.
//
// It never waits for more bytes while it holds some back, so it delays no
// protocol: a server cannot act on part of a hello or of a request.
func inspect(server io.Writer, client io.Reader, check func(host string) error) error {
	stream := &tap{from: client, to: server}
	in := bufio.NewReader(stream)
	first, err := in.Peek(1)
	switch {
	case err != nil:
	case first[0] >= recordChangeCipherSpec && first[0] <= recordApplicationData:
		err = inspectTLS(in, check)
	default:
		err = inspectHTTP(in, check)
	}
	if err != nil && err != io.EOF && err != io.ErrUnexpectedEOF {
		return err
	}
	return stream.release()
}

// tap takes each Read as proof that the parser found nothing to refuse in the
// bytes of the last one, and passes those on.
type tap struct {
	from io.Reader
	to   io.Writer
	held []byte
}

func (t *tap) Read(p []byte) (int, error) {
	if err := t.release(); err != nil {
		return 0, err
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
