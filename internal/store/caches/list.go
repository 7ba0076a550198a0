// Package caches gives each project private build caches that start from the host's and never change them, and bounds
// the disk that they take. It runs on the host. What the caches hold was written by sandboxes: it is moved about by
// descriptor and never read.
package caches

import (
	"os"
	"path/filepath"
	"strings"

	"github.com/cordon/cordon/internal/store/state"
	"github.com/cordon/cordon/internal/tilde"
)

// Traits say how a cache differs from the usual one.
type Traits uint8

// The traits.
const (
	// IfPresent is never made: its tool would prefer it to the usual folder, or it belongs to an installation.
	IfPresent Traits = 1 << iota
	// Installed holds programs. Where no overlay can take it, it is better read-only than empty.
	Installed
	// Readable is of use to its tool even read-only, where there are no mounts.
	Readable
	// Cold holds a tool's logs or state. It is writable, and never starts with the host's files.
	Cold
	// PnpmStore and CondaRoot, the packages of an installation, are the caches whose tools need a variable set.
	PnpmStore
	CondaRoot
)

// tool says where one tool keeps what it can fetch or build again.
type tool struct {
	name string
	// places are tried in order. The first that starts with ~, or with a variable that is set, is the tool's folder.
	places []string
	// warm and cold name folders in that one. With neither, it is a cache as a whole.
	warm, cold []string
	// except are patterns for the host's logs and logins in each warm folder.
	except []string
	traits Traits
}

// condaURLs are where conda and mamba note each download's address, which may hold a channel's token.
var condaURLs = []string{"urls", "urls.txt"}

// tools are those whose caches need no entry in cachePaths.
// Bundler downloads the gems of a source with a login once more: its cache has the user name in its key, and the
// sandbox's settings lack that.
var tools = []tool{
	{name: "Go", places: []string{"$GOCACHE", "$XDG_CACHE_HOME/go-build", "~/.cache/go-build"}},
	{name: "Go", places: []string{"$GOPATH/pkg", "~/go/pkg"}, traits: Readable},
	{name: "Go", places: []string{"$GOMODCACHE"}, traits: Readable},
	{name: "npm", places: []string{"$npm_config_cache", "$NPM_CONFIG_CACHE", "~/.npm"}, except: []string{"_logs"}},
	{name: "npm", places: []string{"$XDG_CACHE_HOME/node-gyp", "~/.cache/node-gyp"}},
	{
		name: "Corepack", places: []string{"$COREPACK_HOME", "$XDG_CACHE_HOME/node/corepack", "~/.cache/node/corepack"},
		traits: Installed | Readable,
	},
	{name: "pnpm", places: []string{
		"$pnpm_config_store_dir", "$npm_config_store_dir", "$PNPM_HOME/store", "$XDG_DATA_HOME/pnpm/store", "~/.local/share/pnpm/store",
	}, traits: PnpmStore},
	{name: "pnpm", places: []string{"$XDG_CACHE_HOME/pnpm", "~/.cache/pnpm"}},
	{name: "Yarn", places: []string{"$YARN_CACHE_FOLDER", "$XDG_CACHE_HOME/yarn", "~/.cache/yarn"}},
	{name: "Yarn", places: []string{"$YARN_GLOBAL_FOLDER", "$XDG_DATA_HOME/yarn/berry", "~/.yarn/berry"}},
	{name: "Bun", places: []string{
		"$BUN_INSTALL_CACHE_DIR", "$BUN_INSTALL/install/cache", "$XDG_CACHE_HOME/.bun/install/cache", "~/.bun/install/cache",
	}},
	{
		name: "Deno", places: []string{"$DENO_DIR", "$XDG_CACHE_HOME/deno", "~/.cache/deno"},
		warm: []string{"remote", "npm", "gen"}, cold: []string{"location_data"},
	},
	{name: "Deno", places: []string{"$DENO_DIR/deps", "$XDG_CACHE_HOME/deno/deps", "~/.cache/deno/deps"}, traits: IfPresent},
	{name: "pip", places: []string{"$PIP_CACHE_DIR", "$XDG_CACHE_HOME/pip", "~/.cache/pip"}},
	{name: "uv", places: []string{"$UV_CACHE_DIR", "$XDG_CACHE_HOME/uv", "~/.cache/uv"}},
	{
		name: "poetry", places: []string{"$POETRY_CACHE_DIR", "$XDG_CACHE_HOME/pypoetry", "~/.cache/pypoetry"},
		warm: []string{"cache", "artifacts"}, cold: []string{"virtualenvs"},
	},
	{name: "conda", places: []string{"$CONDA_PKGS_DIRS", "~/.conda/pkgs"}, except: condaURLs, traits: Installed},
	{name: "conda", places: []string{"~/.conda/envs"}, traits: Cold},
	{name: "conda", places: []string{"$CONDA_EXE/../../pkgs"}, except: condaURLs, traits: IfPresent | Installed | CondaRoot},
	{name: "conda", places: []string{"$MAMBA_ROOT_PREFIX/pkgs"}, except: condaURLs, traits: Installed | CondaRoot},
	{
		name: "conda", places: []string{"~"}, except: condaURLs, traits: IfPresent | Installed | CondaRoot,
		warm: []string{
			"miniforge3/pkgs", "mambaforge/pkgs", "miniconda3/pkgs", "anaconda3/pkgs", "micromamba/pkgs", ".mamba/pkgs",
			".local/share/mamba/pkgs",
		},
	},
	{name: "cargo", places: []string{"$CARGO_HOME", "~/.cargo"}, warm: []string{"registry", "git"}},
	{name: "Maven", places: []string{"~/.m2/repository"}, traits: Readable},
	{name: "Maven", places: []string{"$MAVEN_USER_HOME/wrapper", "~/.m2/wrapper"}},
	{
		name: "Gradle", places: []string{"$GRADLE_USER_HOME", "~/.gradle"},
		warm: []string{"caches", "wrapper", "jdks"}, cold: []string{"daemon", "native", "workers", "notifications", ".tmp"},
		// The key to the variables that are stored in a project's configuration cache.
		except: []string{"[0-9]*/cc-keystore"}, traits: Readable,
	},
	{name: "NuGet", places: []string{"$NUGET_PACKAGES", "~/.nuget/packages"}},
	{
		name: "NuGet", places: []string{"$NUGET_HTTP_CACHE_PATH", "$XDG_DATA_HOME/NuGet", "~/.local/share/NuGet"},
		except: []string{"plugins-cache"}, // what the credential providers answered
	},
	{name: "RubyGems", places: []string{"$GEM_SPEC_CACHE"}},
	{name: "RubyGems", places: []string{"$XDG_CACHE_HOME/gem", "~/.cache/gem"}},
	{name: "RubyGems", places: []string{"$GEM_HOME"}, except: []string{"credentials"}, traits: Installed | Readable},
	{
		name: "RubyGems", places: []string{"$XDG_DATA_HOME/gem", "~/.local/share/gem"}, warm: []string{"ruby", "specs"},
		traits: Installed | Readable,
	},
	{name: "RubyGems", places: []string{"~/.gem"}, warm: []string{"ruby", "specs"}, traits: IfPresent | Installed | Readable},
	{name: "RubyGems", places: []string{"$BUNDLE_USER_CACHE", "$BUNDLE_USER_HOME/cache", "~/.bundle/cache"}},
	{name: "Composer", places: []string{"$COMPOSER_CACHE_DIR", "$COMPOSER_HOME/cache", "$XDG_CACHE_HOME/composer", "~/.cache/composer"}},
	{name: "Composer", places: []string{"~/.composer/cache"}, traits: IfPresent},
	// Its settings may hold a remote storage's password.
	{name: "ccache", places: []string{"$CCACHE_DIR", "$XDG_CACHE_HOME/ccache", "~/.cache/ccache"}, except: []string{"ccache.conf"}},
	{name: "ccache", places: []string{"~/.ccache"}, except: []string{"ccache.conf"}, traits: IfPresent},
	{
		name: "Playwright", places: []string{"$PLAYWRIGHT_BROWSERS_PATH", "$XDG_CACHE_HOME/ms-playwright", "~/.cache/ms-playwright"},
		except: []string{"mcp-*", "daemon"}, traits: Installed | Readable, // browser profiles, with their cookies
	},
}

