package session

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/internal/fsat"
	"github.com/cordon/cordon/internal/sandbox/protocol"
	"github.com/cordon/cordon/internal/supervisor"
	"github.com/cordon/cordon/internal/transfer"
)

// copying is one caller's copy, which holds the sandbox like a command. The caller moves the bytes itself, by
// descriptor. Its methods need the server's lock.
type copying struct {
	*server
	recorder *supervisor.Recorder
	// writer is nil until the broker is needed.
	writer *supervisor.FileWriter
	// draft is the path of the file that is being written, or empty. It is to be renamed to target, which the caller calls name.
	draft, target, name string
	wrote               bool
}

// serveCopy takes one step of the connection's copy.
func (sc *serverConn) serveCopy(c *call, result *supervisor.Result) ([]int, error) {
	if sc.copy == nil {
		if err := sc.addUser(result, 0); err != nil {
			return nil, err
		}
		sc.copy = &copying{server: sc.server}
		sc.copies = append(sc.copies, sc.copy)
	}
	switch c.verb {
	case protocol.Open:
		return sc.copy.open(c.name)
	case protocol.Rename:
		return nil, sc.copy.commit()
	}
	return sc.copy.make(c)
}

// endCopy follows the last step, or the loss of the caller.
func (sc *serverConn) endCopy(result *supervisor.Result) {
	c := sc.copy
	if c == nil {
		return
	}
	c.discard()
	sc.copy, sc.copies = nil, slices.DeleteFunc(sc.copies, func(other *copying) bool { return other == c })
	if c.writer != nil {
		c.writer.Close()
	}
	if c.wrote {
		sc.removeRecordedUser(c.recorder, result)
	} else {
		sc.removeUser(result)
	}
}

// everywhere are the roots of a copy, which only the sandbox's own rules limit.
func everywhere() []string { return []string{"/"} }

func (c *copying) open(name string) ([]int, error) {
	full := c.absolute(name)
	event, fds, err := c.sandbox.OpenFile(full, everywhere())
	switch {
	case err != nil || len(fds) == 1:
		return fds, err
	case event.Step == protocol.StepOutsideRoots:
		return nil, fmt.Errorf("cannot read %s: nothing is copied from /proc", name)
	}
	return nil, c.withRule(remoteError{fmt.Sprintf("cannot read %s: %s", name, event.Text), event.Errno}, full, false)
}

// resolve returns the path of the entry that name means. If that is a link, it is the link's own.
func (c *copying) resolve(name string) (string, error) {
	folder, base := path.Split(strings.TrimRight(c.absolute(name), "/"))
	// Given no roots, init opens nothing, and says where the name leads.
	event, _, err := c.sandbox.Ask(&protocol.Request{Verb: protocol.Open, Name: folder})
	switch {
	case err != nil:
		return "", err
	case !path.IsAbs(event.Path) || fsat.Within(event.Path, "/proc") || base == "." || base == "..":
		return "", fmt.Errorf("cannot write %s: no file can be made there", name)
	}
	return path.Join(event.Path, base), nil
}

// make makes a folder, a link or a draft. With follow it finds the file as the file tools do.
func (c *copying) make(step *call) (fds []int, err error) {
	c.discard()
	resolve := c.resolve
	if step.follow {
		resolve = c.resolveForWriting
	}
	if c.target, err = resolve(step.name); err != nil {
		return nil, err
	}
	c.name = step.name
	if !c.wrote {
		title := "write " + fault.ShellWord(step.name)
		c.recorder, c.wrote = c.newRecorder(false, title), true
		c.addTitle(title)
	}
	if step.verb == protocol.Mkdir {
		return c.change(&protocol.Request{Verb: protocol.Mkdir, Name: c.target, Mode: uint32(step.offset) & 0o777})
	}
	draft := path.Join(path.Dir(c.target), fsat.TempName(transfer.DraftPrefix))
	if fds, err = c.change(&protocol.Request{Verb: step.verb, Name: draft, Target: string(step.data)}); err != nil {
		return nil, c.explainDraft(err, draft)
	}
	c.draft = draft
	if step.verb == protocol.Symlink {
		return nil, c.commit()
	}
	return fds, nil
}

// explainDraft tells why a file that is a writable root by itself cannot be replaced.
func (c *copying) explainDraft(err error, draft string) error {
	if !c.decide(c.target, true).Allowed || c.decide(draft, true).Allowed {
		return err
	}
	cause := "cannot write " + c.name + ": a copy takes the file's place, and its folder is read-only"
	fix := "--write " + fault.ShellWord(path.Dir(c.target)) + "; or write it in place, with cat in the session"
	return fault.WithFix(remoteError{cause, unix.EACCES}, fix)
}

func (c *copying) commit() error {
	_, err := c.change(&protocol.Request{Verb: protocol.Rename, Name: c.draft, Target: c.target})
	if err == nil {
		c.draft = ""
	}
	return err
}

func (c *copying) discard() {
	if c.draft != "" {
		_, _ = c.change(&protocol.Request{Verb: protocol.Remove, Name: c.draft}) // a command may have removed it
		c.draft = ""
	}
}

// change has the broker make a change where it would make a command's, and init anywhere else.
func (c *copying) change(request *protocol.Request) ([]int, error) {
	p := c.sandbox.Plan
	if p.Writes.Brokered() && (p.DecideWrite(c.target).Area.Brokered() || p.DecideWrite(request.Name).Area.Brokered()) {
		return c.changeByBroker(request)
	}
	request.Roots = everywhere()
	event, fds, err := c.sandbox.Ask(request)
	if err != nil || event.Kind != protocol.Failed {
		return fds, err
	}
	return nil, c.withRule(remoteError{fmt.Sprintf("cannot write %s: %s", c.name, event.Text), event.Errno}, c.target, true)
}

func (c *copying) changeByBroker(request *protocol.Request) ([]int, error) {
	if c.writer == nil {
		c.writer = c.sandbox.NewFileWriter(c.recorder)
	}
	fd, err := c.writer.Change(request)
	switch {
	case err != nil:
		return nil, c.explainBroker(err, c.name, c.target)
	case fd < 0:
		return nil, nil
	}
	return []int{fd}, nil
}
