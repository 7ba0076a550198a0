package plan

import (
	"cmp"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/fsat"
	"github.com/cordon/cordon/profiles"
)

// These explain a command that has ended. Its sandbox may have gone, so they see the files that the plan predicts.

// OutOfSight returns what kept the command from seeing a path that the host has, or nil.
// Its fix allows the act that the command had in mind, or for a socket a connection.
func (l *Live) OutOfSight(unsafePath string, meant Act) *Refusal {
	refusal := l.outOfSight(Attempt{Act: Read, UnsafePath: unsafePath})
	if refusal != nil && meant != Read {
		return cmp.Or(l.outOfSight(Attempt{Act: meant, UnsafePath: unsafePath}), refusal)
	}
	return refusal
}

// InterpreterOutOfSight is OutOfSight for the program in a #! line. Its fix shows that one's libraries too.
func (l *Live) InterpreterOutOfSight(unsafePath string) *Refusal {
	return l.outOfSight(Attempt{Act: Read, UnsafePath: unsafePath, isInterpreter: true})
}

func (l *Live) outOfSight(at Attempt) *Refusal {
	d := l.decide(at, predicted{l.Plan})
	if at.Act == Read && d.host.file.Type() == unix.S_IFSOCK {
		if d.view.access() == accessWrite {
			return nil // the command may have made it
		}
		at.Act = Connect
		d = l.decide(at, predicted{l.Plan})
	}
	if !d.byRule || !d.liftable || !l.isNoticed(d) || fsat.Within(d.Path, "/proc") || fsat.Within(d.Path, "/sys") {
		return nil
	}
	return l.newRefusal(d)
}

// Peek returns up to n bytes from the start of a regular file of the host's, if the command could read it.
// A file that the sandbox has in its own version, such as a copy without secrets, comes out empty.
func (l *Live) Peek(unsafePath string, n int64) (start string, readable bool) {
	d := l.decide(Attempt{Act: Read, UnsafePath: unsafePath}, predicted{l.Plan})
	if !d.Allowed || !d.found.file.IsRegular() {
		return "", false
	}
	if !d.view.access().fromHost() || d.node != nil && d.node.content != nil || fsat.Within(d.Path, "/sys") {
		return "", true
	}
	data, _, _ := local.Peek(d.host.path, n) // it follows no link, should the path have changed
	return string(data), true
}

// DroppedFrom is DroppedVariables for a command with a caller and rules of its own, which got commandEnv.
func (p *Plan) DroppedFrom(callerEnv []string, rules []profiles.EnvRule, commandEnv []string) []DroppedVariable {
	own := *p
	own.givenHost.Env, own.envRules, own.Env = callerEnv, rules, commandEnv
	return own.DroppedVariables()
}
