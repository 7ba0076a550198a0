package policy

import (
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
)

// userWith trusts only a new folder, less the "workspace" in it.
func userWith(t *testing.T, files map[string]string, env ...string) User {
	t.Helper()
	home, err := filepath.EvalSymlinks(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	for name, text := range files {
		path := filepath.Join(home, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return User{Home: home, Env: env, Untrusted: func(path string) bool {
		return !strings.HasPrefix(path, home) || strings.HasPrefix(path, home+"/workspace/")
	}}
}

func spelt(list []Rule) string {
	var texts []string
	for _, rule := range list {
		texts = append(texts, rule.String())
	}
	slices.Sort(texts)
	return strings.Join(texts, " ")
}

func TestMirrors(t *testing.T) {
	user := userWith(t, map[string]string{
		".npmrc":               "registry=https://${HOST}/\n@me:registry = \"https://b.test\"\n//no.test/:_authToken=x\nproxy=http://no.test\n;registry=http://no.test\n",
		".config/pip/pip.conf": "[global]\nindex_url: https://me:pw@c.test/simple?a=b\nextra-index-url =\n  http://d.test:8080/x\n  https://pypi.org/simple\nproxy = http://no.test\n",
		".config/uv/uv.toml":   "publish-url = \"https://no.test\"\n[[index]]\nname = \"x\"\nurl = \"https://e.test/simple\" # https://no.test\n",
		".config/go/env":       "GOPROXY=https://f.test|http://localhost:3000,direct\n",
		".cargo/config.toml":   "[source.m]\nregistry = 'sparse+https://g.test/'\n[registries]\nx = { index = \"https://j.test\" }\n",
		".m2/settings.xml":     "<settings><!-- <mirrors><mirror><url>http://no.test</url></mirror></mirrors> --><mirrors><mirror><url>https://h.test/m2</url></mirror></mirrors></settings>",
	}, "HOST=a.test", "npm_config_registry=http://10.0.0.5:4873", "UV_INDEX=x=https://i.test https://a.test", "DOCS=https://no.test")

	found, ports := Mirrors(rules(t, "@registries"), user)
	const want = "10.0.0.5:4873 a.test:443 b.test:443 c.test:443 d.test:8080 e.test:443 f.test:443 g.test:443 h.test:443 i.test:443 j.test:443"
	if got := spelt(found); got != want || !slices.Equal(ports, []uint16{3000}) {
		t.Errorf("got %s and %v\nwant %s", got, ports, want)
	}
	if found, ports := Mirrors(rules(t, "@npm"), user); found != nil || ports != nil {
		t.Errorf("without @registries: %v %v", found, ports)
	}
}

func TestMirrorsInAFileSavedOnWindows(t *testing.T) {
	user := userWith(t, map[string]string{".npmrc": "\ufeffregistry=https://a.test\r\n@me:registry=https://b.test\r\n"})
	if found, _ := Mirrors(rules(t, "@registries"), user); spelt(found) != "a.test:443 b.test:443" {
		t.Errorf("got %s", spelt(found))
	}
}

func TestSystemMirrors(t *testing.T) {
	user := userWith(t, map[string]string{
		"etc/apt/sources.list":             "deb [arch=amd64 signed-by=/k] http://a.test/debian stable main\n# deb http://no.test/ x\n",
		"etc/apt/sources.list.d/x.sources": "Types: deb\nURIs: https://b.test/x\n https://c.test/x\nSuites: stable\nX-Doc: https://no.test\n",
		"etc/apk/repositories":             "@edge https://d.test/alpine\n/media/cdrom\n",
	})
	var found mirrors
	found.addFiles(user, user.Home+"/etc")
	if got := spelt(found.rules); got != "a.test:80 b.test:443 c.test:443 d.test:443" {
		t.Error(got)
	}
}

func TestMirrorsIgnoreTheWorkspace(t *testing.T) {
	const npmrc = "registry=https://a.test\n"
	user := userWith(t, map[string]string{"workspace/rc": npmrc, "rc": npmrc})
	t.Chdir(user.Home)
	for link, target := range map[string]string{"to-workspace": "workspace/rc", "workspace/to-home": "../rc", "to-home": "rc"} {
		if err := os.Symlink(target, link); err != nil {
			t.Fatal(err)
		}
	}
	if err := syscall.Mkfifo("fifo", 0o600); err != nil {
		t.Fatal(err)
	}
	for path, want := range map[string]int{"~/rc": 1, "~/to-home": 1, "rc": 0, "~/workspace/rc": 0, "~/to-workspace": 0, "~/workspace/to-home": 0, "~/fifo": 0} {
		user.Env = []string{"NPM_CONFIG_USERCONFIG=" + strings.Replace(path, "~", user.Home, 1)}
		if found, _ := Mirrors(rules(t, "@registries"), user); len(found) != want {
			t.Errorf("%s: %v", path, found)
		}
	}
}

func TestMirrorMayBePrivate(t *testing.T) {
	p := Policy{Mode: Allow, Allow: rules(t, "@registries other.test"), Own: []netip.Addr{netip.MustParseAddr("10.0.0.2")}}
	found, _ := Mirrors(p.Allow, userWith(t, nil, "GOPROXY=https://m.test,https://proxy.golang.org"))
	p.Allow = append(p.Allow, found...)
	for pair, want := range map[string]bool{
		"m.test 10.0.0.1": true, "other.test 10.0.0.1": false, "proxy.golang.org 10.0.0.1": false,
		"m.test 10.0.0.2": false, "m.test 127.0.0.1": false, "m.test 169.254.169.254": false, "m.test 100.100.100.200": false,
	} {
		name, addr, _ := strings.Cut(pair, " ")
		if got := p.CheckResolved(Host{Name: name}, netip.MustParseAddr(addr), 443); got.Allowed != want {
			t.Errorf("%s: %s", pair, got)
		}
	}
}
