package client

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/internal/options"
	"github.com/cordon/cordon/internal/plan"
	"github.com/cordon/cordon/internal/scrub"
	"github.com/cordon/cordon/internal/store/secrets"
	"github.com/cordon/cordon/profiles"
)

// loadSecrets fetches the value of each of the profile's secrets. env is the variables that the command starts from.
func (t runPolicy) loadSecrets(ctx context.Context, env []string) (loaded []scrub.Secret, err error) {
	if len(t.profile.Secrets) == 0 {
		return nil, nil
	}
	within, err := options.SecretScope(t.profile, t.host)
	if err != nil {
		return nil, err
	}
	store := secrets.Store{StatePath: t.host.StatePath}
	var stored []string
	for _, secret := range t.profile.Secrets {
		from, err := secretSource(secret, store, within)
		if err != nil {
			return nil, err
		}
		var value string
		switch from {
		case profiles.FromStore:
			stored = append(stored, secret.Name)
			continue
		case profiles.FromEnv:
			value, err = secretVariable(secret, env, t.host.Env)
		default:
			value, err = t.runSecretCommand(ctx, secret.Command)
		}
		if err = cmp.Or(err, secrets.CheckValue(value, secret.Bound())); err != nil {
			return nil, aboutSecret(secret, err)
		}
		loaded = append(loaded, scrub.Secret{Name: secret.Name, Value: value})
	}
	if len(stored) == 0 {
		return loaded, nil
	}
	opened, err := store.Load(stored, within)
	for _, secret := range opened {
		if err := checkStored(*t.profile.Secret(secret.Name), secret); err != nil {
			return nil, err
		}
		loaded = append(loaded, secret.Secret)
	}
	return loaded, err
}

// CheckSecret returns where a run would get one of the profile's secrets, and the error that would stop it.
// It runs no program and decrypts nothing, so it does not know a stored value, or what a command would print.
func CheckSecret(secret profiles.Secret, profile *profiles.Profile, host plan.Host) (profiles.SecretSource, error) {
	within, err := options.SecretScope(profile, host)
	if err != nil {
		return secret.From, err
	}
	store := secrets.Store{StatePath: host.StatePath}
	from, err := secretSource(secret, store, within)
	if err != nil {
		return from, err
	}
	switch from {
	case profiles.FromStore:
		return from, store.Check(secret.Name, within)
	case profiles.FromEnv:
		value, err := secretVariable(secret, host.Env)
		return from, aboutSecret(secret, cmp.Or(err, secrets.CheckValue(value, secret.Bound())))
	}
	return from, aboutSecret(secret, runPolicy{profile: profile, host: host}.checkSecretCommand(secret.Command))
}

func aboutSecret(secret profiles.Secret, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("the secret %s (%s): %w", secret.Name, secret.Origin, err)
}

// fakeSecrets keeps the secrets in the plan, so that a probe meets the same refusals and the same proxy as a run.
func (t runPolicy) fakeSecrets() (fakes []scrub.Secret) {
	for _, secret := range t.profile.Secrets {
		fakes = append(fakes, scrub.Secret{Name: secret.Name, Value: "no-value-was-fetched-for-" + secret.Name})
	}
	return fakes
}

// secretsAtHand returns the values that need no fetching. A shell may have put one into a command that is refused.
func (t runPolicy) secretsAtHand(env []string) []scrub.Secret {
	known := slices.Clip(t.secrets)
	for _, secret := range t.profile.Secrets {
		if value, _ := secretVariable(secret, env, t.host.Env); secrets.CheckValue(value, false) == nil {
			known = append(known, scrub.Secret{Name: secret.Name, Value: value})
		}
	}
	return known
}

// secretSource says where the value comes from. Unless the profile says so, it never takes a variable for a secret
// with no host: the user may expect a stored one that is bound.
func secretSource(secret profiles.Secret, store secrets.Store, within secrets.Scope) (profiles.SecretSource, error) {
	if secret.From != profiles.FromDefault {
		return secret.From, nil
	}
	if !secret.Bound() {
		return profiles.FromStore, nil
	}
	stored, err := store.Has(secret.Name, within)
	if stored {
		return profiles.FromStore, nil
	}
	return profiles.FromEnv, err
}

// checkStored goes by the hosts that came with the value, since it may have been set again after the profile was loaded.
func checkStored(secret profiles.Secret, stored secrets.Opened) error {
	if len(stored.Hosts) > 0 {
		if err := secret.Within(stored.Hosts); err != nil {
			return err
		}
	}
	if err := secrets.CheckValue(stored.Value, secret.Bound()); err != nil {
		return fmt.Errorf("the secret %s: %w", secret.Name, err)
	}
	return nil
}

// secretVariable drops the spaces around the value, as cordon secret set does.
func secretVariable(secret profiles.Secret, envs ...[]string) (string, error) {
	for _, env := range envs {
		for _, variable := range slices.Backward(env) {
			if value, ok := strings.CutPrefix(variable, secret.Name+"="); ok && value != "" {
				return strings.TrimSpace(value), nil
			}
		}
	}
	if secret.From == profiles.FromEnv {
		return "", fault.New("its variable is not set, or is empty", "export "+secret.Name)
	}
	return "", fault.New("it is not stored, and its variable is not set",
		"export "+secret.Name+", or run cordon secret set "+secret.Name+" --host "+fault.ShellWord(strings.Join(secret.HostNames(), ",")))
}
