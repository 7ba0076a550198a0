package supervisor

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/engines"
	"github.com/cordon/cordon/internal/engines/promise"
	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/internal/report"
	"github.com/cordon/cordon/internal/sandbox/protocol"
	"github.com/cordon/cordon/profiles"
)

// ErrNoNamespaces is the one failure after which auto tries another engine.
var ErrNoNamespaces = fault.WithKind(errors.New("cannot create a user namespace"), fault.Unavailable)

// argv0 is the argv[0] of the sandbox's first process.
func (c *Config) argv0() string {
	name, _ := engines.For(c.Profile).First()
	return name
}

// isolated says whether the sandbox has namespaces.
func (c *Config) isolated() bool {
	_, isolated := engines.For(c.Profile).First()
	return isolated
}

// adaptToEngine has the engine adapt a complete Spec.
func (s *Sandbox) adaptToEngine(spec *protocol.Spec) error {
	err := engines.For(s.Profile).Fit(spec, engines.Site{Profile: s.Profile, Host: s.Host, Plan: s.Plan})
	s.filter = spec.Filter // the one that watches takes its place, so it must be made from it
	return err
}

// limitsPID returns the pid of init, which is the first process or, once it has been started, the warden's child.
func (s *Sandbox) limitsPID() int {
	if want := s.Profile.Limits; s.argv0() != protocol.WatchdogName || want.Memory == 0 && want.CPUs == 0 && want.Processes == 0 {
		return s.initPID // only the limits need the difference
	}
	children := fmt.Sprintf("/proc/%d/task/%[1]d/children", s.initPID)
	for range killTimeoutMillis {
		list, err := os.ReadFile(children)
		if pid, _ := strconv.Atoi(strings.TrimSpace(string(list))); pid > 0 {
			return pid
		} else if err != nil {
			break
		}
		time.Sleep(time.Millisecond)
	}
	return s.initPID
}

func WithEngine(profile *profiles.Profile, engine profiles.Engine) *profiles.Profile {
	changed := *profile
	changed.Engine = engine
	return &changed
}

// fallBack follows a launch that failed. Every OCI runtime needs a user
// namespace too, and host is no sandbox, so auto has only landlock left to try.
func (c Config) fallBack(cause error, result *Result, planned func()) (*Sandbox, error) {
	if c.Profile.Engine != profiles.EngineAuto || !errors.Is(cause, ErrNoNamespaces) {
		return nil, cause
	}
	c.Profile = WithEngine(c.Profile, profiles.EngineLandlock)
	s, err := c.Launch(result, planned)
	if broken, ok := errors.AsType[promise.Broken](err); ok {
		return nil, fmt.Errorf("%w; the landlock engine needs none, and would run with %s", cause, broken.Flag())
	} else if err != nil {
		return nil, fault.WithFix(fmt.Errorf("%w; nor will the landlock engine do: %w (%s)", cause, err, fault.Fix(err)), fault.Fix(cause))
	}
	return s, nil
}

// AsLaunched returns the profile with the engine that a run would come to, without launching one.
func AsLaunched(profile *profiles.Profile) *profiles.Profile {
	if profile.Engine != profiles.EngineAuto || !profile.Waives(profiles.PromiseMetadata) {
		return profile
	}
	// No program has an empty name, so the child gets as far as it can and no further.
	_, err := syscall.ForkExec("", nil, &syscall.ProcAttr{Sys: &syscall.SysProcAttr{
		Cloneflags: unix.CLONE_NEWUSER | unix.CLONE_NEWPID | unix.CLONE_NEWNET, Unshareflags: unix.CLONE_NEWNS,
	}})
	if errors.Is(err, unix.ENOENT) {
		return profile
	}
	return WithEngine(profile, profiles.EngineLandlock)
}

// describeEngine fills in what the plan and its engine enforce.
func (s *Sandbox) describeEngine(e *report.Enforced) {
	e.Engine = string(s.Profile.Engine)
	if s.Profile.Engine == profiles.EngineAuto {
		e.Engine = string(profiles.EngineNamespaces)
	}
	e.Network = string(s.Profile.Network)
	if s.Plan.Network.Shared {
		e.Network = string(profiles.NetworkHost)
	}
	e.Seccomp = s.Plan.Confined && s.Profile.Seccomp != profiles.SeccompNone
}
