package plan

import (
	"cmp"
	"net/url"
	"path"
	"strings"

	"github.com/cordon/cordon/internal/guard"
	"github.com/cordon/cordon/internal/sandbox/landlock"
	"github.com/cordon/cordon/internal/store/caches"
)

// letWrite grants a folder of cordon's own. Landlock lets a path pass through the closed ones above it.
func (p *planner) letWrite(dir string) string {
	p.ruleset.Rules = append(p.ruleset.Rules, landlock.Rule{Path: dir, Rights: landlock.Write})
	return dir
}

// writableInPlace reports whether a variable's folder is one that the command may write anyway.
func (p *planner) writableInPlace(dir string) bool {
	return path.IsAbs(dir) && p.rightsAt(p.resolve(dir).path)&landlock.Write == landlock.Write
}

// redirectTemp gives the command a temporary folder that ends with the run.
func (p *planner) redirectTemp() {
	if !p.writableInPlace(getenv(p.Plan.Env, "TMPDIR")) {
		p.Scratch = append(p.Scratch, "tmp")
		p.Plan.Env = setenv(p.Plan.Env, "TMPDIR", p.letWrite(guard.ScratchPath(p.StatePath, p.RunID, "tmp")))
	}
	if getenv(p.Plan.Env, "CHROME_CONFIG_HOME") == "/tmp" {
		p.Plan.Env = setenv(p.Plan.Env, "CHROME_CONFIG_HOME", getenv(p.Plan.Env, "TMPDIR"))
	}
}

// showCacheInPlace lets a tool read the host's cache, if it can use one that it cannot write.
func (p *planner) showCacheInPlace(c cacheFolder) {
	p.warnOfCache(c, "has no effect: the landlock engine has no mounts", "use --engine namespaces, or remove the entry")
	if c.Traits&caches.Readable != 0 {
		p.showReadOnly(c)
	}
}

// toolFolders are the variables whose tools would not follow XDG_CACHE_HOME. Each gets a folder in that private one.
var toolFolders = []string{
	"pnpm_config_store_dir", "YARN_CACHE_FOLDER", "YARN_GLOBAL_FOLDER", "BUN_INSTALL_CACHE_DIR", "DENO_DIR", "POETRY_CACHE_DIR",
	"CONDA_PKGS_DIRS", "NUGET_PACKAGES", "NUGET_HTTP_CACHE_PATH", "GEM_SPEC_CACHE", "BUNDLE_USER_CACHE", "COMPOSER_CACHE_DIR",
	"CCACHE_DIR",
}

// redirectCaches points the tools at the project's private caches, which no
// mount can put in the place of the host's. Those that can read a second cache get the host's as that.
func (p *planner) redirectCaches() {
	if !p.profile.Caches {
		return
	}
	get := func(name string) string { return getenv(p.Plan.Env, name) }
	set := func(name, value string) { p.Plan.Env = setenv(p.Plan.Env, name, value) }
	private := func(name string) string { return p.letWrite(p.Caches.Plain("$" + name)) }
	readable := func(dir string) bool {
		found := p.resolve(dir)
		return found.file.IsDir() && p.rightsAt(found.path)&landlock.Read == landlock.Read
	}
	goPath, _, _ := strings.Cut(get("GOPATH"), ":")
	modules := cmp.Or(get("GOMODCACHE"), cmp.Or(goPath, p.Home+"/go")+"/pkg/mod") + "/cache/download"
	// Online, the variable would override a proxy that is set in Go's own file.
	if readable(modules) && (!p.Network.Shared || get("GOPROXY") != "") {
		set("GOPROXY", (&url.URL{Scheme: "file", Path: modules}).String()+","+cmp.Or(get("GOPROXY"),
			"https://proxy.golang.org,direct"))
	}
	if gradle := cmp.Or(get("GRADLE_USER_HOME"), p.Home+"/.gradle") + "/caches"; readable(gradle+"/modules-2") &&
		get("GRADLE_RO_DEP_CACHE") == "" {
		set("GRADLE_RO_DEP_CACHE", gradle)
	}
	for _, name := range []string{"GOCACHE", "GOPATH", "GOMODCACHE", "npm_config_cache", "PIP_CACHE_DIR", "UV_CACHE_DIR", "CARGO_HOME", "GRADLE_USER_HOME"} {
		if !p.writableInPlace(get(name)) {
			set(name, private(name))
		}
	}
	// These hold programs, which a run with no network could not fetch again.
	cacheHome := cmp.Or(get("XDG_CACHE_HOME"), p.Home+"/.cache")
	for _, kept := range [][2]string{{"PLAYWRIGHT_BROWSERS_PATH", "/ms-playwright"}, {"COREPACK_HOME", "/node/corepack"}} {
		if get(kept[0]) == "" && path.IsAbs(cacheHome) && p.resolve(cacheHome+kept[1]).file.IsDir() {
			set(kept[0], cacheHome+kept[1])
		}
	}
	if !p.writableInPlace(get("XDG_CACHE_HOME")) {
		cacheHome = private("XDG_CACHE_HOME")
		set("XDG_CACHE_HOME", cacheHome)
	}
	for _, name := range toolFolders {
		// Yarn 2 would take this one over its project's own cache.
		if !p.writableInPlace(get(name)) && (name != "YARN_CACHE_FOLDER" || get(name) != "") {
			set(name, cacheHome+"/"+name)
		}
	}
	if get("NPM_CONFIG_CACHE") != "" {
		set("NPM_CONFIG_CACHE", get("npm_config_cache"))
	}
	// Maven splits this variable at spaces, and the user's own options come last to win.
	if !strings.ContainsAny(p.StatePath+p.Home+get("TMPDIR"), " \t\n") {
		set("MAVEN_OPTS", strings.TrimSpace("-Dmaven.repo.local="+private("MAVEN_OPTS")+" -Dmaven.repo.local.tail="+p.Home+"/.m2/repository"+
			" -Djava.io.tmpdir="+get("TMPDIR")+" "+get("MAVEN_OPTS")))
	}
}
