package supervisor

import (
	"errors"

	"github.com/cordon/cordon/internal/engines/promise"
	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/internal/plan"
	"github.com/cordon/cordon/mounts"
	"github.com/cordon/cordon/profiles"
)

// Config describes the sandbox to launch.
type Config struct {
	Profile *profiles.Profile
	Host    plan.Host
	// Stage is nil unless the sandbox is staged.
	Stage *LockedStage
	// Early, if set, was forked before the profile was known. Launch takes it over.
	Early *InitProcess
	// Streams are what Landlock lets commands open again, as /dev/stdout and the like.
	Streams []int
	// Unwatched says that no command's calls will be watched.
	Unwatched bool
	// Session is nil for a sandbox that runs one command.
	Session *Persistent
	// Gateway asks for one even if the network is off, to hear the names that are looked up and to serve a later grant.
	Gateway bool
	// offline says that the profile's empty allow list stands for no network.
	offline bool
}

// Launch returns a running sandbox, which the caller must Close. It tries again where a
// path changed between the planning and the mounting. planned is called while init is at work.
func (c Config) Launch(result *Result, planned func()) (*Sandbox, error) {
	// An empty allow list lets as little out as no network does.
	if gated := *c.Profile; c.Gateway && gated.Network == profiles.NetworkNone && promise.For(c.Profile) == promise.Namespaces {
		gated.Network, gated.Allow, gated.Engine = profiles.NetworkAllow, nil, profiles.EngineNamespaces
		trial := c
		trial.Profile, trial.offline, c.Early = &gated, true, nil
		if s, err := trial.Launch(result, planned); err == nil { // if not, the profile as it is tells why
			return s, nil
		}
	}
	const attempts = 4
	for attempt := 1; ; attempt++ {
		s := &Sandbox{Config: c, guardFailure: make(chan error, 1)}
		c.Early = nil
		err := s.open(planned)
		if err == nil {
			return s, nil
		}
		s.Close(result)
		if attempt == attempts || !errors.Is(err, mounts.ErrChanged) {
			if _, broken := errors.AsType[promise.Broken](err); broken {
				err = fault.WithKind(err, fault.Unavailable)
			}
			return c.fallBack(err, result, planned)
		}
	}
}

// Confined says whether the sandbox has any wall.
func (c *Config) Confined() bool { return c.Profile.Engine != profiles.EngineHost }

func (c *Config) cloneConfig() cloneConfig {
	return cloneConfig{c.argv0(), c.isolated()}
}
