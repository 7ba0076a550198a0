package broker

import (
	"runtime"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/plan"
)

// privilege is a worker's thread. If root runs cordon the thread has capabilities, which the command has not:
// it resolves paths and makes calls without them. They are each thread's own, so the program's others keep theirs.
type privilege struct {
	sets   [2]unix.CapUserData
	raised bool
}

var capabilityHeader = unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}

// dropPrivilege locks the goroutine to its thread, and lowers that. restore must follow, unless it fails.
func dropPrivilege() (*privilege, error) {
	runtime.LockOSThread()
	p, header := &privilege{raised: true}, capabilityHeader
	if err := unix.Capget(&header, &p.sets[0]); err != nil {
		runtime.UnlockOSThread()
		return nil, err
	}
	p.lower()
	return p, nil
}

// lower reports whether the thread was raised.
func (p *privilege) lower() bool {
	if !p.raised {
		return false
	}
	p.setEffective(0)
	p.raised = false
	return true
}

func (p *privilege) raise() {
	if !p.raised {
		p.set(p.sets)
		p.raised = true
	}
}

// asOwner makes a change that the rules allow, on a lowered thread. In another user's root it does so as root could outside.
func (c *call) asOwner(at place, act func() error) error {
	if at.rule.Area != plan.InRoot || !c.plan.Writes.IsForeign(at.Path) {
		return act()
	}
	p := c.privilege
	p.setEffective(plan.OwnerCapabilities)
	defer p.setEffective(0)
	return act()
}

func (p *privilege) setEffective(capabilities uint32) {
	sets := p.sets
	sets[0].Effective, sets[1].Effective = sets[0].Effective&capabilities, 0
	p.set(sets)
}

func (p *privilege) set(sets [2]unix.CapUserData) {
	if p.sets[0].Effective|p.sets[1].Effective == 0 {
		return
	}
	// Any thread may choose among its permitted capabilities. To go on after a failure would be to lend the command root's.
	header := capabilityHeader
	if err := unix.Capset(&header, &sets[0]); err != nil {
		panic("broker: change the thread's capabilities: " + err.Error())
	}
}

// restore gives the thread back to the runtime as it was.
func (p *privilege) restore() {
	p.raise()
	runtime.UnlockOSThread()
}
