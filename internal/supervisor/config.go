package supervisor

import (
	"errors"

	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/internal/forkinit"
	"github.com/cordon/cordon/internal/plan"
	"github.com/cordon/cordon/internal/plan/engine"
	"github.com/cordon/cordon/internal/sandbox/protocol"
	"github.com/cordon/cordon/internal/store/state"
	"github.com/cordon/cordon/internal/workspace/changes"
	"github.com/cordon/cordon/mounts"
	"github.com/cordon/cordon/profiles"
)

// Config describes the sandbox to launch.
type Config struct {
	Profile *profiles.Profile
	Host    plan.Host
	// Staging says what becomes of the changes, in the project's store. OpenChanges locks that, for an overlay.
	// Their paths are given from Workspace.
	Staging     Staging
	Workspace   string
	OpenChanges func(state.Dir, string) (*changes.Store, error)
	// Early, if set, was forked before the profile was known. Launch takes it over.
	Early *forkinit.Process
	// Streams are what Landlock lets commands open again, as /dev/stdout and the like.
	Streams []int
	// Unobserved says that no command's refused calls will be reported.
	Unobserved bool
	// Session is nil for a sandbox that runs one command.
	Session *Persistent
	// Gateway asks for one even if the network is off, to see the names that are looked up and to serve a later grant.
	Gateway bool
}

// ErrNoNamespaces is the one failure after which auto tries another engine.
var ErrNoNamespaces = fault.WithKind(errors.New("cannot create a user namespace"), fault.Unavailable)

// Launch returns a running sandbox, which the caller must Close, and then its Stage. planned is called while init is at work.
// A failure can teach something about the host; the profile is then planned again with that fact.
func (c Config) Launch(result *Result, planned func()) (*Sandbox, error) {
	fallback := c
	fallback.Host.NoNamespaces, fallback.Early = true, nil
	// This spares a launch in a container the first engine's plan. If it fails, both are tried for the best message.
	if err := c.Early.Failure(); err != nil && c.fallsBackAfter(explainNamespaces(err, "/")) {
		if s, err := fallback.launchWithGateway(result, planned); err == nil {
			c.Early.Release(false)
			return s, nil
		}
	}
	s, cause := c.launchWithGateway(result, planned)
	if !c.fallsBackAfter(cause) {
		return s, cause
	}
	s, err := fallback.launchWithGateway(result, planned)
	if err != nil {
		return nil, engine.ExplainFallback(c.Profile, cause, err)
	}
	return s, nil
}

func (c *Config) fallsBackAfter(err error) bool {
	return errors.Is(err, ErrNoNamespaces) && engine.HasFallback(c.Profile)
}

// launchWithGateway does without the gateway if that cannot be had.
func (c Config) launchWithGateway(result *Result, planned func()) (*Sandbox, error) {
	if c.Gateway && plan.CanAddGateway(c.Profile, c.Host) {
		trial := c
		trial.Host.Gateway, c.Early = true, nil
		if s, err := trial.launchWithRetries(result, planned); err == nil { // if not, a launch without one tells why
			return s, nil
		}
	}
	return c.launchWithRetries(result, planned)
}

// launchWithRetries tries again where a path changed between the planning and the mounting.
func (c Config) launchWithRetries(result *Result, planned func()) (*Sandbox, error) {
	const attempts = 4
	if plan.WhyWatched(c.Profile, c.Host) == "" {
		c.Host.NoBroker = underFilter(plan.EngineFor(c.Profile, c.Host))
	}
	for attempt := 1; ; attempt++ {
		s := &Sandbox{Config: c, guardFailure: make(chan error, 1)}
		if attempt > 1 {
			s.Early = nil // the first attempt has released it
		}
		err := s.open(planned)
		if err == nil {
			s.rememberPorts()
			s.warnOfAgentFallback()
			return s, nil
		}
		s.Close(result)
		s.Stage.Close(result, "", "")
		if _, broken := errors.AsType[engine.Broken](err); broken {
			return nil, fault.WithKind(err, fault.Unavailable)
		}
		if why, noBroker := errors.AsType[noBrokerError](err); noBroker {
			c.Host.NoBroker = string(why)
			continue
		}
		if attempt >= attempts || !errors.Is(err, mounts.ErrChanged) {
			return nil, err
		}
	}
}

// Confined says whether there is a sandbox at all.
func (c *Config) Confined() bool { return engine.For(c.Profile).Confined }

// firstProcess is asked before there is a plan.
func (c *Config) firstProcess() forkinit.Config {
	e := plan.EngineFor(c.Profile, c.Host)
	if e.InPlace() {
		return forkinit.Config{Argv0: protocol.WatchdogName}
	}
	return forkinit.Config{Argv0: protocol.InitName, Isolated: e.Namespaces}
}
