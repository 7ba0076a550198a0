package caches

import (
	"path"
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/fsat"
	"github.com/cordon/cordon/internal/store/state"
)

// A project's first private home with links takes over the folders of Layout.ByVariable, so that it starts warm.

// usualPlaces has, for each path in such a folder, where its tool looks in a home. A folder comes before those in it.
var usualPlaces = [][2]string{
	{"GOCACHE", ".cache/go-build"},
	{"GOPATH/pkg", "go/pkg"},
	{"GOMODCACHE", "go/pkg/mod"},
	{"npm_config_cache", ".npm"},
	{"PIP_CACHE_DIR", ".cache/pip"},
	{"UV_CACHE_DIR", ".cache/uv"},
	{"CARGO_HOME", ".cargo"},
	{"GRADLE_USER_HOME", ".gradle"},
	{"MAVEN_OPTS", ".m2/repository"},
}

// heir returns the name of the run's private home if that is the one. An agent's takes nothing from other runs.
func (l *Layout) heir() string {
	if !l.hasLinkedHome || l.owner != linksOwner(0) {
		return ""
	}
	return l.HomeName()
}

func (m *migration) adopts() bool {
	return m.heir != "" && !slices.Contains(m.names, m.heir) && slices.Contains(m.names, state.Key("$GOCACHE"))
}

// adopt needs the store to be idle.
func (m *migration) adopt() {
	for _, place := range usualPlaces {
		variable, below, _ := strings.Cut(place[0], "/")
		// What cannot be moved is fetched again.
		_ = inFolderOf(m.store, path.Join(state.Key("$"+variable), below), func(dir fsat.Dir, name string) error {
			if found, err := dir.Stat(name); !found.IsDir() {
				return err
			}
			into, err := makeAll(m.store, path.Dir(m.heir+"/"+place[1]))
			if err != nil {
				return err
			}
			defer into.Close()
			return dir.Rename(name, into, path.Base(place[1]))
		})
	}
}
