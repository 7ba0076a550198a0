package policy

import (
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/fault"
)

// Group is a set of hosts that one rule stands for.
type Group struct {
	// Name starts with @.
	Name  string
	Hosts []string
}

const registries = "@registries"

// General-purpose storage, such as storage.googleapis.com, is left out even
// where a registry redirects to it: anyone can receive an upload there.
var registryGroups = []Group{
	{"@npm", []string{"registry.npmjs.org", "registry.npmjs.com", "registry.yarnpkg.com", "repo.yarnpkg.com"}},
	{"@pypi", []string{"pypi.org", "pypi.python.org", "files.pythonhosted.org"}},
	{"@go", []string{"proxy.golang.org", "sum.golang.org"}},
	{"@crates", []string{"crates.io", "index.crates.io", "static.crates.io"}},
	{"@maven", []string{
		"repo.maven.apache.org", "repo1.maven.org",
		"plugins.gradle.org", "plugins-artifacts.gradle.org",
	}},
	{"@apt", []string{
		"deb.debian.org", "security.debian.org",
		"archive.ubuntu.com", "*.archive.ubuntu.com", "security.ubuntu.com", "ports.ubuntu.com",
	}},
	{"@apk", []string{"dl-cdn.alpinelinux.org"}},
}

var github = Group{"@github", []string{"github.com", "api.github.com", "codeload.github.com", "uploads.github.com", "*.githubusercontent.com"}}

// Groups lists every group. @registries also stands for the user's Mirrors.
func Groups() []Group {
	all := Group{Name: registries}
	for _, group := range registryGroups {
		all.Hosts = append(all.Hosts, group.Hosts...)
	}
	return append(slices.Clone(registryGroups), github, all)
}

func groupHosts(name string) []string {
	if name == "" {
		return nil
	}
	for _, group := range Groups() {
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
	for _, group := range Groups() {
		names = append(names, group.Name)
	}
	return Rule{}, fault.New("no such group", "write one of "+strings.Join(names, " "))
}
