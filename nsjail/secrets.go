package nsjail

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/internal/plan"
	"github.com/cordon/cordon/internal/scrub"
	"github.com/cordon/cordon/internal/store/secrets"
	"github.com/cordon/cordon/internal/store/state"
	"github.com/cordon/cordon/profiles"
)

// Secret names a stored secret. Only a command that is given it sees its value.
type Secret struct {
	// Name is the variable's.
	Name string
	// Home or Workspace keeps it to the commands that run there. With neither, it is for all of the user's.
	Home, Workspace string
	// Updated and KeyInKeyring are set by Secrets. A key that is not in the desktop keyring is in a file.
	Updated      time.Time
	KeyInKeyring bool
}

// Secrets lists the stored secrets. If some are damaged, it returns the others with the error.
func Secrets() ([]Secret, error) {
	entries, inKeyring, err := secretStore().List()
	list := make([]Secret, len(entries))
	for i, entry := range entries {
		list[i] = Secret{entry.Name, entry.Home, entry.Workspace, entry.Updated, inKeyring}
	}
	slices.SortFunc(list, func(a, b Secret) int {
		return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.Home, b.Home), cmp.Compare(a.Workspace, b.Workspace))
	})
	return list, err
}

// Set stores the value that ask returns, of 8 to 32,768 bytes. It does not ask if s is not valid.
func (s Secret) Set(ask func() (string, error)) error {
	id, err := s.id()
	if err != nil {
		return err
	}
	if info, err := os.Stat(id.Workspace); id.Workspace != "" && (err != nil || !info.IsDir()) {
		return fault.New(fmt.Sprintf("the workspace %s is not a folder", id.Workspace), "create it, or name another with --workspace")
	}
	value, err := ask()
	if err != nil {
		return err
	}
	return secretStore().Set(id, value)
}

// Remove forgets the secret.
func (s Secret) Remove() error {
	id, err := s.id()
	if err != nil {
		return err
	}
	return secretStore().Remove(id)
}

func (s Secret) id() (id secrets.ID, err error) {
	id = secrets.ID{Name: s.Name, Scope: secrets.Scope{Home: s.Home}}
	if s.Workspace != "" {
		_, request, err := Options{Workspace: s.Workspace}.locate()
		id.Workspace = request.Workspace
		if err != nil {
			// A workspace that is gone can still have secrets to remove.
			if id.Workspace, err = filepath.Abs(s.Workspace); err != nil {
				return id, err
			}
		}
	}
	return id, id.Check()
}

// HasSecret reports whether a command with these options could be given the secret.
func (o Options) HasSecret(name string) (bool, error) {
	within, err := o.secretScope()
	if err != nil {
		return false, err
	}
	return secretStore().Has(name, within)
}

// SetSecret stores what a person typed, less the spaces around it, in the
// narrowest scope that serves these options: their home, or else their workspace.
func (o Options) SetSecret(name, value string) error {
	scope, err := o.secretScope()
	if err != nil {
		return err
	}
	if scope.Home != "" {
		scope.Workspace = ""
	}
	return secretStore().Set(secrets.ID{Name: name, Scope: scope}, strings.TrimSpace(value))
}

func (o Options) secretScope() (secrets.Scope, error) {
	profile, host, err := o.load()
	if err != nil {
		return secrets.Scope{}, err
	}
	return secretScope(profile, host)
}

// secretScope says where a command runs. One in a home has no workspace unless the user attached it.
func secretScope(profile *profiles.Profile, host plan.Host) (within secrets.Scope, err error) {
	within.Home = profile.Home
	if within.Home == "" || host.Attached {
		within.Workspace, err = filepath.EvalSymlinks(host.Workspace)
	}
	return within, err
}

func secretStore() secrets.Store { return secrets.Store{StatePath: state.Path(home())} }

// loadSecrets decrypts the secrets that the profile names.
func loadSecrets(profile *profiles.Profile, host plan.Host) ([]scrub.Secret, error) {
	if len(profile.Secrets) == 0 {
		return nil, nil
	}
	within, err := secretScope(profile, host)
	if err != nil {
		return nil, err
	}
	return secrets.Store{StatePath: host.StatePath}.Load(profile.Secrets, within)
}
