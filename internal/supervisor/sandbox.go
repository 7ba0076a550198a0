package supervisor

import (
	"errors"
	"fmt"
	"slices"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/audit"
	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/internal/forkinit"
	"github.com/cordon/cordon/internal/fsat"
	"github.com/cordon/cordon/internal/git"
	"github.com/cordon/cordon/internal/git/tracked"
	"github.com/cordon/cordon/internal/guard"
	"github.com/cordon/cordon/internal/limits"
	"github.com/cordon/cordon/internal/network/proxy"
	"github.com/cordon/cordon/internal/plan"
	"github.com/cordon/cordon/internal/plan/engine"
	_ "github.com/cordon/cordon/internal/sandbox" // which takes over in the first process
	"github.com/cordon/cordon/internal/sandbox/protocol"
	"github.com/cordon/cordon/internal/store/agents"
	"github.com/cordon/cordon/internal/store/caches"
	"github.com/cordon/cordon/internal/store/homes"
	"github.com/cordon/cordon/internal/wire"
	"github.com/cordon/cordon/internal/workspace/broker"
	"github.com/cordon/cordon/netns"
	"github.com/cordon/cordon/profiles"
	"github.com/cordon/cordon/seccomp"
)

// Sandbox is one sandbox: its init, and what the host keeps for it.
type Sandbox struct {
	Config
	Plan *plan.Plan
	// Stage is nil unless the writes go to an overlay.
	Stage *LockedStage
	// spec is what init was sent.
	spec *protocol.Spec
	// ownFilter is compiled from the user's file.
	ownFilter seccomp.Program
	// networkMode is the plan's, until SetHosts.
	networkMode profiles.NetworkMode

	Guard  *guard.Guard
	broker *broker.Broker
	git    *git.Gate
	lease  *caches.Lease
	// privateLocks keep the mount points in the private home from being removed.
	privateLocks []int
	// mountPoints are the locks on the folders that were made in the project for an agent.
	mountPoints []int
	keptAtStart []agents.Kept
	home        *homes.Home
	system      *homes.System
	proxy       *proxy.Server
	services    services
	limits      *limits.Group
	published   published
	// PortNotes tell of the ports that the launch has chosen, or left out.
	PortNotes []error
	// log is nil without --log.
	log *audit.Log
	// hostGuards are nil without the broker.
	hostGuards *hostGuards
	// checkouts is nil unless the broker serves --git commit.
	checkouts *tracked.Repositories
	// route says how the network was reached, and why not by the veth.
	route netns.Sockets
	// fallbacks names the mounts that had to be made another way.
	fallbacks    protocol.Fallbacks
	guardFailure chan error
	aborted      sync.Once

	initPID int
	control wire.Conn
	// Emptied is set once init is the only process left.
	Emptied bool
	// unresponsive is set once init has failed to answer.
	unresponsive bool
}

func (s *Sandbox) open(planned func()) (err error) {
	if s.Early == nil || s.Early.Config != s.firstProcess() {
		s.Early.Release(false)
		if s.Early, err = s.firstProcess().Start(); err != nil {
			return err
		}
	}
	s.control = wire.Conn(s.Early.Control)
	_ = s.control.Send(plan.Begin(s.Profile, s.Host)) // sending the spec tells why init has gone
	s.Host.RunID = newRunID()
	// With no broker an undoable run locks the project's stage. If this engine cannot start, the next needs no lock.
	if s.Staging == Undoable && s.Host.NoBroker != "" {
		if _, err := s.Early.Pid(); err != nil {
			return explainNamespaces(err, "/")
		}
	}
	err = s.prepare()
	var forkErr error
	s.initPID, forkErr = s.Early.Pid()
	// No waiver would help a launch that gets no namespaces.
	_, broken := errors.AsType[engine.Broken](err)
	if forkErr != nil && (err == nil || broken || errors.Is(err, errInitDied) || errors.Is(err, errNoRemap)) {
		return explainNamespaces(forkErr, "/")
	} else if err != nil {
		return err
	}
	s.inheritSharedTemp()
	s.broker = broker.New(s.Plan, s.initPID)
	s.openSockets()
	s.openGit()
	s.openCheckouts()
	if s.Plan.Writes.Brokered() {
		if err := s.checkReadable(); err != nil {
			return err
		}
		s.hostGuards = s.newHostGuards()
	}
	if s.Guard != nil {
		s.Guard.StartWitness(s.initPID)
	}
	planned()
	if s.Stage != nil {
		if err := s.Stage.Watch(s.initPID); err != nil {
			return err
		}
	}
	if s.limits, err = s.openLimits(); err != nil {
		return err
	}
	if s.lease != nil {
		s.lease.Tidy()
	}
	if err := s.writeTrust(); err != nil {
		return err
	}
	return s.awaitReady()
}

