package supervisor

import (
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/internal/fsat"
	"github.com/cordon/cordon/internal/network/truststore"
	"github.com/cordon/cordon/internal/plan"
)

// createTrust makes the plan's Trust files empty, so that init can mount them while the proxy is making the CA.
func (s *Sandbox) createTrust() error {
	for _, file := range s.Plan.Trust {
		if file.Hashed {
			continue
		}
		if err := fsat.Host.WriteFile(file.Path, nil, 0o644); err != nil {
			return trustError(err)
		}
	}
	return nil
}

// writeTrust fills those files. It must come before any command starts.
func (s *Sandbox) writeTrust() error {
	if len(s.Plan.Trust) == 0 {
		return nil
	}
	contents := make([][]byte, len(s.Plan.Trust))
	for i, file := range s.Plan.Trust {
		for _, store := range file.Stores {
			data, err := store.Read()
			if err != nil {
				return fault.WithFix(fmt.Errorf("read the authorities that programs trust: %w", err), "run the command again")
			}
			contents[i] = truststore.Join(contents[i], data)
		}
	}
	authority, err := s.proxy.Authority()
	if err != nil {
		return err
	}
	for i, file := range s.Plan.Trust {
		if err := writeTrustFile(file, contents[i], authority); err != nil {
			return trustError(err)
		}
	}
	return nil
}

// writeTrustFile writes the store as it is if the proxy has no authority.
func writeTrustFile(file plan.TrustFile, store, authority []byte) error {
	if file.Hashed && authority == nil {
		return nil
	}
	if file.Hashed {
		name, err := truststore.HashedName(authority)
		if err != nil {
			return err
		}
		return fsat.Host.WriteFile(file.Path+"/"+name, authority, 0o644)
	}
	fd, err := fsat.Host.Open(file.Path, unix.O_WRONLY, 0)
	if err != nil {
		return err
	}
	out := os.NewFile(uintptr(fd), file.Path)
	_, err = out.Write(truststore.Add(store, authority))
	return errors.Join(err, out.Close())
}

func trustError(err error) error {
	return fault.WithFix(fmt.Errorf("give programs the run's CA: %w", err), "free some disk space")
}
