package options

import (
	"path/filepath"

	"github.com/cordon/cordon/internal/plan"
	"github.com/cordon/cordon/internal/store/secrets"
	"github.com/cordon/cordon/internal/store/state"
	"github.com/cordon/cordon/profiles"
)

// SecretScope says where a command runs. One in a home has no workspace unless the user attached it.
func SecretScope(profile *profiles.Profile, host plan.Host) (within secrets.Scope, err error) {
	within.Home = profile.Home
	if within.Home == "" || host.Attached {
		within.Project = host.Project
		within.Workspace, err = filepath.EvalSymlinks(host.Workspace)
	}
	return within, err
}

func SecretStore() secrets.Store { return secrets.Store{StatePath: state.Path(UserHome())} }
