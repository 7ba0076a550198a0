package supervisor

// CompanionFailed reports whether cordon-proxy has died, so that only a new sandbox would reach the intercepted hosts.
func (s *Sandbox) CompanionFailed() bool { return s.proxy != nil && s.proxy.CompanionFailed() }
