package supervisor

import "github.com/cordon/cordon/internal/network/sockets"

// openSockets has the broker make the socket calls, where no namespace confines them.
func (s *Sandbox) openSockets() {
	if !s.Plan.BrokersSockets() {
		return
	}
	config := sockets.Config{Init: s.initPID, Shared: s.Plan.Network.Shared}
	s.broker.Sockets = sockets.New(config)
}
