package session

import (
	"slices"
	"strings"
	"time"

	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/internal/plan"
	"github.com/cordon/cordon/internal/supervisor"
)

// maxLocators bounds what callers' variables add to a plan.
const maxLocators = 256

// isCurrent reports whether a single run, begun now, would get the sandbox that runs: the host may have
// gained a file that a glob hides, or a hooks folder. It is for an idle sandbox, and needs the server's lock.
func (s *server) isCurrent() bool {
	sandbox := s.sandbox
	s.checked = time.Now()
	if s.isSurelyCurrent() {
		return true
	}
	var err error
	s.latest, err = sandbox.Plan.Replan(s.host.Locators)
	return err == nil && s.latest.SameSandbox(sandbox.Plan) && slices.Equal(sandbox.Plan.Sources(), s.sources)
}

// isSurelyCurrent is the quick part of isCurrent.
func (s *server) isSurelyCurrent() bool {
	return !s.sandbox.Confined() || s.latest != nil && s.latest.HostUnchanged() && slices.Equal(s.sandbox.Plan.Sources(), s.sources)
}

// maxAhead is how long before a command the look at the host may be. The person may be asked in between.
const maxAhead = 5 * time.Millisecond

// checkAhead looks at the host while the caller works out its policy. It sees all that was done before the caller began.
func (sc *serverConn) checkAhead() {
	sc.mu.Lock()
	defer sc.mu.Unlock()
	began := time.Now()
	if sc.sandbox != nil && sc.users == 0 && sc.isSurelyCurrent() {
		sc.checked, sc.checkedAhead = began, sc.latest
	}
}

// allowedLag is for addUser, and needs the server's lock. The look is void if the caller's variables have added
// to the plan, or if it has secrets, for which it may have run a program since.
func (sc *serverConn) allowedLag(o *supervisor.RunRequest) time.Duration {
	if sc.checkedAhead != nil && sc.checkedAhead == sc.latest && len(o.Secrets) == 0 {
		return maxAhead
	}
	return 0
}

// maxSearchPaths is how many values of PATH a session shows the toolchains of, besides its first caller's.
const maxSearchPaths = 8

func isSearchPath(variable string) bool { return strings.HasPrefix(variable, "PATH=") }

// addSearchPath shows the toolchains on a caller's PATH, from the next time that the session is idle.
func (s *server) addSearchPath(variable string) {
	if slices.Contains(s.host.Locators, variable) || slices.Contains(s.host.Env, variable) {
		return
	}
	s.host.Locators, s.latest = append(slices.Clone(s.host.Locators), variable), nil
	others := slices.DeleteFunc(slices.Clone(s.host.Locators), isSearchPath)
	if len(s.host.Locators)-len(others) > maxSearchPaths {
		oldest := slices.IndexFunc(s.host.Locators, isSearchPath)
		s.host.Locators = slices.Delete(s.host.Locators, oldest, oldest+1)
	}
}

// addLocators hides, from now on, the credentials that a caller's variables point to.
func (s *server) addLocators(locators []string, result *supervisor.Result) error {
	if i := slices.IndexFunc(locators, isSearchPath); i >= 0 {
		s.addSearchPath(locators[i])
	}
	known := slices.Clone(s.host.Locators)
	for _, variable := range locators {
		if !slices.Contains(known, variable) && !slices.Contains(s.host.Env, variable) {
			known = append(known, variable)
		}
	}
	switch {
	case len(known) == len(s.host.Locators):
		return nil
	case len(known) > maxLocators:
		return fault.New("the variables of session "+s.name+"'s commands have named too many places for credentials", "cordon session stop "+s.name)
	case s.users > 0 && s.sandbox.Confined():
		var plans [2]*plan.Plan
		for i, list := range [][]string{s.host.Locators, known} {
			var err error
			if plans[i], err = s.sandbox.Plan.Replan(list); err != nil {
				return err
			}
		}
		if !plans[0].SameSandbox(plans[1]) {
			if err := s.teardownWhenEmpty(result, "hiding what "+known[len(known)-1]+" names"); err != nil {
				return err
			}
		}
	}
	s.host.Locators, s.latest = known, nil
	return nil
}
