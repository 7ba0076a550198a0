//go:build e2e

package e2e

import (
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// A packageTool is a package manager, with a project that adds up the numbers of its dependencies.
type packageTool struct {
	// pieces are those of toolPaths that it needs.
	pieces  []string
	prepare func(w *toolWorld)
	publish func(r *packageRegistry, name string, number int)
	// files are the user's settings and the project. In them, {url}, {host} and {token} are the registry's, and what
	// stands between << and >> is there once for each dependency, with its {name}.
	files fileSet
	// script installs, builds and tests, and prints "sum N". Where there is no network, $OFFLINE is offline.
	script, offline string
	// outputs are what it makes in the project, but for a lock file.
	outputs string
	// mirrored says that @registries finds the registry in the user's settings.
	mirrored bool
	// needsIndex says that it cannot install with no network, even outside a sandbox.
	needsIndex bool
	// anonymous says that it sends the registry no login, even outside a sandbox.
	anonymous bool
	// leavesDaemon says that cordon may report having killed one.
	leavesDaemon bool
	// readsHostsCache says that it can use the host's cache with no overlay.
	readsHostsCache bool
}

// toolsInDocker are the TestToolHome tests that also run under the landlock engine. The build tag slow adds more.
var toolsInDocker = []string{"Npm"}

// toolProject is one package manager's world.
type toolProject struct {
	*toolWorld
	tool     packageTool
	registry *packageRegistry
	sum      int
}

// testPackageTool runs the tool with no flag, on a host that has used it and on one that never has.
func testPackageTool(t *testing.T, tool packageTool) {
	t.Parallel()
	t.Run("from the host's cache", func(t *testing.T) {
		t.Parallel()
		p := newToolProject(t, tool)
		p.dependOn("first")
		p.host(tool.script).shows("sum 40\n")
		p.expectTraffic("outside the sandbox", "first", !tool.anonymous)

		if !tool.needsIndex {
			unchanged := p.watchHome()
			p.run("with no network", "OFFLINE='"+tool.offline+"'", "")
			unchanged()
		}

		p.allowRegistry(false)
		unchanged := p.watchHome()
		p.dependOn("first", "second")
		p.run("with a new dependency", "", "second")
		p.run("again", "", "")
		unchanged()
	})
	t.Run("from nothing", func(t *testing.T) {
		t.Parallel()
		p := newToolProject(t, tool)
		p.dependOn("first", "second")
		p.allowRegistry(tool.mirrored)
		unchanged := p.watchHome()
		p.run("at first", "", "first second")
		p.run("again", "", "")
		unchanged()
	})
	if slices.Contains(toolsInDocker, strings.TrimPrefix(t.Name(), "TestToolHome")) {
		t.Run("in Docker", func(t *testing.T) { testPackageToolInDocker(t, tool) })
	}
}

// testPackageToolInDocker runs the tool under the landlock engine, on a host that has used it.
func testPackageToolInDocker(t *testing.T, tool packageTool) {
	t.Parallel()
	p := newToolProject(t, tool)
	p.dependOn("first")
	p.host(tool.script).shows("sum 40\n")
	p.expectTraffic("outside the sandbox", "first", !tool.anonymous)
	p.moveIntoDocker()
	downloads := "first second"
	if tool.readsHostsCache {
		p.run("with no network", "OFFLINE='"+tool.offline+"'", "")
		downloads = "second"
	}
	p.allowRegistry(tool.mirrored)
	unchanged := p.watchHome()
	p.dependOn("first", "second")
	p.run("at first", "", downloads)
	p.run("again", "", "")
	unchanged()
}

func newToolProject(t *testing.T, tool packageTool) *toolProject {
	t.Helper()
	w := newToolWorld(t, tool.pieces...)
	if tool.prepare != nil {
		tool.prepare(w)
	}
	p := &toolProject{toolWorld: w, tool: tool, registry: newPackageRegistry(w.world, tool.publish)}
	for path, text := range tool.files {
		w.write(path, p.expand(text, nil))
	}
	return p
}

func (p *toolProject) expand(text string, dependencies []string) string {
	for strings.Contains(text, "<<") {
		before, rest, _ := strings.Cut(text, "<<")
		each, after, _ := strings.Cut(rest, ">>")
		// What follows a | goes between them.
		each, separator, _ := strings.Cut(each, "|")
		var all []string
		for _, name := range dependencies {
			all = append(all, strings.ReplaceAll(each, "{name}", name))
		}
		text = before + strings.Join(all, separator) + after
	}
	host := p.registry.Listener.Addr().String()
	return strings.NewReplacer("{url}", p.registry.URL, "{host}", host, "{token}", registryToken).Replace(text)
}

func (p *toolProject) dependOn(names ...string) {
	p.t.Helper()
	for path, text := range p.tool.files {
		if strings.Contains(text, "<<") {
			p.write(path, p.expand(text, names))
		}
	}
	p.sum = 0
	for _, name := range names {
		p.sum += registryPackages[name]
	}
}

// allowRegistry writes the user's settings for cordon.
func (p *toolProject) allowRegistry(asMirror bool) {
	p.t.Helper()
	address, err := url.Parse(p.registry.URL)
	p.must(err)
	network := `{"hostPorts": [` + address.Port() + `]}`
	if asMirror {
		network = `{"mode": "allow", "allow": ["@registries"]}`
	}
	p.write("~/.config/cordon/settings.json", `{"network": `+network+"}")
}

// run runs the script in a sandbox, in a project with nothing installed.
func (p *toolProject) run(when, variables, downloads string) {
	p.t.Helper()
	p.host("rm -rf " + p.tool.outputs)
	ran := p.inside("set -e; " + variables + "\n" + p.tool.script)
	if p.tool.leavesDaemon {
		ran.stderr = regexp.MustCompile(`cordon: killed the daemon .*\ncordon: fix: .*\n`).ReplaceAllString(ran.stderr, "")
	}
	ran.succeeds().shows(fmt.Sprintf("sum %d\n", p.sum))
	p.expectTraffic(when, downloads, false)
}

func (p *toolProject) expectTraffic(when, downloads string, token bool) {
	p.t.Helper()
	gotDownloads, gotToken := p.registry.traffic()
	if gotDownloads != downloads {
		p.t.Errorf("%s, it downloaded %q; want %q", when, gotDownloads, downloads)
	}
	if gotToken != token {
		p.t.Errorf("%s, the registry got the token: %v; want %v", when, gotToken, token)
	}
}
