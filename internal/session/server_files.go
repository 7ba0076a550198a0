package session

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/approval"
	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/internal/fsat"
	"github.com/cordon/cordon/internal/plan"
	"github.com/cordon/cordon/internal/sandbox/protocol"
	"github.com/cordon/cordon/internal/supervisor"
	"github.com/cordon/cordon/profiles"
)

func (s *server) absolute(name string) string {
	if len(name) == 0 || name[0] != '/' {
		return s.sandbox.Plan.FileBase() + "/" + name
	}
	return name
}

// outsideRoots refuses a path that the file tools' own folders do not hold. Its fix starts with the flag
// that adds one, and has all that the sandbox would need besides.
func (s *server) outsideRoots(act, name, path string) error {
	fix := s.decide(path, act == "write").Fix
	if len(fix) == 0 || fix[0].Name != act {
		root := profiles.Flag{Name: act, Value: path}
		fix = slices.Concat(profiles.Fix{root}, slices.DeleteFunc(fix, func(f profiles.Flag) bool { return f == root }))
	}
	cause := fmt.Sprintf("cannot %s %s: %s is outside the folders granted for that", act, name, path)
	return fault.WithFix(remoteError{cause, unix.EACCES}, fix.String())
}

func (s *server) decide(path string, write bool) plan.Verdict {
	if write {
		return s.sandbox.Plan.Decide(path, plan.WriteWithParents)
	}
	return s.sandbox.Plan.Decide(path, plan.Read)
}

// createInSandbox opens a file for the file tools to write, and says where the name leads. recorder hears of the change.
func (s *server) createInSandbox(name string, recorder *supervisor.Recorder) (fd int, path string, err error) {
	path, err = s.resolveForWriting(name)
	if err != nil {
		return -1, "", err
	}
	planned := s.sandbox.Plan
	if planned.Writes.Brokered() && planned.DecideWrite(path).Area.Brokered() {
		fd, err = s.createByBroker(name, path, recorder)
		return fd, path, err
	}
	// With no broker a new protected name can be made, and the clean-up would take it away.
	verdict := s.decide(path, true)
	if !verdict.Allowed && verdict.Path == path && planned.Live().Caution(path, true) != "" {
		return -1, path, s.withRule(remoteError{"cannot write " + name + ": permission denied", unix.EACCES}, path, true)
	}
	fd, err = s.openInSandbox(protocol.Create, name)
	return fd, path, err
}

// openInSandbox has init open a file for the file tools.
func (s *server) openInSandbox(verb protocol.Verb, name string) (int, error) {
	sandbox, write := s.sandbox, verb == protocol.Create
	path, act := s.absolute(name), "read"
	var event protocol.Event
	var fds []int
	var err error
	if write {
		act = "write"
		event, fds, err = sandbox.Ask(&protocol.Request{Verb: verb, Name: path, Roots: s.writeRoots})
	} else {
		event, fds, err = sandbox.OpenFile(path, s.readRoots)
	}
	switch {
	case err != nil:
		return -1, fmt.Errorf("%s %s: %w", act, name, err)
	case len(fds) == 1:
		return fds[0], nil
	case event.Step == protocol.StepOutsideRoots:
		return -1, s.outsideRoots(act, name, event.Path)
	}
	return -1, s.withRule(remoteError{fmt.Sprintf("cannot %s %s: %s", act, name, event.Text), event.Errno}, path, write)
}

// withRule adds to a failure the rule that refuses the path, if one does.
func (s *server) withRule(err error, path string, write bool) error {
	if verdict := s.decide(path, write); !verdict.Allowed {
		return fault.WithFix(fmt.Errorf("%w (%s)", err, verdict.Rule), verdict.Advice())
	}
	return err
}

// createByBroker opens a file where init, like any command, may not write.
func (s *server) createByBroker(name, path string, recorder *supervisor.Recorder) (int, error) {
	fd, err := s.sandbox.CreateFile(path, recorder)
	if err != nil {
		return -1, s.explainBroker(err, name, path)
	}
	return fd, nil
}

