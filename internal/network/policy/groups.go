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
}

const registries = "@registries"

// Shared storage and code hosts, such as storage.googleapis.com and github.com,
// are left out even where a registry redirects to them: anyone can receive an upload there.
var registryGroups = []Group{
	{"@npm", []string{"registry.npmjs.org", "registry.npmjs.com", "registry.yarnpkg.com", "repo.yarnpkg.com"}},
	{"@node", []string{"nodejs.org"}},
	{"@deno", []string{"jsr.io", "npm.jsr.io", "deno.land", "dl.deno.land"}},
	{"@playwright", []string{"cdn.playwright.dev", "playwright.download.prss.microsoft.com"}},
	{"@pypi", []string{"pypi.org", "pypi.python.org", "files.pythonhosted.org"}},
	{"@uv", []string{"releases.astral.sh"}},
	{"@conda", []string{"conda.anaconda.org", "repo.anaconda.com"}},
	{"@go", []string{"proxy.golang.org", "sum.golang.org"}},
	{"@crates", []string{"crates.io", "index.crates.io", "static.crates.io"}},
	{"@maven", []string{
		"repo.maven.apache.org", "repo1.maven.org",
		"plugins.gradle.org", "plugins-artifacts.gradle.org",
	}},
	{"@gradle", []string{"plugins.gradle.org", "plugins-artifacts.gradle.org", "services.gradle.org"}},
	{"@nuget", []string{"api.nuget.org", "globalcdn.nuget.org", "azuresearch-usnc.nuget.org", "azuresearch-ussc.nuget.org"}},
	{"@rubygems", []string{"rubygems.org", "index.rubygems.org"}},
	{"@composer", []string{"repo.packagist.org", "packagist.org"}},
	{"@apt", []string{
		"deb.debian.org", "security.debian.org",
		"archive.ubuntu.com", "*.archive.ubuntu.com", "security.ubuntu.com", "ports.ubuntu.com",
	}},
	{"@apk", []string{"dl-cdn.alpinelinux.org"}},
}

var github = Group{"@github", []string{"github.com", "api.github.com", "codeload.github.com", "uploads.github.com", "*.githubusercontent.com"}}

// Groups lists every group. @registries also stands for the user's Mirrors.
func Groups() []Group { return slices.Clone(groups()) }

var groups = sync.OnceValue(func() []Group {
	all := Group{Name: registries}
	for _, group := range registryGroups {
		for _, host := range group.Hosts {
			if !slices.Contains(all.Hosts, host) {
				all.Hosts = append(all.Hosts, host)
			}
		}
	}
	return append(slices.Clone(registryGroups), github, all)
})

func groupHosts(name string) []string {
	if name == "" {
		return nil
	}
	for _, group := range groups() {
		if group.Name == name {
			return group.Hosts
		}
	}
	return nil
}

func parseGroup(name string) (Rule, error) {
	if groupHosts(name) != nil {
		return Rule{group: name}, nil
	}
	var names []string
	for _, group := range groups() {
		names = append(names, group.Name)
	}
	return Rule{}, fault.New("no such group", "write one of "+strings.Join(names, " "))
}
