package supervisor

import (
	"encoding/pem"
	"errors"
	"fmt"
	"os"
	"slices"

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

// writeTrust fills those files before any command starts. It writes all that it can before it waits for the CA.
func (s *Sandbox) writeTrust() error {
	if len(s.Plan.Trust) == 0 {
		return nil
	}
	var drafts []*trustDraft
	defer func() {
		for _, draft := range drafts {
			_ = draft.file.Close() // each write has been checked
		}
	}()
	for _, file := range s.Plan.Trust {
		if file.Hashed {
			continue
		}
		draft, err := openTrustDraft(file)
		if err != nil {
			return err
		}
		drafts = append(drafts, draft)
		if _, err := draft.file.Write(draft.Head); err != nil {
			return trustError(err)
		}
	}
	text, err := s.proxy.Authority()
	if err != nil {
		return err
	}
	authority, _ := pem.Decode(text)
	for _, draft := range drafts {
		err = errors.Join(err, draft.finish(authority))
	}
	if err = errors.Join(err, s.writeHashed(authority)); err != nil {
		return trustError(err)
	}
	return nil
}

// trustDraft is one of the plan's Trust files while it lacks the CA.
type trustDraft struct {
	file  *os.File
	store []byte
	truststore.Extension
}

func openTrustDraft(file plan.TrustFile) (*trustDraft, error) {
	var joined []byte
	for _, store := range file.Stores {
		data, err := store.Read()
		if err != nil {
			return nil, fault.WithFix(fmt.Errorf("read the authorities that programs trust: %w", err), "run the command again")
		}
		joined = truststore.Join(joined, data)
	}
	fd, err := fsat.Host.Open(file.Path, unix.O_WRONLY|unix.O_APPEND, 0)
	if err != nil {
		return nil, trustError(err)
	}
	return &trustDraft{os.NewFile(uintptr(fd), file.Path), joined, truststore.Extend(joined)}, nil
}

// finish leaves the store as it was if there is no authority, as when a run can do without the companion.
func (d *trustDraft) finish(authority *pem.Block) error {
	if authority != nil {
		_, err := d.file.Write(d.Tail(authority))
		return err
	}
	if err := d.file.Truncate(0); err != nil {
		return err
	}
	_, err := d.file.Write(d.store)
	return err
}

func (s *Sandbox) writeHashed(authority *pem.Block) error {
	i := slices.IndexFunc(s.Plan.Trust, func(file plan.TrustFile) bool { return file.Hashed })
	if i < 0 || authority == nil {
		return nil
	}
	name, err := truststore.HashedName(authority)
	if err != nil {
		return err
	}
	return fsat.Host.WriteFile(s.Plan.Trust[i].Path+"/"+name, pem.EncodeToMemory(authority), 0o644)
}

func trustError(err error) error {
	return fault.WithFix(fmt.Errorf("give programs the run's CA: %w", err), "free some disk space")
}