// prepare plans the sandbox, takes what the plan needs on the host, and sends init its spec.
func (s *Sandbox) prepare() (err error) {
	if err := s.openStage(); err != nil {
		return err
	}
	if s.log, err = openLog(s.Profile, s.Host, s.abort); err != nil {
		return err
	}
	if err := s.openSessionTemp(); err != nil {
		return err
	}
	if s.Plan, err = plan.Make(s.Profile, s.Host); err != nil {
		return err
	}
	if err := s.openAgent(); err != nil {
		return err
	}
	if err := s.chooseHome(); err != nil {
		return err
	}
	if err := s.Plan.CheckLog(); err != nil {
		return err
	}
	if err := s.checkUndoable(); err != nil {
		return err
	}
	s.networkMode = s.Plan.Network.Mode
	launch := plan.Launch{Streams: len(s.Streams), Session: s.Session != nil, Unobserved: s.Unobserved}
	if launch.Layers, err = s.acquire(); err != nil {
		return err
	}
	trees, err := s.openRemaps()
	if err != nil {
		return err
	}
	if s.Session != nil {
		var saved []int
		launch.SavedTmp, saved = s.Session.takeTmp(s.Plan.PersistentTmp())
		trees = append(trees, saved...)
	}
	defer fsat.CloseAll(trees)
	if s.spec, err = s.Plan.Spec(launch); err != nil {
		return err
	}
	if !s.spec.Confined {
		return s.send(s.spec)
	}
	sockets, err := s.services.start(s.Plan)
	if err != nil {
		return err
	}
	if err := s.send(s.spec, slices.Concat(s.Streams, trees, sockets)...); err != nil {
		return err
	}
	return s.Guard.Watch(s.abort)
}

// abort ends the run from any goroutine, since the supervisor's own loop may be held up by its terminal.
func (s *Sandbox) abort(err error) {
	s.aborted.Do(func() {
		s.guardFailure <- err
		_ = unix.Shutdown(int(s.control), unix.SHUT_WR) // init then ends every process
	})
}

// awaitReady waits until init has set the sandbox up.
func (s *Sandbox) awaitReady() error {
	event, fds, err := s.receive()
	if err != nil {
		return err
	} else if event.Kind != protocol.Ready {
		return explainSetup(event)
	}
	s.limits.Ready()
	s.route, s.fallbacks = event.Sockets, event.Fallbacks
	sockets := min(len(event.Sockets.Kinds), len(fds))
	event.Sockets.FDs = fds[:sockets]
	if s.Session != nil {
		s.Session.saveTmp(fds[sockets:])
	}
	if s.proxy != nil {
		if err := s.proxy.Attach(event.Sockets); err != nil {
			return fmt.Errorf("start the proxy: %w", err)
		}
	}
	if err := s.adaptToRoute(); err != nil {
		return err
	}
	return s.services.attach(s.log)
}

// killTimeoutMillis is how long init has to end the others, before it is killed itself.
const killTimeoutMillis = 5000

// Kill returns when nothing of the sandbox runs. Init is asked first: it may be moving a folder, or not be pid 1.
func (s *Sandbox) Kill() {
	if s.initPID == 0 || s.Emptied {
		return
	}
	_ = unix.Shutdown(int(s.control), unix.SHUT_WR)
	for gone := []unix.PollFd{{Fd: int32(s.control), Events: unix.POLLRDHUP}}; ; {
		if _, err := unix.Poll(gone, killTimeoutMillis); err != unix.EINTR {
			break
		}
	}
	if !plan.EngineFor(s.Profile, s.Host).InPlace() { // which ends by itself, after all the others
		_ = unix.Kill(s.initPID, unix.SIGKILL) // the kernel ends the namespace with it
	}
	forkinit.Reap(s.initPID)
	s.initPID = 0
}

// Close ends what is left of the sandbox, and then looks after what it wrote.
func (s *Sandbox) Close(result *Result) {
	s.Kill()
	if s.broker != nil {
		s.broker.Close()
	}
	if s.git != nil {
		result.AddNotes(s.git.Close()...)
	}
	s.hostGuards.close(result)
	s.removeSharedTemp(result)
	if s.Guard != nil {
		notes, err := s.Guard.End()
		result.AddNotes(notes...)
		if err != nil {
			result.Fail(fault.WithFix(fmt.Errorf("cannot clean up the workspace: %w", err),
				"look at that path before host tools do; the next run tries again"))
		}
	}
	s.services.close()
	if s.proxy != nil {
		s.proxy.Close()
		result.AddNotes(s.proxy.LoginFailures()...)
	}
	fsat.CloseAll(s.privateLocks)
	s.closeAgent(result)
	if s.lease != nil {
		result.AddNotes(s.lease.Release()...)
	}
	if s.system != nil {
		result.Fail(s.system.Close())
	}
	if s.home != nil {
		s.home.Close()
	}
	if err := s.log.Close(); !result.hasError(err) {
		result.Fail(err)
	}
	result.AddNotes(s.limits.Close())
	s.Early.Release(s.initPID == 0)
}

// HasProxy reports whether SetHosts can change what the running sandbox reaches.
func (s *Sandbox) HasProxy() bool { return s.Plan.Network.Config.Route != netns.RouteNone }

// SetHosts gives the proxy the allowed and denied hosts of another plan.
func (s *Sandbox) SetHosts(planned *plan.Plan) {
	hosts := planned.Network.Policy
	hosts.HostPorts = s.Plan.Network.Policy.HostPorts
	s.proxy.SetPolicy(hosts)
	s.networkMode = planned.Network.Mode
}
