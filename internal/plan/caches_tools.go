package plan

import (
	"bytes"
	"path"
	"slices"

	"github.com/cordon/cordon/internal/store/caches"
	"github.com/cordon/cordon/internal/store/state"
)

// Two tools choose their folder by what they can write or link, which the sandbox's mounts change. A variable tells them.

// maxPnpmSettings bounds what is read of a project's file.
const maxPnpmSettings = 1 << 20

// findPnpmStoreOnDisk has pnpm use the store that it keeps for projects on another file system than the home:
// .pnpm-store, in the topmost folder there that the user may write.
func (p *planner) findPnpmStoreOnDisk() {
	mount, store := p.files.at(p.project).MountID, ""
	if mount == p.files.at(p.home).MountID || !p.leavesPnpmStoreOpen() {
		return
	}
	for dir := p.project; dir != "/"; {
		dir = path.Dir(dir)
		if found := p.files.at(join(dir, ".pnpm-store")); found.IsDir() && found.UID == p.UID && found.MountID == mount {
			store = join(dir, ".pnpm-store")
		}
	}
	if store != "" {
		p.Plan.Env = setenv(p.Plan.Env, "pnpm_config_store_dir", store)
		p.Plan.Env = setenv(p.Plan.Env, "npm_config_store_dir", store) // up to pnpm 10
	}
}

// leavesPnpmStoreOpen reports whether nothing names pnpm's store. A variable would outrank the files that can.
func (p *planner) leavesPnpmStoreOpen() bool {
	if getenv(p.Plan.Env, "pnpm_config_store_dir") != "" || getenv(p.Plan.Env, "npm_config_store_dir") != "" {
		return false
	}
	return !slices.ContainsFunc([]string{
		p.project + "/pnpm-workspace.yaml", p.workspace + "/pnpm-workspace.yaml",
		state.XDG("XDG_CONFIG_HOME", p.Home, ".config") + "/pnpm/config.yaml",
	}, func(spelled string) bool {
		found := p.resolve(spelled)
		if !found.file.IsRegular() {
			return false
		}
		text, _, _ := local.Peek(found.path, maxPnpmSettings) // nor could pnpm read it, then
		return bytes.Contains(text, []byte("storeDir"))
	})
}

// moveGemHome gives Bundler a private folder to install in. Its own choice is Ruby's installation, which is read-only.
// The gems that are there stay on Ruby's search path.
func (p *planner) moveGemHome() {
	const folder = "/.local/share/gem/cordon"
	if getenv(p.Plan.Env, "GEM_HOME") != "" || !p.inPrivateHome(p.home+folder) && p.linked.holder(p.home) == nil {
		return
	}
	if p.files.at(p.project+"/Gemfile").Exists() || p.files.at(p.workspace+"/Gemfile").Exists() {
		p.Plan.Env = setenv(p.Plan.Env, "GEM_HOME", p.Home+folder)
	}
}

// pointToolsAt sets the variable that a cache's tool needs in order to use it.
func (p *planner) pointToolsAt(c cacheFolder) {
	onHost := c.found.file.Exists()
	switch {
	case c.Traits&caches.PnpmStore != 0:
		// No hard link leads from the workspace to the home, so pnpm 12 would start an empty store in the workspace.
		if (onHost || p.files.at(p.project+"/package.json").Exists() || p.files.at(p.workspace+"/package.json").Exists()) &&
			p.leavesPnpmStoreOpen() {
			p.Plan.Env = setenv(p.Plan.Env, "pnpm_config_store_dir", c.rule.text)
		}
	case c.Traits&caches.CondaRoot != 0 && (onHost || c.Traits&caches.IfPresent == 0):
		// Unlike conda, mamba does not turn to this folder by itself when the installation's own is read-only.
		if getenv(p.Plan.Env, "CONDA_ENVS_DIRS") == "" && getenv(p.Plan.Env, "CONDA_ENVS_PATH") == "" &&
			!p.writable(path.Dir(c.Path)+"/envs") {
			p.Plan.Env = setenv(p.Plan.Env, "CONDA_ENVS_DIRS", p.Home+"/.conda/envs")
		}
	}
}
