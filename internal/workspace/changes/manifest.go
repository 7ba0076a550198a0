package changes

import (
	"errors"
	"fmt"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/internal/fsat"
	"github.com/cordon/cordon/internal/wire"
)

const (
	manifestFile = "manifest"
	// formatVersion is the first field of each manifest. Version 1 has no attributes, no steps made
	// in place and nothing for redo. Version 2 has nothing of journals: each old version has a blob, and each file
	// a digest. Both are read as they are, and written as the present version.
	formatVersion = 3
	maxManifest   = 1 << 30
)

// manifest lists the fields that it has in a version of the format.
type manifest interface {
	fields(c *wire.Codec, version int)
}

// versioned puts the format's version before a manifest.
type versioned struct {
	version int
	body    manifest
}

func (v *versioned) Fields(c *wire.Codec) {
	wire.Number(c, &v.version)
	if v.version >= 1 && v.version <= formatVersion {
		v.body.fields(c, v.version)
	}
}

func (s *Store) writeManifest(name string, m manifest) error {
	data, err := wire.Encode(&versioned{formatVersion, m})
	if err != nil {
		return err
	}
	if len(data) > maxManifest {
		return fmt.Errorf("the list of changes is larger than %d GiB", maxManifest>>30)
	}
	if err := s.dir.RemoveAll(name); err != nil {
		return err
	}
	return s.dir.WriteFile(name, data, 0o600)
}

// save puts a folder's manifest on disk, whole or not at all. The store's paths that it needs reach the disk first.
func (s *Store) save(folder string, m manifest, needs ...string) error {
	name := folder + "/" + manifestFile
	draft := name + ".new"
	if err := s.writeManifest(draft, m); err != nil {
		return err
	}
	if err := s.dir.Sync(append(needs, draft)...); err != nil {
		return err
	}
	if err := unix.Renameat(int(s.dir), draft, int(s.dir), name); err != nil {
		return err
	}
	return s.dir.Sync(folder)
}

// load reads a folder's manifest, and reports whether there is one.
func (s *Store) load(folder string, m manifest) (bool, error) {
	data, err := s.dir.ReadFile(folder+"/"+manifestFile, maxManifest)
	if fsat.Absent(err) {
		return false, nil
	}
	stored := versioned{body: m}
	if err == nil {
		err = wire.Decode(data, &stored)
	}
	if err == nil && stored.version == 0 {
		err = errors.New("it has no format version")
	}
	if stored.version > formatVersion {
		cause := fmt.Sprintf("%s has format version %d, and this cordon reads up to %d", s.path(folder), stored.version, formatVersion)
		return false, fault.New(cause, "upgrade cordon")
	}
	if err != nil {
		return false, s.damaged(folder, err)
	}
	return true, nil
}

func (s *Store) damaged(folder string, cause error) error {
	return fault.WithFix(fmt.Errorf("%s is damaged: %w", s.path(folder), cause), "save what you need from that folder, and remove it")
}
