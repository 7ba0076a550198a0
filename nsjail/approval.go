package nsjail

import (
	"context"

	"github.com/cordon/cordon/internal/approval"
	"github.com/cordon/cordon/internal/options"
	"github.com/cordon/cordon/profiles"
)

// Question is what the person is asked. Its text is escaped, and safe to show.
type Question struct {
	// Action is what a yes allows: "run git push", "write /srv/out" or "connect to a.test".
	Action string
	// Reason says why that is not allowed already.
	Reason string
	// Grant holds the flags that give the access. It is nil for a command.
	Grant []profiles.Flag
}

// Answer is the person's reply to a Question.
type Answer int

// The answers. Any other value means no.
const (
	AnswerNo   = Answer(approval.AnswerNo)
	AnswerOnce = Answer(approval.AnswerOnce)
	// AnswerSession holds until the session ends. Outside a session it is AnswerOnce.
	AnswerSession = Answer(approval.AnswerSession)
)

// Approver puts a Question to the person, by a way on which neither a model nor
// the sandbox can reply. It returns AnswerNo once the context ends.
type Approver func(context.Context, Question) Answer

// JudgeAccess weighs a request to "read" or "write" one path, to "connect" to one HOST[:PORT], or to send each
// "request" of a rule such as "POST api.example.com/v1/*".
// It returns the Question for the person, with the narrowest Grant that serves,
// or nil if the access is allowed already. It returns an error if the person is not to be
// asked: approval is never, or a deny, hide or protect rule or a credential is in the way.
func (o Options) JudgeAccess(act, target string) (*Question, error) {
	profile, host, err := options.Options(o).Load()
	if err != nil {
		return nil, err
	}
	question, err := approval.QuestionFor(profile, host, act, target)
	return (*Question)(question), err
}