func (s *server) explainBroker(err error, name, path string) error {
	errno, _ := errors.AsType[unix.Errno](err)
	failure := remoteError{fmt.Sprintf("cannot write %s: %s", name, err), errno}
	if fix := fault.Fix(err); fix != "" {
		return fault.WithFix(failure, fix)
	}
	return s.withRule(failure, path, true)
}

// resolveForWriting returns the path that a name leads to, if the file tools may write there.
func (s *server) resolveForWriting(name string) (string, error) {
	// Only init sees staged links. Given no roots, it opens nothing, and says where the name leads.
	event, _, err := s.sandbox.Ask(&protocol.Request{Verb: protocol.Open, Name: s.absolute(name)})
	path := event.Path
	switch {
	case err != nil:
		return "", fmt.Errorf("write %s: %w", name, err)
	case event.Step != protocol.StepOutsideRoots || path == "":
		return "", remoteError{fmt.Sprintf("cannot write %s: %s", name, event.Text), event.Errno}
	case fsat.Within(path, "/proc") || !slices.ContainsFunc(s.writeRoots, func(root string) bool { return fsat.Within(path, root) }):
		return "", s.outsideRoots("write", name, path)
	}
	return path, nil
}

func (s *server) openFile(name string, result *supervisor.Result) ([]int, error) {
	// A search opens thousands, and the plan may take a walk of the workspace.
	if err := s.addUser(result, teardownDelay); err != nil {
		return nil, err
	}
	fd, err := s.openInSandbox(protocol.Open, name)
	s.users, s.used = s.users-1, time.Now()
	s.scheduleTeardown()
	if err != nil {
		return nil, err
	}
	return []int{fd}, nil
}

func (s *server) writeFile(name string, data []byte, result *supervisor.Result) error {
	if err := s.addUser(result, 0); err != nil {
		return err
	}
	sandbox, title := s.sandbox, "write "+fault.ShellWord(name)
	recorder := s.newRecorder(false, title)
	fd, path, err := s.createInSandbox(name, recorder)
	if err == nil {
		s.addTitle(title)
		file := os.NewFile(uintptr(fd), name)
		err = errors.Join(overwrite(file, data), file.Close())
	}
	s.removeRecordedUser(recorder, result)
	// Some files are judged by their contents, so only now.
	if quarantined := sandbox.TakeQuarantined(path); quarantined && err == nil {
		return remoteError{"cannot write " + name + ": it went to quarantine", unix.EACCES} // a note says why
	}
	return err
}

// overwrite first writes the part by which the file grows, so that a full disk leaves it as it was.
func overwrite(file *os.File, data []byte) error {
	info, err := file.Stat()
	if err != nil {
		return err
	}
	over := min(info.Size(), int64(len(data)))
	if _, err := file.WriteAt(data[over:], over); err != nil {
		return errors.Join(err, file.Truncate(info.Size()))
	}
	if _, err := file.WriteAt(data[:over], 0); err != nil {
		return err
	}
	return file.Truncate(int64(len(data)))
}

// writeToApprove returns the path to ask about, if any. The supervisor's profile holds every grant, whoever gave it.
func (s *server) writeToApprove(name string, result *supervisor.Result) ([]byte, error) {
	if s.profile.Approval != profiles.ApprovalUntrusted || approval.Sealed(s.profile, s.host) {
		return nil, nil
	}
	if err := s.addUser(result, teardownDelay); err != nil {
		return nil, err
	}
	defer func() {
		s.users, s.used = s.users-1, time.Now()
		s.scheduleTeardown()
	}()
	path, err := s.resolveForWriting(name)
	if err != nil {
		return nil, err
	}
	// If the plan is led elsewhere, it has followed a link that a staged change replaces.
	if verdict := s.decide(path, true); !verdict.Allowed && verdict.Path == path {
		return nil, fault.New(fmt.Sprintf("cannot write %s (%s)", name, verdict.Rule), verdict.Advice())
	}
	return []byte(path), nil
}
