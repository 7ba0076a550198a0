package client

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/internal/options"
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
		from := secret.From
		if from == profiles.FromDefault {
			if from, err = defaultSource(secret, store, within); err != nil {
				return nil, err
			}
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
			return nil, fmt.Errorf("the secret %s (%s): %w", secret.Name, secret.Origin, err)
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

// defaultSource never takes a variable for a secret with no host: the user may expect a stored one that is bound.
func defaultSource(secret profiles.Secret, store secrets.Store, within secrets.Scope) (profiles.SecretSource, error) {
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
