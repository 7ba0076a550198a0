package homes

import (
	"errors"
	"fmt"
	"path"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/internal/fsat"
	"github.com/cordon/cordon/internal/store/caches"
	"github.com/cordon/cordon/internal/store/images"
	"github.com/cordon/cordon/internal/store/state"
	"github.com/cordon/cordon/mounts"
)

const (
	// ephemeralDir holds the upper layers of the runs that have an image and no home.
	ephemeralDir = "systems-v1"
	// topDir is the mount point of a run's top layer.
	topDir = "top"
)

// SystemPath returns the host folder on which a run's image is mounted, with
// the changes of the home name. With no name, nothing is kept.
func SystemPath(statePath, name string, image images.Image) string {
	if name == "" {
		return statePath + "/" + ephemeralDir
	}
	return statePath + "/" + homesDir + "/" + name + "/" + systemsDir + "/" + systemName(image)
}

// Changes fit only the very image that they were made to, so its id is part of the name.
func systemName(image images.Image) string { return image.Name + "@" + image.ID() }

// System is one run's writable root.
type System struct {
	// Mounts must be applied before SystemPath is bound.
	Mounts []mounts.Op
	layers *caches.Layers
	image  fsat.Dir
}

// OpenSystem prepares the overlay of an image. home may be nil. top makes what
// cordon needs in the root: mount points, and files such as resolv.conf. They
// form a layer above all that earlier runs wrote, so no command can have
// spoiled them, and none of them stays. Close must follow.
func OpenSystem(store state.Dir, home *Home, image images.Image, top []mounts.Op) (*System, error) {
	if err := refuseFileSystem(store); err != nil {
		return nil, err
	}
	parent, target := store.Dir, SystemPath(store.Path, "", image)
	if home != nil {
		var err error
		if parent, err = home.dir.Make(systemsDir); err != nil {
			return nil, err
		}
		defer parent.Close()
		target = SystemPath(store.Path, home.name, image)
		if home.outdated(image) {
			return nil, fault.New(fmt.Sprintf("the image %s was replaced after the home %s installed packages in it",
				image.Name, home.name),
				"cordon home reset "+home.name+", which drops those packages and keeps the home's files")
		}
	}
	held, err := image.Hold(store)
	if err != nil {
		return nil, err
	}
	s := &System{image: held}
	if s.layers, err = caches.OpenLayers(parent, path.Base(target), home != nil); err != nil {
		held.Close()
		return nil, fmt.Errorf("open the layer over the image %s: %w", image.Name, err)
	}
	s.Mounts = []mounts.Op{
		{
			Kind: mounts.Tmpfs, Flags: mounts.OnHost | mounts.Create | mounts.Writable,
			Target: target + "/" + topDir, Mode: 0o755,
		},
	}
	for _, op := range top {
		op.Flags, op.Target = mounts.OnHost, s.Mounts[0].Target+op.Target
		s.Mounts = append(s.Mounts, op)
	}
	s.Mounts = append(s.Mounts, mounts.Op{
		Kind: mounts.Overlay, Flags: mounts.OnHost, Source: image.Root(store.Path), Target: target,
		// Without volatile, unmounting syncs the whole file system of the upper layer.
		Data: "userxattr,volatile,index=off,xino=off," +
			strings.Replace(s.layers.Options, "lowerdir=", "lowerdir="+topDir+":", 1),
	})
	return s, nil
}

// Close keeps what the run changed, if it had a home. The sandbox must have ended.
func (s *System) Close() error {
	defer s.image.Close()
	if err := s.layers.Close(); err != nil {
		return fmt.Errorf("put away this run's changes to the image: %w", err)
	}
	return nil
}

// refuseFileSystem names the cause where the kernel would say only "invalid argument".
func refuseFileSystem(store state.Dir) error {
	var fs unix.Statfs_t
	if err := unix.Fstatfs(int(store.Dir), &fs); err != nil {
		return err
	}
	if fs.Type == unix.OVERLAYFS_SUPER_MAGIC || fs.Type == unix.NFS_SUPER_MAGIC || fs.Type == unix.V9FS_MAGIC {
		return fault.New(store.Path+" is on a network file system or an overlay, which cannot hold a layer over an image",
			"set XDG_STATE_HOME to a folder on a local disk; in a container, on a volume")
	}
	return nil
}

func (h *Home) systems() (names []string) {
	entries, _ := h.dir.ListPath(systemsDir, fsat.NoLimit) // most homes have none
	for _, e := range entries {
		names = append(names, e.Name)
	}
	return names
}

func (h *Home) changed(system string) bool {
	layers, _ := caches.Finished(h.dir, systemsDir+"/"+system) // what cannot be read cannot be used either
	return len(layers) > 0
}

// outdated reports whether the home's changes are all to other versions of image.
func (h *Home) outdated(image images.Image) bool {
	for _, system := range h.systems() {
		if strings.HasPrefix(system, image.Name+"@") && system != systemName(image) && h.changed(system) {
			return !h.changed(systemName(image))
		}
	}
	return false
}

// EachLayer calls visit with each layer of what the home changed of an image, oldest first. No run may be using it.
func (h *Home) EachLayer(image images.Image, visit func(layer fsat.Dir) error) error {
	system := systemsDir + "/" + systemName(image)
	layers, err := caches.Finished(h.dir, system)
	for _, name := range layers {
		layer, openErr := h.dir.Sub(system + "/" + name)
		if err = errors.Join(err, openErr); err != nil {
			break
		}
		err = visit(layer)
		layer.Close()
	}
	return err
}
