// Package images is the store of root file systems, in the state folder:
//
//	images/names/NAME   a record, in JSON
//	images/roots/ID/    the files, which never change
//	images/drafts/…     roots that are being made or removed
//
// It runs on the host. A launch imports it, so all that fetches and unpacks is
// in cordon-image. It trusts the records, and nothing in a root.
package images

import (
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/internal/fsat"
	"github.com/cordon/cordon/internal/store/state"
	"github.com/cordon/cordon/mounts"
)

const (
	version = 1

	storeDir  = "images"
	namesDir  = storeDir + "/names"
	rootsDir  = storeDir + "/roots"
	draftsDir = storeDir + "/drafts"

	maxRecord = 1 << 20
)

// Image is the record of one name.
type Image struct {
	Version int    `json:"version"`
	Name    string `json:"name"`
	// Digest identifies the contents: sha256: and 64 hex digits.
	Digest string `json:"digest"`
	// Source is a registry's reference with its digest, a file, or the base of a build.
	Source string `json:"source"`
	// Packages are what a build added.
	Packages []string `json:"packages,omitempty"`
	// Env holds the variables that the image sets.
	Env []string `json:"env,omitempty"`
	// Size is the bytes in its files.
	Size  int64     `json:"size"`
	Added time.Time `json:"added"`
}

// ID names the image's root.
func (i Image) ID() string { return strings.TrimPrefix(i.Digest, "sha256:") }

// Root returns the host folder that holds the image's files.
func (i Image) Root(statePath string) string { return statePath + "/" + rootsDir + "/" + i.ID() }

// ErrNoImage is in the error for a name that the store does not have.
var ErrNoImage = errors.New("there is no image named")

// CheckName refuses what --image would.
func CheckName(name string) error {
	const alphanumeric = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"
	if name == "" || len(name) > 128 || !strings.Contains(alphanumeric, name[:1]) ||
		strings.Trim(name, alphanumeric+"._-:") != "" {
		return fault.New(strconv.Quote(name)+" is not an image's name",
			`use up to 128 letters, digits and any of "._-:", starting with a letter or digit`)
	}
	return nil
}

// Find reads the record of a name. statePath holds no link.
func Find(statePath, name string) (image Image, err error) {
	if err := CheckName(name); err != nil {
		return image, err
	}
	path := statePath + "/" + namesDir + "/" + name
	text, err := fsat.Host.ReadFile(path, maxRecord)
	if fsat.Absent(err) {
		return image, fault.WithFix(fmt.Errorf("%w %s", ErrNoImage, name),
			"see cordon image list; add it with cordon image pull, import or build")
	} else if err == nil {
		err = json.Unmarshal(text, &image)
	}
	switch {
	case image.Version > version:
		return image, fault.WithFix(fmt.Errorf("the image %s has version %d, and %w %d",
			name, image.Version, errNewer, version), "upgrade cordon")
	case err == nil && (image.Name != name || len(image.ID()) != 64 || strings.Trim(image.ID(), "0123456789abcdef") != ""):
		err = errors.New("its name or digest is wrong")
	}
	if err != nil {
		return image, fault.WithFix(fmt.Errorf("cannot read the record of the image %s: %w", name, err),
			"cordon image remove "+name+", and add it again")
	}
	return image, nil
}

var errNewer = errors.New("this cordon reads version")

// Hold opens the image's root, which is not removed until that is closed.
func (i Image) Hold(store state.Dir) (fsat.Dir, error) {
	root, err := lock(store, rootsDir+"/"+i.ID(), unix.LOCK_SH)
	if fsat.Absent(err) {
		// A launch then reads the record again.
		return -1, fault.WithFix(fmt.Errorf("the files of the image %s are gone: %w", i.Name, mounts.ErrChanged),
			"add it again with cordon image pull, import or build")
	}
	return root, err
}

// lock opens and locks the folder that has the name once the lock is held.
func lock(store state.Dir, path string, how int) (fsat.Dir, error) {
	dir, err := store.Sub(path)
	if err != nil {
		return -1, err
	}
	err = state.Lock(dir, how)
	held, _ := dir.Stat("")
	if named, _ := store.Stat(path); err == nil && named.Identity != held.Identity {
		err = unix.ENOENT
	}
	if err != nil {
		dir.Close()
		return -1, err
	}
	return dir, nil
}
