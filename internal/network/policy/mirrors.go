package policy

import (
	"cmp"
	"io"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// User says where the user's own configuration is.
type User struct {
	Home string
	// Etc holds the system's configuration. Empty means /etc.
	Etc string
	// Env is the caller's environment, as from os.Environ.
	Env []string
	// Untrusted reports whether a sandboxed command could have written path.
	// It is asked about each file as named and with its links resolved.
	Untrusted func(path string) bool
}

// mirrorVariables match in any case, as npm's do. One * may stand for anything.
var mirrorVariables = []string{
	"GOPROXY",
	"NPM_CONFIG_REGISTRY", "NPM_CONFIG_@*:REGISTRY", "YARN_REGISTRY", "YARN_NPM_REGISTRY_SERVER",
	"PIP_INDEX_URL", "PIP_EXTRA_INDEX_URL",
	"UV_INDEX", "UV_DEFAULT_INDEX", "UV_INDEX_URL", "UV_EXTRA_INDEX_URL",
	"CARGO_REGISTRIES_*_INDEX",
}

const maxConfigSize = 1 << 20

// Mirrors returns what @registries stands for beyond the public registries: the
// mirrors that the user's configuration names, each on the one port of its URL.
// It reads nothing unless allow holds @registries.
//
// A company's mirror is usually on its own network, so these names may resolve
// to private addresses, though not to loopback, link-local, metadata or the
// host's own. A mirror written as localhost is returned as a host port.
func Mirrors(allow []Rule, user User) (rules []Rule, hostPorts []uint16) {
	if !hasRegistries(allow) {
		return nil, nil
	}
	var found mirrors
	for _, entry := range user.Env {
		name, value, _ := strings.Cut(entry, "=")
		if isOneOf(name, mirrorVariables) {
			found.add(urlsOf(name, value), "$"+name)
		}
	}
	found.addFiles(user, cmp.Or(user.Etc, "/etc"))
	return found.rules, found.hostPorts
}

func hasRegistries(allow []Rule) bool {
	return slices.ContainsFunc(allow, func(r Rule) bool { return r.group == registries })
}

type config struct {
	paths []string
	urls  func(text string) []string
}

func (u User) configs(etc string) []config {
	home := func(path string) string { return filepath.Join(u.Home, path) }
	xdg := u.configHome()
	cargo := cmp.Or(u.getenv("CARGO_HOME"), home(".cargo"))
	lists, _ := filepath.Glob(etc + "/apt/sources.list.d/*.list")
	sources, _ := filepath.Glob(etc + "/apt/sources.list.d/*.sources")
	npmrc := func(text string) []string { return settings("registry", "@*:registry")(os.Expand(text, u.getenv)) }
	return []config{
		{[]string{u.npmrc(), etc + "/npmrc"}, npmrc},
		{append(u.pipConfigs(), etc+"/pip.conf", etc+"/xdg/pip/pip.conf"), settings("index?url", "extra?index?url")},
		{[]string{u.getenv("UV_CONFIG_FILE"), xdg + "/uv/uv.toml", etc + "/uv/uv.toml"}, settings("index-url", "extra-index-url", "index", "url")},
		{[]string{cmp.Or(u.getenv("GOENV"), xdg+"/go/env")}, settings("GOPROXY")},
		{[]string{cargo + "/config.toml", cargo + "/config"}, settings("registry", "index", "*.registry", "*.index")},
		{[]string{home(".m2/settings.xml")}, mavenURLs},
		{append(lists, etc+"/apt/sources.list", etc+"/apk/repositories"), listedURLs},
		{sources, settings("URIs")},
	}
}

func (u User) configHome() string {
	return cmp.Or(u.getenv("XDG_CONFIG_HOME"), filepath.Join(u.Home, ".config"))
}

func (u User) npmrc() string {
	return cmp.Or(u.getenv("npm_config_userconfig"), u.getenv("NPM_CONFIG_USERCONFIG"), filepath.Join(u.Home, ".npmrc"))
}

// pipConfigs lists the user's own files, the strongest first.
func (u User) pipConfigs() []string {
	return []string{u.getenv("PIP_CONFIG_FILE"), u.configHome() + "/pip/pip.conf", filepath.Join(u.Home, ".pip/pip.conf")}
}

func (u User) getenv(name string) string {
	for _, entry := range slices.Backward(u.Env) {
		if value, ok := strings.CutPrefix(entry, name+"="); ok {
			return value
		}
	}
	return ""
}

// read returns "" for a file that is missing, unreadable or not to be trusted.
// A relative path would start at the workspace.
func (u User) read(path string) string {
	if !filepath.IsAbs(path) {
		return ""
	}
	resolved, err := filepath.EvalSymlinks(path)
	if err != nil || u.Untrusted(filepath.Clean(path)) || u.Untrusted(resolved) {
		return ""
	}
	// O_NONBLOCK, so that a FIFO cannot hang the launch.
	file, err := os.OpenFile(resolved, os.O_RDONLY|syscall.O_NONBLOCK|syscall.O_NOFOLLOW, 0)
	if err != nil {
		return ""
	}
	defer func() { _ = file.Close() }()
	if info, err := file.Stat(); err != nil || !info.Mode().IsRegular() || info.Size() > maxConfigSize {
		return ""
	}
	text, _ := io.ReadAll(transform.NewReader(io.LimitReader(file, maxConfigSize), unicode.BOMOverride(transform.Nop)))
	return string(text)
}

type mirrors struct {
	rules     []Rule
	hostPorts []uint16
}

func (m *mirrors) addFiles(user User, etc string) {
	for _, config := range user.configs(etc) {
		for _, path := range config.paths {
			m.add(config.urls(user.read(path)), path)
		}
	}
}

// add keeps only the host and port of each URL, never its credentials.
func (m *mirrors) add(urls []string, origin string) {
	for _, text := range urls {
		host, port, ok := endpoint(text)
		switch {
		case !ok:
		case host.IsLoopback():
			if !slices.Contains(m.hostPorts, port) {
				m.hostPorts = append(m.hostPorts, port)
			}
		case isWebPort(port) && Rule{group: registries}.covers(host):
			// A public registry has no business on a private address.
		default:
			rule, err := ParseRule(host.WithPort(port))
			if err == nil && !slices.ContainsFunc(m.rules, func(r Rule) bool { return r.String() == rule.String() }) {
				rule.Origin, rule.mirror = registries+", from "+origin, true
				m.rules = append(m.rules, rule)
			}
		}
	}
}

func endpoint(text string) (Host, uint16, bool) {
	u, err := url.Parse(text)
	if err != nil {
		return Host{}, 0, false
	}
	port, portErr := strconv.ParseUint(cmp.Or(u.Port(), usualPort(u.Scheme)), 10, 16)
	host, err := ParseHost(u.Hostname())
	return host, uint16(port), err == nil && portErr == nil && port != 0
}
