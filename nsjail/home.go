package nsjail

import (
	"github.com/cordon/cordon/internal/options"
	"github.com/cordon/cordon/internal/store/homes"
	"github.com/cordon/cordon/internal/store/secrets"
	"github.com/cordon/cordon/internal/store/state"
)

// Home describes a sealed home.
type Home struct {
	Name string `json:"name"`
	// Path is the host folder that holds its files. Commands wrote them, links and all.
	Path string `json:"path"`
	// SharedPath is the host folder that it shares with all homes.
	SharedPath string `json:"sharedPath"`
	// Images are those in which it has installed packages, or changed other files.
	Images []string `json:"images"`
	InUse  bool     `json:"inUse"`
}

// Homes lists the user's sealed homes by name. With an error it still returns those that it could read.
func Homes() (list []Home, err error) {
	list = []Home{}
	err = withState(func(store state.Dir) error {
		found, err := homes.List(store)
		for _, h := range found {
			list = append(list, Home{h.Name, homes.Files(store.Path, h.Name), homes.Shared(store.Path), h.Images, h.InUse})
		}
		return err
	})
	return list, err
}

// ResetHome drops what a home has installed in its images, and keeps its files. It refuses a home that is in use.
func ResetHome(name string) error {
	return withState(func(store state.Dir) error { return homes.Reset(store, name) })
}

// RemoveHome removes a home with all that it holds, and its secrets. It refuses a home that is in use.
func RemoveHome(name string) error {
	return withState(func(store state.Dir) error {
		if err := homes.Remove(store, name); err != nil {
			return err
		}
		return secrets.Store{StatePath: store.Path}.DropHome(name)
	})
}

func withState(act func(state.Dir) error) error {
	store, err := options.OpenState()
	if err != nil {
		return err
	}
	defer store.Close()
	return act(store)
}
