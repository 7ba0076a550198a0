package options

import (
	"path/filepath"
	"slices"
	"strings"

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

// storedHosts returns the hosts that a stored secret is bound to, for a command with this profile.
func storedHosts(name string, profile *profiles.Profile, request profiles.Request) []string {
	within, err := SecretScope(profile, plan.Host{Workspace: request.Workspace, Project: request.Project, Attached: request.Attached})
	if err != nil {
		return nil // and the value cannot be loaded either
	}
	return secrets.Store{StatePath: request.StateDir}.Hosts(name, within)
}

func bindStored(profile *profiles.Profile, request profiles.Request) error {
	for _, secret := range profile.Secrets {
		if !secret.MayBeStored() {
			continue
		}
		if hosts := storedHosts(secret.Name, profile, request); len(hosts) > 0 {
			if err := profile.BindStored(secret.Name, hosts); err != nil {
				return err
			}
		}
	}
	return nil
}

func isPlainSecret(flag profiles.Flag) bool {
	return flag.Name == "secret" && !strings.Contains(flag.Value, "@")
}

// WithSecretHosts returns the options with NAME@HOST for each --secret NAME that turns out to be bound.
// That makes it part of a session's policy, and keeps it bound whatever is stored later.
func (o Options) WithSecretHosts() (Options, error) {
	if !slices.ContainsFunc(o.Flags, isPlainSecret) {
		return o, nil
	}
	profile, _, err := o.Load()
	if err != nil {
		return o, err
	}
	o.Flags = slices.Clone(o.Flags)
	for i, flag := range o.Flags {
		if isPlainSecret(flag) && profile.Secret(flag.Value).Bound() {
			o.Flags[i].Value += "@" + strings.Join(profile.Secret(flag.Value).HostNames(), ",")
		}
	}
	return o, nil
}
