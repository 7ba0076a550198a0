package netns

import "slices"

// Serves reports whether a TCP port of the sandbox is cordon's own, or is published.
func (c Config) Serves(port uint16) bool {
	isProxy := c.Route != RouteNone && (port == redirectPort || port == DNSPort || port == c.ProxyAddr().Port())
	return isProxy || slices.Contains(c.HostPorts, port) || slices.Contains(c.Publish, port)
}
