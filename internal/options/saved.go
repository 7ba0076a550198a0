package options

import (
	"github.com/cordon/cordon/internal/plan"
	"github.com/cordon/cordon/profiles"
)

// CheckSavable returns the request's flags as they would be saved, if a run could start with them, and its warnings.
func CheckSavable(host plan.Host, request profiles.Request) (flags []profiles.Flag, warnings []error, err error) {
	if flags, err = profiles.ToSave(request); err != nil {
		return nil, nil, err
	}
	// A file that is not trusted yet has no bearing on these flags.
	request.Flags, request.NoProject, request.NoSaved = flags, true, true
	profile, err := LoadProfile(request)
	if err != nil {
		return nil, nil, err
	}
	planned, err := plan.Make(profile, plan.Probe(profile, host))
	if err != nil {
		return nil, nil, err
	}
	return flags, planned.Warnings, nil
}
