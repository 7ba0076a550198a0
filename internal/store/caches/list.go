// Package caches gives each workspace private build caches that start from
// the host's and never change them. It runs on the host. What the caches hold
// was written by sandboxes: it is moved about by descriptor and never read.
package caches

import (
	"os"
	"path/filepath"
	"strings"

	"github.com/cordon/cordon/internal/store/state"
	"github.com/cordon/cordon/internal/tilde"
)

// Cache is a folder in which a tool keeps what it can fetch or build again.
type Cache struct {
	Tool string
	// Variable, if set, names the folder that Below is in; else Default does.
	Variable, Default, Below string
}

// All lists the caches. In Default, ~ is the home and $CACHE is XDG_CACHE_HOME.
// A tool's own folder is not listed whole where it also holds a login.
var All = []Cache{
	{"Go", "GOCACHE", "$CACHE/go-build", ""},
	{"Go", "GOPATH", "~/go", "pkg"},
	{"Go", "GOMODCACHE", "", ""},
	{"npm", "npm_config_cache", "~/.npm", ""},
	{"npm", "NPM_CONFIG_CACHE", "", ""},
	{"npm", "", "$CACHE/node-gyp", ""},
	{"pip", "PIP_CACHE_DIR", "$CACHE/pip", ""},
	{"uv", "UV_CACHE_DIR", "$CACHE/uv", ""},
	{"cargo", "CARGO_HOME", "~/.cargo", "registry"},
	{"cargo", "CARGO_HOME", "~/.cargo", "git"},
	{"Maven", "", "~/.m2", "repository"},
	{"Maven", "MAVEN_USER_HOME", "~/.m2", "wrapper"},
	{"Gradle", "GRADLE_USER_HOME", "~/.gradle", "caches"},
	{"Gradle", "GRADLE_USER_HOME", "~/.gradle", "wrapper"},
	{"Gradle", "GRADLE_USER_HOME", "~/.gradle", "native"},
	{"Gradle", "GRADLE_USER_HOME", "~/.gradle", "daemon"},
	{"Gradle", "GRADLE_USER_HOME", "~/.gradle", "workers"},
	{"Gradle", "GRADLE_USER_HOME", "~/.gradle", "jdks"},
	{"Gradle", "GRADLE_USER_HOME", "~/.gradle", "notifications"},
	{"Gradle", "GRADLE_USER_HOME", "~/.gradle", ".tmp"},
}

// Paths returns where the tools will look for their caches, given the
// variables that the command gets.
func Paths(home string, getenv func(string) string) []string {
	cacheHome := getenv("XDG_CACHE_HOME")
	if !filepath.IsAbs(cacheHome) {
		cacheHome = home + "/.cache"
	}
	// "go env -w" keeps its settings here.
	goEnv, _ := os.ReadFile(state.XDG("XDG_CONFIG_HOME", home, ".config") + "/go/env")
	var paths []string
	for _, cache := range All {
		dir := getenv(cache.Variable)
		if _, rest, found := strings.Cut("\n"+string(goEnv), "\n"+cache.Variable+"="); found && dir == "" {
			dir, _, _ = strings.Cut(rest, "\n")
		}
		if cache.Variable == "GOPATH" {
			dir, _, _ = strings.Cut(dir, ":")
		}
		if tilde.Starts(cache.Default) && dir == "" {
			dir = tilde.Expand(cache.Default, home)
		} else if rest, ok := strings.CutPrefix(cache.Default, "$CACHE"); ok && dir == "" {
			dir = cacheHome + rest
		}
		if filepath.IsAbs(dir) {
			paths = append(paths, filepath.Join(dir, cache.Below))
		}
	}
	return paths
}
