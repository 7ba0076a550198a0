package nsjail

import (
	"cmp"
	"os"
	"path/filepath"
	"time"

	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/internal/options"
	"github.com/cordon/cordon/internal/store/caches"
	"github.com/cordon/cordon/internal/store/state"
)

// DiskSize is a number of bytes on disk.
type DiskSize int64

func (s DiskSize) String() string { return caches.SizeText(int64(s)) }

// Cache describes one project's private caches and private home.
type Cache struct {
	// Project is its folder, or empty if that is not known.
	Project string `json:"project"`
	// Bytes is the disk that they take. StateBytes is the part of that which is no cache.
	Bytes      DiskSize  `json:"bytes"`
	StateBytes DiskSize  `json:"stateBytes"`
	LastUsed   time.Time `json:"lastUsed"`
	InUse      bool      `json:"inUse"`
}

// Caches measures the caches of every project, and returns them with the most recently used first.
func Caches() ([]Cache, error) { return describeCaches(caches.List) }

// CleanAllCaches removes every project's caches and private home, and returns them as they were. Those that are InUse stay.
func CleanAllCaches() ([]Cache, error) { return describeCaches(caches.CleanAll) }

// CleanCache removes the caches and the private home of the workspace's project, and refuses while they are in use.
// The folder may have gone. It returns them as they were; if there were none, only Project is set.
func (o Options) CleanCache() (Cache, error) {
	project, err := o.cachedProject()
	if err != nil {
		return Cache{}, err
	}
	found, err := describeCaches(func(store state.Dir) ([]caches.Store, error) { return caches.Clean(store, project) })
	if len(found) == 0 {
		return Cache{Project: project}, err
	}
	if found[0].InUse {
		err = fault.New("a sandbox is using the caches of "+project,
			"let it end first; cordon session list shows the sessions, and cordon session stop ends one")
	}
	return found[0], err
}

func (o Options) cachedProject() (string, error) {
	if _, err := os.Stat(cmp.Or(o.Workspace, ".")); err != nil {
		return filepath.Abs(o.Workspace)
	}
	host, _, err := options.Options(o).Locate()
	return host.Project, err
}

func describeCaches(find func(state.Dir) ([]caches.Store, error)) (list []Cache, err error) {
	err = withState(func(store state.Dir) error {
		found, err := find(store)
		for _, s := range found {
			list = append(list, Cache{s.Project, DiskSize(s.Bytes), DiskSize(s.StateBytes), s.LastUsed, s.InUse})
		}
		return err
	})
	return list, err
}
