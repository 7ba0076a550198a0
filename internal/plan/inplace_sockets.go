package plan

// BrokersSockets reports whether the broker makes the command's socket calls.
func (p *Plan) BrokersSockets() bool { return p.Engine.InPlace() && p.Writes.Brokered() }
