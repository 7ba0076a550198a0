package nsjail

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
	"github.com/cordon/cordon/internal/sandbox/pid1"
	"github.com/cordon/cordon/profiles"
)

// errNoNamespaces is the one failure after which auto tries another engine.
var errNoNamespaces = errors.New("cannot create a user namespace")

// first is the argv[0] of the sandbox's first process.
func (w *wish) first() string {
	name, _ := engines.For(w.profile).First()
	return name
}

// isolated says whether the sandbox has namespaces.
func (w *wish) isolated() bool {
	_, isolated := engines.For(w.profile).First()
	return isolated
}

// fit has the engine adapt a complete Spec.
func (l *launch) fit(spec *pid1.Spec) error {
	err := engines.For(l.profile).Fit(spec, engines.Site{Profile: l.profile, Host: l.host, Plan: l.plan})
	l.filter = spec.Filter // the one that watches takes its place, so it must be made from it
	return err
}

// initProcess returns the pid of init, which is the first process or, once it has been started, the warden's child.
func (l *launch) initProcess() int {
	if want := l.profile.Limits; l.first() != pid1.WardenName || want.Memory == 0 && want.CPUs == 0 && want.Processes == 0 {
		return l.init // only the limits need the difference
	}
	children := fmt.Sprintf("/proc/%d/task/%[1]d/children", l.init)
	for range deathMillis {
		list, err := os.ReadFile(children)
		if pid, _ := strconv.Atoi(strings.TrimSpace(string(list))); pid > 0 {
			return pid
		} else if err != nil {
			break
		}
		time.Sleep(time.Millisecond)
	}
	return l.init
}

func withEngine(profile *profiles.Profile, engine profiles.Engine) *profiles.Profile {
	changed := *profile
	changed.Engine = engine
	return &changed
}

// fallBack follows a launch that failed. Every OCI runtime needs a user
// namespace too, and host is no sandbox, so auto has only landlock left to try.
func (w wish) fallBack(cause error, result *Result, planned func()) (*launch, error) {
	if w.profile.Engine != profiles.EngineAuto || !errors.Is(cause, errNoNamespaces) {
		return nil, cause
	}
	w.profile = withEngine(w.profile, profiles.EngineLandlock)
	l, err := w.launch(result, planned)
	if broken, ok := errors.AsType[promise.Broken](err); ok {
		return nil, fmt.Errorf("%w; the landlock engine needs none, and would run with %s", cause, broken.Flag())
	} else if err != nil {
		return nil, fault.WithFix(fmt.Errorf("%w; nor will the landlock engine do: %w (%s)", cause, err, fault.Fix(err)), fault.Fix(cause))
	}
	return l, nil
}

// asLaunched returns the profile with the engine that a run would come to, without launching one.
func asLaunched(profile *profiles.Profile) *profiles.Profile {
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
	return withEngine(profile, profiles.EngineLandlock)
}

// describeEngine fills in what the plan and its engine enforce.
func (l *launch) describeEngine(e *Enforced) {
	e.Engine = string(l.profile.Engine)
	if l.profile.Engine == profiles.EngineAuto {
		e.Engine = string(profiles.EngineNamespaces)
	}
	e.Network = string(l.profile.Network)
	if l.plan.Network.Shared {
		e.Network = string(profiles.NetworkHost)
	}
	e.Seccomp = l.plan.Confined && l.profile.Seccomp != profiles.SeccompNone
}
