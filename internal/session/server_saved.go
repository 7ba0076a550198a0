package session

import (
	"slices"

	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/internal/options"
	"github.com/cordon/cordon/internal/supervisor"
	"github.com/cordon/cordon/profiles"
)

// basePolicy returns the policy of a profile without what cordon allow has saved. A session goes by that to tell
// whether a command asks for another, since what is saved may change while it runs, as its grants do.
func basePolicy(profile *profiles.Profile, request profiles.Request) ([]string, error) {
	if len(profile.Saved) == 0 {
		return profile.Policy(), nil
	}
	request.NoSaved = true
	base, err := options.LoadProfile(request)
	if err != nil {
		return nil, err
	}
	return base.Policy(), nil
}

// reloadBase loads the profile without what is saved or granted. It fails if that is no longer the session's policy.
func (s *server) reloadBase() (*profiles.Profile, error) {
	request := s.request
	request.NoSaved = true
	base, err := options.LoadProfile(request)
	if err == nil && !slices.Equal(base.Policy(), s.policy) {
		err = fault.New("the profile's files have changed since session "+s.name+" began", fixChangedFiles(s.name))
	}
	return base, err
}

func fixChangedFiles(session string) string {
	return "change them back, or cordon session stop " + session
}

// followSaved gives the session what cordon allow has saved since, and takes away what it has removed.
func (s *server) followSaved() error {
	s.granting.Lock()
	defer s.granting.Unlock()
	saved, err := profiles.Saved(s.request)
	if err != nil || slices.Equal(saved, s.saved) {
		return err
	}
	request := s.request
	s.mu.Lock()
	defer s.mu.Unlock()
	request.Flags = slices.Concat(request.Flags, s.grants)
	profile, err := options.LoadProfile(request)
	if err != nil {
		return err
	}
	added, removed := sessionFlagsNotIn(profile.Saved, s.profile.Saved), sessionFlagsNotIn(s.profile.Saved, profile.Saved)
	var result supervisor.Result
	defer func() { s.keepNotes(result) }()
	changed := slices.Concat(added, removed)
	mustWait := len(changed) > 0 && len(removed) == 0 && s.users > 0 && !s.takesAtOnce(added)
	if len(changed) > 0 && !mustWait {
		// Only the new plan shows whether a request rule takes a rebuild.
		err = s.regrant(s.grants, changed, len(removed) == 0, &result)
		mustWait = fault.KindOf(err) == fault.Busy
	}
	if mustWait {
		result.AddNotes(fault.New("session "+s.name+" gets "+profiles.Fix(added).String()+" only when nothing runs in it",
			"wait for its commands and jobs, or see cordon job list"))
		return nil
	}
	if err != nil {
		return err
	}
	s.saved = saved
	return nil
}

// sessionFlagsNotIn returns those of flags that others lacks, and that do not belong to a single command.
func sessionFlagsNotIn(flags, others []profiles.Flag) []profiles.Flag {
	return slices.DeleteFunc(slices.Clone(flags), func(f profiles.Flag) bool {
		return options.IsPerCommand(f) || slices.Contains(others, f)
	})
}
