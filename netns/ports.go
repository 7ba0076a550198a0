package netns

import "slices"

// Serves reports whether a TCP port of the sandbox is cordon's own, or is published.
func (c Config) Serves(port uint16) bool {
	isProxy := c.Route != RouteNone && (port == redirectPort || port == DNSPort || port == c.ProxyAddr().Port())
	return isProxy || slices.Contains(c.HostPorts, port) || slices.Contains(c.Publish, port)
}

// CanPublish reports whether a port can be published in a namespace that has been set up already.
// Opening a low port to the command, or moving one of cordon's own, takes a new one.
func (c Config) CanPublish(port uint16) bool {
	return slices.Contains(c.Publish, port) || port >= firstUnprivilegedPort && !c.Serves(port)
}
