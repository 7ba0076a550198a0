package nsjail

import (
	"fmt"
	"slices"
	"time"

	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/internal/fsat"
	"github.com/cordon/cordon/internal/sandbox/pid1"
	"github.com/cordon/cordon/profiles"
)

// JudgeWrite returns the Question that the approval policy wants answered before a WriteFile, or nil.
// It names the file that name leads to. It returns an error if the sandbox would refuse the write whatever the answer.
func (s *Session) JudgeWrite(name string) (*Question, error) {
	l, err := s.connect()
	if err != nil {
		return nil, err
	}
	defer l.close()
	r, _, err := l.ask(&call{errand: callJudgeWrite, name: name})
	warn(s.Warn, append(l.notes, r.result.notes...)...)
	if err == nil {
		err = r.result.err()
	}
	if err != nil || len(r.data) == 0 {
		return nil, err
	}
	return &Question{Action: fault.Printable("write " + string(r.data)), Reason: "approval is untrusted, and this changes files"}, nil
}

// judgeWrite returns the path to ask about, if any. The supervisor's profile holds every grant, whoever gave it.
func (s *server) judgeWrite(name string, result *Result) ([]byte, error) {
	if s.profile.Approval != profiles.ApprovalUntrusted || sealed(s.profile, s.host.Attached) {
		return nil, nil
	}
	if err := s.enter(result, lingerTime); err != nil {
		return nil, err
	}
	defer func() {
		s.users, s.used = s.users-1, time.Now()
		s.linger()
	}()
	// Only init sees staged links. Given no roots, it opens nothing, and says where the name leads.
	event, _, err := s.box.ask(&pid1.Request{Verb: pid1.Open, Name: s.absolute(name)})
	path := event.Text
	switch {
	case err != nil:
		return nil, fmt.Errorf("write %s: %w", name, err)
	case event.Step != pid1.StepJail || path == "":
		return nil, remoteError{fmt.Sprintf("cannot write %s: %s", name, event.Text), event.Errno}
	case fsat.Within(path, "/proc") || !slices.ContainsFunc(s.writeRoots, func(root string) bool { return fsat.Within(path, root) }):
		return nil, outsideRoots("write", name, path)
	}
	// If the plan is led elsewhere, it has followed a link that a staged change replaces.
	if verdict := s.box.plan.Check(path, true); s.box.confined() && !verdict.Allowed && verdict.Path == path {
		return nil, fault.New(fmt.Sprintf("cannot write %s (%s)", name, verdict.Rule), verdict.Fix)
	}
	return []byte(path), nil
}
