package session

import (
	"cmp"
	"errors"
	"os"

	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/internal/fsat"
	"github.com/cordon/cordon/internal/sandbox/protocol"
	"github.com/cordon/cordon/internal/transfer"
)

// files is a session's files as its commands see them, for one copy. It implements transfer.Tree.
type files struct {
	client *Client
	warn   func(error)
	// asFileTools has Create find a file as WriteFile does.
	asFileTools bool
}

// WithFiles calls use with the session's files. Until that returns, the sandbox is held as by a command.
func (h *Handle) WithFiles(use func(transfer.Tree) error) error {
	return h.withFiles(func(f *files) error { return use(f) })
}

func (h *Handle) withFiles(use func(*files) error) error {
	client, err := h.connect()
	if err != nil {
		return err
	}
	defer client.close()
	fault.Tell(h.Warn, client.notes...)
	f := &files{client: client, warn: h.Warn}
	err = use(f)
	_, endErr := f.ask(&call{method: methodEndCopy})
	return cmp.Or(err, endErr)
}

func (f *files) ask(c *call) ([]int, error) {
	r, fds, err := f.client.ask(c)
	fault.Tell(f.warn, r.result.Notes...)
	return fds, cmp.Or(err, r.result.Err())
}

func (f *files) step(c call) error {
	c.method = methodCopy
	_, err := f.ask(&c)
	return err
}

func (f *files) open(verb protocol.Verb, name string) (*os.File, error) {
	fds, err := f.ask(&call{method: methodCopy, verb: verb, name: name, follow: f.asFileTools})
	if err != nil || len(fds) != 1 {
		fsat.CloseAll(fds)
		return nil, cmp.Or(err, errors.New("the session sent no file"))
	}
	return os.NewFile(uintptr(fds[0]), name), nil
}

func (f *files) Open(name string) (*os.File, error) { return f.open(protocol.Open, name) }

func (f *files) Mkdir(name string, mode uint32) error {
	return f.step(call{verb: protocol.Mkdir, name: name, offset: int64(mode)})
}

func (f *files) Symlink(target, name string) error {
	return f.step(call{verb: protocol.Symlink, name: name, data: []byte(target)})
}

// Create leaves a draft that is not committed to the session, which removes it at the next change or at the end.
func (f *files) Create(name string) (transfer.Draft, error) {
	file, err := f.open(protocol.Create, name)
	commit := func() error {
		if err := file.Close(); err != nil {
			return err
		}
		return f.step(call{verb: protocol.Rename})
	}
	return transfer.Draft{File: file, Commit: commit, Discard: func() { _ = file.Close() }}, err
}
