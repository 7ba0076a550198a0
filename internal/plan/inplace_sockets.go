package plan

import "github.com/cordon/cordon/internal/sandbox/landlock"

// BrokersSockets reports whether the broker makes the command's socket calls.
func (p *Plan) BrokersSockets() bool { return p.Engine.InPlace() && p.Writes.Brokered() }

// GrantsSocket reports whether the profile lets the command connect to a socket of the host's. The path holds no link.
// Any number of threads may ask at once.
func (p *Plan) GrantsSocket(path string) bool {
	v, _ := p.tree.at(path)
	return v.connect != nil && v.access().fromHost()
}

// reachesInPlace reports whether the command can connect to a socket that it has not made.
func (p *Plan) reachesInPlace(path string) bool {
	if p.BrokersSockets() {
		return p.GrantsSocket(path)
	}
	return !p.landlocksConnections() || p.rightsAt(path)&landlock.Connect != 0
}