// Folder is one cache.
type Folder struct {
	// Path is absolute, and may hold links.
	Path string
	// Except are patterns, relative to Path, for the host's files that do not come along.
	Except []string
	Traits Traits
	// Variable, if there is one, moves the tool's folder. Value is what it is, also if only Go's own file sets it.
	Variable, Value string
}

// Folders returns where the tools will look for their caches, given the variables that the command gets.
func Folders(home string, getenv func(string) string) []Folder {
	// "go env -w" keeps its settings here.
	goEnv, _ := os.ReadFile(state.XDG("XDG_CONFIG_HOME", home, ".config") + "/go/env")
	lookup := func(name string) string {
		value := getenv(name)
		if value == "" && strings.HasPrefix(name, "GO") {
			_, rest, _ := strings.Cut("\n"+string(goEnv), "\n"+name+"=")
			value, _, _ = strings.Cut(rest, "\n")
		}
		return folderIn(name, value)
	}
	folders := make([]Folder, 0, 64)
	for _, t := range tools {
		dir := t.folder(home, lookup)
		if !filepath.IsAbs(dir) {
			continue
		}
		var variable, value string
		if first := t.places[0]; first[0] == '$' {
			variable, _, _ = strings.Cut(first[1:], "/")
			value = lookup(variable)
		}
		if t.warm == nil && t.cold == nil {
			folders = append(folders, Folder{filepath.Clean(dir), t.except, t.traits, variable, value})
		}
		for _, name := range t.warm {
			folders = append(folders, Folder{filepath.Join(dir, name), t.except, t.traits, variable, value})
		}
		for _, name := range t.cold {
			folders = append(folders, Folder{filepath.Join(dir, name), nil, Cold, variable, value})
		}
	}
	return folders
}

// folderIn returns the folder that a tool takes a variable's value for, or "" if it ignores the value.
func folderIn(variable, value string) string {
	switch {
	case variable == "GOPATH":
		value, _, _ = strings.Cut(value, ":")
	case variable == "CONDA_PKGS_DIRS":
		value, _, _ = strings.Cut(value, ",")
	case strings.HasPrefix(variable, "XDG_") && !filepath.IsAbs(value):
		return ""
	}
	return value
}

func (t tool) folder(home string, lookup func(string) string) string {
	for _, place := range t.places {
		if tilde.Starts(place) {
			return tilde.Expand(place, home)
		}
		variable, _, _ := strings.Cut(place[1:], "/")
		if value := lookup(variable); value != "" {
			return value + place[1+len(variable):]
		}
	}
	return ""
}
