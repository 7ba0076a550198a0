package supervisor

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/cordon/cordon/internal/limits"
	"github.com/cordon/cordon/internal/report"
	"github.com/cordon/cordon/profiles"
)

// openLimits applies the profile's limits to the commands that init will start.
func (s *Sandbox) openLimits() (*limits.Group, error) {
	e := s.Plan.Engine
	if err := e.CheckLimits(s.Profile.Limits); err != nil {
		return nil, err
	}
	// Landlock does not stop clone3 from starting a child in another cgroup; the default filter does.
	canLeave := !e.Confined || e.InPlace() && s.Profile.Seccomp != profiles.SeccompDefault
	sandbox := limits.Sandbox{Init: s.limitsPID(), Namespaces: e.Namespaces, OwnKernel: e.OwnKernel, Unconfined: canLeave}
	return limits.Open(s.Profile.Limits, s.Profile.Waives(profiles.PromiseLimits), sandbox)
}

// limitsPID returns the pid of init, which is the first process or, once it has been started, the watchdog's child.
func (s *Sandbox) limitsPID() int {
	if want := s.Profile.Limits; !s.Plan.Engine.InPlace() || want.Memory == 0 && want.CPUs == 0 && want.Processes == 0 {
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

// accountLimits adds a command's reading to its denials and to its usage.
func accountLimits(reading limits.Reading, journal *report.Journal, usage *report.Usage) {
	for _, hit := range reading.Hits {
		journal.Add(report.Limit, hit.Limit, hit.Count, hit.Rule, hit.Fix)
	}
	if reading.CPU > 0 {
		usage.CPUMs = reading.CPU.Milliseconds()
	}
	if reading.PeakMemory > 0 {
		usage.PeakMemoryBytes = reading.PeakMemory
	}
}
