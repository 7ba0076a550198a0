package policy

import (
	"slices"
	"strings"
	"sync"

	"github.com/cordon/cordon/internal/fault"
)

// Group is a set of hosts that one rule stands for.
type Group struct {
	// Name starts with @.
	Name  string
	Hosts []string
	// Requests are the request rules that Hosts are limited to.
	Requests []string
	// Redirects are request rules for where Hosts send downloads. They never limit a host that is allowed otherwise.
	// Each names one host and one port.
	Redirects []string

	// rules are Requests and Redirects, parsed.
	rules []RequestRule
}

const (
	registries = "@registries"
	githubRead = "@github:read"
)

// Anyone can receive an upload on shared storage and code hosts, such as storage.googleapis.com and github.com.
// So they are never among Hosts, and Redirects only read from them.
//
// @npm also serves pnpm, Yarn and Bun, and @pypi serves uv and Poetry. @node has node-gyp's headers, and @uv the
// Pythons that uv installs. Deno's npm: imports need @npm too, and Gradle's libraries need @maven.
var registryGroups = []Group{
	{Name: "@npm", Hosts: []string{"registry.npmjs.org", "registry.npmjs.com", "registry.yarnpkg.com", "repo.yarnpkg.com"}},
	{Name: "@node", Hosts: []string{"nodejs.org"}},
	{Name: "@deno", Hosts: []string{"jsr.io", "npm.jsr.io", "deno.land", "dl.deno.land"}},
	{
		Name: "@playwright", Hosts: []string{"cdn.playwright.dev", "playwright.download.prss.microsoft.com"},
		Redirects: []string{"GET storage.googleapis.com:443/chrome-for-testing-public/*"},
	},
	{Name: "@pypi", Hosts: []string{"pypi.org", "pypi.python.org", "files.pythonhosted.org"}},
	{Name: "@uv", Hosts: []string{"releases.astral.sh"}},
	{
		Name: "@conda", Hosts: []string{"conda.anaconda.org", "repo.anaconda.com"},
		Redirects: []string{"GET binstar-cio-packages-prod.s3.amazonaws.com:443/*"},
	},
	{
		Name: "@go", Hosts: []string{"proxy.golang.org", "sum.golang.org"},
		Redirects: []string{"GET storage.googleapis.com:443/proxy-golang-org-prod/*"},
	},
	{Name: "@crates", Hosts: []string{"crates.io", "index.crates.io", "static.crates.io"}},
	{Name: "@maven", Hosts: []string{
		"repo.maven.apache.org", "repo1.maven.org",
		"plugins.gradle.org", "plugins-artifacts.gradle.org",
	}},
	{
		Name:  "@gradle",
		Hosts: []string{"plugins.gradle.org", "plugins-artifacts.gradle.org", "services.gradle.org", "downloads.gradle.org"},
		Redirects: []string{
			"GET github.com:443/gradle/gradle-distributions/releases/download/*",
			// The number is that repository's id.
			"GET release-assets.githubusercontent.com:443/github-production-release-asset/696192900/*",
		},
	},
	{Name: "@nuget", Hosts: []string{"api.nuget.org", "globalcdn.nuget.org", "azuresearch-usnc.nuget.org", "azuresearch-ussc.nuget.org"}},
	{Name: "@rubygems", Hosts: []string{"rubygems.org", "index.rubygems.org"}},
	{
		Name: "@composer", Hosts: []string{"repo.packagist.org", "packagist.org"},
		Redirects: []string{
			"GET api.github.com:443/repos/*/*/zipball/*",
			"GET api.github.com:443/repositories/*/zipball/*", // a repository that was renamed
			"GET codeload.github.com:443/*/*/legacy.zip/*",
		},
	},
	{Name: "@apt", Hosts: []string{
		"deb.debian.org", "security.debian.org",
		"archive.ubuntu.com", "*.archive.ubuntu.com", "security.ubuntu.com", "ports.ubuntu.com",
	}},
	{Name: "@apk", Hosts: []string{"dl-cdn.alpinelinux.org"}},
}

// agentGroups have what a coding agent downloads for itself.
var agentGroups = []Group{{
	Name: "@opencode", Hosts: []string{"models.opencode.ai"},
	// It fetches ripgrep for its search tools where that is not installed. The number is that repository's id.
	Redirects: []string{
		"GET github.com:443/BurntSushi/ripgrep/releases/download/*",
		"GET release-assets.githubusercontent.com:443/github-production-release-asset/53631945/*",
	},
}}

var githubGroups = []Group{
	{Name: "@github", Hosts: []string{
		"github.com", "api.github.com", "codeload.github.com", "uploads.github.com", "*.githubusercontent.com",
	}},
	{
		Name: githubRead,
		Hosts: []string{
			"github.com", "api.github.com", "codeload.github.com", "uploads.github.com", "*.githubusercontent.com",
			"github-cloud.s3.amazonaws.com",
		},
		// GraphQL is left out: its queries and its mutations are the same POST.
		Requests: []string{
			"GET github.com/*", "POST github.com/*/*/git-upload-pack",
			// This only hands out URLs. An LFS upload is a PUT to the last host below.
			"POST github.com/*/*/info/lfs/objects/batch",
			"GET api.github.com/*", "GET codeload.github.com/*", "GET *.githubusercontent.com/*",
			// These take uploads, and are named so that they stay read-only where another rule allows them.
			"GET uploads.github.com/*", "GET github-cloud.s3.amazonaws.com/*",
		},
	},
}

// Groups lists every group. @registries also stands for the user's Mirrors.
func Groups() []Group { return slices.Clone(groups()) }

var groups = sync.OnceValue(func() []Group {
	all := Group{Name: registries}
	for _, group := range registryGroups {
		all.Hosts, all.Redirects = appendNew(all.Hosts, group.Hosts), appendNew(all.Redirects, group.Redirects)
	}
	list := slices.Concat(registryGroups, githubGroups, []Group{all}, agentGroups)
	for i, group := range list {
		for n, text := range slices.Concat(group.Requests, group.Redirects) {
			list[i].rules = append(list[i].rules, builtInRule(text, n >= len(group.Requests)))
		}
	}
	return list
})

func appendNew(list, more []string) []string {
	for _, item := range more {
		if !slices.Contains(list, item) {
			list = append(list, item)
		}
	}
	return list
}

// builtInRule takes a rule in its canonical spelling. It skips ParseRequestRule's checks, which every launch with
// a group would pay for; a test holds the two to the same result.
func builtInRule(text string, redirect bool) RequestRule {
	methods, place, _ := strings.Cut(text, " ")
	authority, path, _ := strings.Cut(place, "/")
	name, isTLSOnly := strings.CutSuffix(authority, ":443")
	rule := RequestRule{methods: strings.Split(methods, ","), host: Rule{pattern: name}, redirect: redirect}
	rule.path = pathPattern("/" + strings.ReplaceAll(path, "*", wildcard))
	if isTLSOnly {
		rule.host.port = 443
	}
	return rule
}

// findGroup returns the zero Group if there is none of that name.
func findGroup(name string) Group {
	if name == "" {
		return Group{}
	}
	for _, group := range groups() {
		if group.Name == name {
			return group
		}
	}
	return Group{}
}

func parseGroup(name string) (Rule, error) {
	if findGroup(name).Name != "" {
		return Rule{group: name}, nil
	}
	var names []string
	for _, group := range groups() {
		names = append(names, group.Name)
	}
	return Rule{}, fault.New("no such group", "write one of "+strings.Join(names, " "))
}
