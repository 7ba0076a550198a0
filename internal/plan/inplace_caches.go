package plan

import (
	"cmp"
	"net/url"
	"path"
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/fsat"
	"github.com/cordon/cordon/internal/sandbox/landlock"
	"github.com/cordon/cordon/internal/store/caches"
	"github.com/cordon/cordon/profiles"
)

// With no overlay a private cache starts empty. The tools that can read a second cache get the host's as that.

// addCacheInPlace has a cache in the private folder that stands for its path. If none does, a variable must move it.
func (p *planner) addCacheInPlace(c cacheFolder, v view) {
	onHost, holder := c.found.file.Exists(), p.linked.holder(c.Path)
	p.warnOfCache(c, "starts empty: the landlock engine has no overlay", "use --engine namespaces, or use read")
	if c.Traits&caches.Readable != 0 && v.granted != accessHidden {
		p.showReadOnly(c)
	} else if v.access() >= accessRead {
		p.emptyUnwanted(c)
	}
	switch {
	case c.Traits&(caches.Installed|caches.Readable) == caches.Installed|caches.Readable && onHost:
		// These hold programs, which a run with no network could not fetch again.
		p.installedCaches = append(p.installedCaches, c)
	case holder != nil && v.granted != accessHidden && v.by.key != toolchainKey && !p.inProject(c.Path):
		p.ownCaches = append(p.ownCaches, c.Path)
		p.showLinks(c.found)
		if c.Traits&caches.Cold == 0 {
			p.Caches.MarkDisposable(c.Path)
		}
		if holder.isHome && (onHost || c.Traits&caches.IfPresent == 0) {
			p.keptFolders = append(p.keptFolders, p.cacheTop(c.Path))
		}
		if c.Value != "" {
			p.Plan.Env = setenv(p.Plan.Env, c.Variable, c.Value)
		}
	case c.Traits&(caches.IfPresent|caches.CondaRoot) == 0 && c.Variable != "XDG_DATA_HOME":
		p.movedCaches = append(p.movedCaches, c)
	}
}

// emptyUnwanted takes the logins out of a cache that is in sight as part of a toolchain, as conda's packages are.
func (p *planner) emptyUnwanted(c cacheFolder) {
	if c.found.file.UID != p.UID || !p.showsOnlyNeeded() {
		return
	}
	for _, unwanted := range p.unwantedIn(c) {
		if p.files.at(unwanted).IsDir() {
			p.showEmpty("a cache's logs", unwanted)
		} else {
			p.supplyCopy(&rule{key: "cache", text: unwanted, origin: "an empty copy"}, unwanted, "")
		}
	}
}

// redirectCaches comes after the variables lead to the private folders.
func (p *planner) redirectCaches() {
	if !p.profile.Caches {
		return
	}
	get := func(name string) string { return getenv(p.Plan.Env, name) }
	set := func(name, value string) { p.Plan.Env = setenv(p.Plan.Env, name, value) }
	var moved []string
	maven := "-Djava.io.tmpdir=" + get("TMPDIR")
	for _, c := range p.movedCaches {
		name := c.Variable
		switch {
		case name == "YARN_CACHE_FOLDER" && c.Value == "": // Yarn 2 would take that one over its project's own cache
			name = "XDG_CACHE_HOME"
		case strings.HasSuffix(c.rule.text, "/.m2/repository"):
			maven += " -Dmaven.repo.local=" + p.letWrite(p.Caches.ByVariable("MAVEN_OPTS"))
		}
		if name != "" && !slices.Contains(moved, name) {
			moved = append(moved, name)
			set(name, p.letWrite(p.Caches.ByVariable(name)))
		}
	}
	for _, c := range p.installedCaches {
		if slices.Contains(moved, "XDG_CACHE_HOME") && c.Value == "" && c.Variable != "" && c.Variable != "XDG_DATA_HOME" {
			set(c.Variable, c.rule.text)
		}
	}
	for name, other := range map[string]string{"npm_config_cache": "NPM_CONFIG_CACHE", "pnpm_config_store_dir": "npm_config_store_dir"} {
		if slices.Contains(moved, name) && get(other) != "" {
			set(other, get(name))
		}
	}
	// Java takes the home from the account.
	if home := p.linked.inside(p.home); home != p.home {
		maven += " -Duser.home=" + home
		set("GRADLE_USER_HOME", cmp.Or(get("GRADLE_USER_HOME"), home+"/.gradle"))
	}
	if repository := p.Home + "/.m2/repository"; p.isReadableFolder(repository) {
		maven += " -Dmaven.repo.local.tail=" + repository
	}
	// Maven splits this variable at spaces, and the user's own options come last to win.
	if !strings.ContainsAny(p.StatePath+p.Home+get("TMPDIR"), " \t\n") {
		set("MAVEN_OPTS", strings.TrimSpace(maven+" "+get("MAVEN_OPTS")))
	}
	gradle := cmp.Or(getenv(p.inherited, "GRADLE_USER_HOME"), p.Home+"/.gradle") + "/caches"
	if p.isReadableFolder(gradle+"/modules-2") && get("GRADLE_RO_DEP_CACHE") == "" && !p.writable(p.resolve(gradle).path) {
		set("GRADLE_RO_DEP_CACHE", gradle)
	}
	p.offerGoModules()
}

// goSetting returns one of Go's settings as the host has it.
func (p *planner) goSetting(name string) string {
	_, rest, _ := strings.Cut("\n"+p.goSettings, "\n"+name+"=")
	value, _, _ := strings.Cut(rest, "\n")
	return cmp.Or(getenv(p.inherited, name), value)
}

// offerGoModules makes a proxy of the host's modules. That knows only some versions, so a real one comes first.
func (p *planner) offerGoModules() {
	goPath, _, _ := strings.Cut(p.goSetting("GOPATH"), ":")
	modules := path.Join(cmp.Or(p.goSetting("GOMODCACHE"), cmp.Or(goPath, p.Home+"/go")+"/pkg/mod"), "cache/download")
	if !path.IsAbs(modules) || !p.isReadableFolder(modules) || p.writable(p.resolve(modules).path) {
		return
	}
	own := (&url.URL{Scheme: "file", Path: modules}).String()
	proxies := cmp.Or(p.goSetting("GOPROXY"), "https://proxy.golang.org,direct")
	first := proxies[:strings.IndexAny(proxies+",", ",|")]
	if first != "off" && first != "direct" && !p.isOffline() {
		// It is asked again afterwards, so that its refusal of a module still ends the search.
		own = first + "|" + own
	}
	p.Plan.Env = setenv(p.Plan.Env, "GOPROXY", own+","+proxies)
}

func (p *planner) isOffline() bool {
	return p.givenProfile.Network == profiles.NetworkNone && len(p.givenProfile.HostPorts) == 0
}

func (p *planner) isReadableFolder(spelled string) bool {
	found := p.resolve(spelled)
	return found.file.IsDir() && !fsat.Within(found.path, p.StatePath) && p.rightsAt(found.path)&landlock.Read == landlock.Read
}
