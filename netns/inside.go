package netns

import (
	"net/netip"
	"slices"
	"strings"
)

// ResolvConf is the sandbox's /etc/resolv.conf. It turns the search list off,
// which libc would otherwise derive from the host name.
const ResolvConf = "nameserver " + gatewayIPv4 + "\nsearch .\noptions ndots:0\n"

// Hosts returns the sandbox's /etc/hosts. The host's own file must not show
// through, or a program would use a real address where the policy allows a name.
func Hosts(hostname string) string {
	hosts := "127.0.0.1\tlocalhost\n::1\tlocalhost ip6-localhost ip6-loopback\n"
	return WithOwnName(hosts, hostname)
}

// WithOwnName returns the text of a hosts file in which hostname is a loopback
// address, the only kind that a sandbox can bind. Its aliases move with it.
func WithOwnName(hosts, hostname string) string {
	if hostname == "" || strings.ContainsAny(hostname, " \t\n#") {
		return hosts
	}
	var edited strings.Builder
	listed := false
	for line := range strings.Lines(hosts) {
		entry, _, _ := strings.Cut(line, "#")
		fields := strings.Fields(entry)
		if len(fields) > 1 && slices.ContainsFunc(fields[1:], func(name string) bool { return strings.EqualFold(name, hostname) }) {
			addr, _ := netip.ParseAddr(fields[0]) // libc skips a line with no valid address
			if !addr.IsLoopback() {
				line = "127.0.0.1\t" + strings.Join(fields[1:], " ") + "\n"
			}
			listed = listed || addr != netip.IPv6Loopback()
		}
		edited.WriteString(line)
	}
	if listed {
		return edited.String()
	}
	// It comes last, so that 127.0.0.1 still has the name localhost.
	return strings.TrimSuffix(edited.String(), "\n") + "\n127.0.0.1\t" + hostname + "\n"
}

// IsProxyVariable reports whether a variable of the caller's must be dropped
// inside. The proxy that it names is out of reach there, and it may hold a password.
func IsProxyVariable(name string) bool {
	switch strings.ToLower(name) {
	case "http_proxy", "https_proxy", "all_proxy", "ftp_proxy", "grpc_proxy", "socks_proxy", "no_proxy",
		"npm_config_proxy", "npm_config_http_proxy", "npm_config_https_proxy", "npm_config_noproxy",
		"yarn_proxy", "yarn_http_proxy", "yarn_https_proxy", "pip_proxy", "cargo_http_proxy",
		"global_agent_http_proxy", "global_agent_https_proxy":
		return true
	}
	return false
}

// ProxyEnv returns the NAME=VALUE entries that a command needs on RouteLoopback.
func (c Config) ProxyEnv() []string {
	// The port also speaks SOCKS5, but Python's httpx refuses to start if
	// ALL_PROXY says so and its SOCKS extra is missing.
	proxy := "=http://" + c.ProxyAddr().String()
	const direct = "=localhost,127.0.0.1,::1"
	return []string{
		"HTTP_PROXY" + proxy, "http_proxy" + proxy,
		"HTTPS_PROXY" + proxy, "https_proxy" + proxy,
		"ALL_PROXY" + proxy, "all_proxy" + proxy,
		"NO_PROXY" + direct, "no_proxy" + direct,
		"NODE_USE_ENV_PROXY=1",
	}
}

// firstProxyPort is below the ephemeral range and no common server's default.
const firstProxyPort = 31280

// ProxyAddr is where the proxy of RouteLoopback listens.
func (c Config) ProxyAddr() netip.AddrPort {
	port := uint16(firstProxyPort)
	for slices.Contains(c.HostPorts, port) || slices.Contains(c.Publish, port) {
		port++
	}
	return netip.AddrPortFrom(Loopbacks()[0], port)
}
