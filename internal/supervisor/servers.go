package supervisor

import (
	"strconv"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/internal/fsat"
	"github.com/cordon/cordon/internal/hint"
	"github.com/cordon/cordon/netns"
)

const pollInterval = time.Second

// servers is what a task knows of the sandbox's listening ports.
type servers struct {
	// mu guards the rest. A session asks for the hints with its own lock held, so none is told with this one.
	mu        sync.Mutex
	listeners hint.Listeners
	told      []hint.Hint
}

func (t *Task) initFolder() string {
	pid, _ := t.Early.Pid() // a task has an init
	return "/proc/" + strconv.Itoa(pid)
}

// prepareServers keeps a session's command from being told of the servers of those that run already.
func (t *Task) prepareServers() {
	if t.broker.Sockets != nil {
		t.servers.listeners.Brokered = t.broker.Sockets.Ports
	}
	if t.Session != nil && t.Session.followed.Load() > 0 {
		t.servers.listeners.IgnoreExisting(t.initFolder() + "/net")
	}
}

// FollowServers tells of the servers that the host cannot reach, until stop, which then calls stopOthers.
// A run of less than a second is never polled.
func (t *Task) FollowServers(tell func(error), stopOthers func()) (stop func()) {
	if t.Plan.Network.Shared || t.Plan.Engine.InPlace() && !t.Plan.BrokersSockets() {
		return stopOthers
	}
	// The descriptor stays with init, should its number come to be another's.
	fd, err := fsat.Host.Open(t.initFolder(), unix.O_PATH, 0)
	if err != nil {
		return stopOthers
	}
	process := fsat.Dir(fd)
	t.Session.countFollowed(1)
	// polling guards the timer, which is nil once it is stopped.
	var polling sync.Mutex
	var timer *time.Timer
	polling.Lock()
	defer polling.Unlock()
	timer = time.AfterFunc(pollInterval, func() {
		polling.Lock()
		defer polling.Unlock()
		if timer != nil {
			fault.Tell(tell, hint.Note(t.servers.poll(process.ProcPath()+"/net", t.currentNetwork())))
			timer.Reset(pollInterval)
		}
	})
	return func() {
		polling.Lock()
		timer.Stop()
		timer = nil
		polling.Unlock()
		process.Close()
		t.Session.countFollowed(-1)
		stopOthers()
	}
}

func (s *servers) poll(dir string, network netns.Config) []hint.Hint {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.listeners.Network, s.listeners.HostDir = network, "/proc/self/net"
	hints := s.listeners.Poll(dir)
	s.told = append(s.told, hints...)
	return hints
}

func (p *Persistent) countFollowed(change int32) {
	if p != nil {
		p.followed.Add(change)
	}
}

// hints returns those that have been told.
func (s *servers) hints() []hint.Hint {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.told
}
