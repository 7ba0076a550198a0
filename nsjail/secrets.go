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
	"github.com/cordon/cordon/internal/options"
	"github.com/cordon/cordon/internal/store/secrets"
	"github.com/cordon/cordon/profiles"
)

// Secret names a stored secret. Only a command that is given it sees its value, and none does if it has Hosts.
type Secret struct {
	// Name is the variable's.
	Name string
	// Home or Workspace keeps it to the commands that run there, or below it in its project.
	// With neither, it is for all of the user's.
	Home, Workspace string
	// Hosts bind the secret for good: commands get a stand-in, and the proxy sends the value to these alone.
	// With none, Set keeps those that the secret had, unless Unbind is set.
	Hosts  []string
	Unbind bool
	// Updated and KeyInKeyring are set by Secrets. A key that is not in the desktop keyring is in a file.
	Updated      time.Time
	KeyInKeyring bool
}

// Secrets lists the stored secrets. If some are damaged, it returns the others with the error.
func Secrets() ([]Secret, error) {
	entries, inKeyring, err := options.SecretStore().List()
	list := make([]Secret, len(entries))
	for i, entry := range entries {
		list[i] = Secret{
			Name: entry.Name, Home: entry.Home, Workspace: entry.Workspace, Hosts: entry.Hosts,
			Updated: entry.Updated, KeyInKeyring: inKeyring,
		}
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
	hosts, err := profiles.SecretHosts(s.Hosts...)
	if err != nil {
		return err
	}
	if s.Unbind && len(hosts) > 0 {
		return fault.New("a secret cannot be both bound and unbound", "leave one of the two out")
	}
	value, err := ask()
	if err != nil {
		return err
	}
	return options.SecretStore().Set(id, value, secrets.Binding{Hosts: hosts, None: s.Unbind})
}

// Remove forgets the secret.
func (s Secret) Remove() error {
	id, err := s.id()
	if err != nil {
		return err
	}
	return options.SecretStore().Remove(id)
}

func (s Secret) id() (id secrets.ID, err error) {
	id = secrets.ID{Name: s.Name, Scope: secrets.Scope{Home: s.Home}}
	if s.Workspace != "" {
		_, request, err := options.Options{Workspace: s.Workspace}.Locate()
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
	return options.SecretStore().Has(name, within)
}

// SetSecret stores what a person typed, less the spaces around it, in the
// narrowest scope that serves these options: their home, or else their workspace. hosts are as in Secret.
func (o Options) SetSecret(name, value string, hosts ...string) error {
	hosts, err := profiles.SecretHosts(hosts...)
	if err != nil {
		return err
	}
	scope, err := o.secretScope()
	if err != nil {
		return err
	}
	scope.Project = ""
	if scope.Home != "" {
		scope.Workspace = ""
	}
	return options.SecretStore().Set(secrets.ID{Name: name, Scope: scope}, strings.TrimSpace(value), secrets.Binding{Hosts: hosts})
}

// LoadProfile is profiles.Load, and adds the hosts that the profile's stored secrets are bound to, as a run does.
func LoadProfile(request profiles.Request) (*profiles.Profile, error) {
	return options.LoadProfile(request)
}

func (o Options) secretScope() (secrets.Scope, error) {
	profile, host, err := options.Options(o).Load()
	if err != nil {
		return secrets.Scope{}, err
	}
	return options.SecretScope(profile, host)
}
