// Package approval answers whether a command or an access is allowed, and puts the question to the person if it may be.
// It runs on the host, and changes nothing. The command chooses the text of a question, so that is always escaped.
package approval

import (
	"context"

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
	AnswerNo Answer = iota
	AnswerOnce
	// AnswerSession holds until the session ends. Outside a session it is AnswerOnce.
	AnswerSession
)

func (a Answer) Yes() bool { return a == AnswerOnce || a == AnswerSession }

// Approver puts a Question to the person, by a way on which neither a model nor
// the sandbox can reply. It returns AnswerNo once the context ends.
type Approver func(context.Context, Question) Answer
