package supervisor

import (
	"errors"
	"fmt"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/internal/sandbox/protocol"
	"github.com/cordon/cordon/internal/workspace/broker"
	"github.com/cordon/cordon/internal/workspace/planted"
	"github.com/cordon/cordon/internal/workspace/writes"
)

// FileWriter has the broker make changes that no command asks for: those of the file tools, and of a copy.
// Its paths are as the sandbox resolves them.
type FileWriter struct {
	server  *broker.Server
	planted *planted.Recorder
}

// NewFileWriter is for a sandbox that has a broker. No clean-up takes what it writes before Close.
func (s *Sandbox) NewFileWriter(recorder *Recorder) *FileWriter {
	var command broker.Command
	command.Gates, command.Recorders = s.writeHooks(recorder)
	w := &FileWriter{planted: s.guardHost(&command)}
	w.server = s.broker.NewServer(command)
	return w
}

// Close follows the last change.
func (w *FileWriter) Close() { w.planted.End() }

// Change does what init would for a Create, Mkdir, Symlink, Rename or Remove. It returns the file of a Create, or -1.
func (w *FileWriter) Change(request *protocol.Request) (fd int, err error) {
	fd = -1
	switch request.Verb {
	case protocol.Create:
		fd, err = w.server.Create(request.Name)
	case protocol.Mkdir:
		err = w.server.Mkdir(request.Name, request.Mode)
	case protocol.Symlink:
		err = w.server.Symlink(request.Target, request.Name)
	case protocol.Rename:
		err = w.server.Rename(request.Name, request.Target)
	default:
		err = w.server.Remove(request.Name)
	}
	refusal, isRefusal := errors.AsType[*writes.Refusal](err)
	switch {
	case isRefusal && refusal.Rule != "":
		return -1, fault.WithFix(fmt.Errorf("%w (%s)", unix.EACCES, refusal.Rule), refusal.Fix.String())
	case isRefusal:
		return -1, unix.EACCES
	}
	return fd, err
}

// CreateFile opens one file for an agent's file tools to write. The caller does so before any clean-up.
func (s *Sandbox) CreateFile(path string, recorder *Recorder) (int, error) {
	w := s.NewFileWriter(recorder)
	defer w.Close()
	return w.Change(&protocol.Request{Verb: protocol.Create, Name: path})
}
