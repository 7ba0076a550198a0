package supervisor

import "github.com/cordon/cordon/internal/network/sockets"

// openSockets has the broker make the socket calls, where no namespace confines them.
func (s *Sandbox) openSockets() {
	if !s.Plan.BrokersSockets() {
		return
	}
	config := sockets.Config{Init: s.initPID, Shared: s.Plan.Network.Shared}
	if s.proxy != nil {
		config.Proxy = s.proxy
	}
	if s.HasProxy() {
		config.Answer = s.proxy.Answer
	}
	s.broker.Sockets = sockets.New(config)
	s.reachInside()
}

// reachInside lets the proxy's published ports lead to the broker's sockets, if there are both.
func (s *Sandbox) reachInside() {
	if s.proxy != nil && s.broker.Sockets != nil {
		s.proxy.ReachInsideBy(s.broker.Sockets.Dial)
	}
}

// triedToLeave reports whether the broker has refused a connection or a datagram because the network is off.
func (s *Sandbox) triedToLeave() bool {
	return s.broker.Sockets != nil && s.broker.Sockets.TriedToLeave()
}
