package proxy

import (
	"errors"
	"io"
)

var (
	errUnreadable = errors.New("the host that its TLS hello or HTTP request names cannot be read")
	errAmbiguous  = errors.New(
		"servers could disagree on where its HTTP request ends, and so on which host the next one names")
)

// inspector checks the hosts that a client names on one connection. Its
// methods client and server each follow one direction, and run side by side.
type inspector struct {
	check func(host string) error
	// unanswered holds the HTTP requests that await a response, oldest first.
	unanswered chan pending
	// overflowed is set once a request did not fit there. Only client uses it.
	overflowed bool
	// serverDone is closed when responses are no longer followed.
	serverDone chan struct{}
}

// maxUnanswered bounds the pipelined requests that are tracked. Any more are
// still checked, but the connection can then no longer switch protocols.
const maxUnanswered = 64

func newInspector(check func(host string) error) *inspector {
	return &inspector{check: check, unanswered: make(chan pending, maxUnanswered), serverDone: make(chan struct{})}
}

// client passes the client's bytes on, and withholds those that complete a name
// which check refuses. It returns once no further name can be read: after a TLS
// hello, at the start of an unknown protocol, or at the end of an HTTP client's input.
//
// It delays no protocol. All that it holds back while it waits for the client
// is part of an HTTP header, on which a server cannot act.
func (i *inspector) client(t *tap) error {
	err := errSwitched
	for err == errSwitched {
		var first []byte
		first, err = t.in.Peek(1)
		switch {
		case err != nil:
		case first[0] >= recordChangeCipherSpec && first[0] <= recordApplicationData:
			err = inspectTLS(t.in, i.check)
		default:
			err = i.requests(t)
		}
	}
	if err != nil && err != io.EOF && err != io.ErrUnexpectedEOF {
		return err
	}
	return t.release()
}
