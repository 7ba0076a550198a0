package nsjail

import (
	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/internal/report"
	"github.com/cordon/cordon/profiles"
)

// Lesson is the smallest addition to a profile that lifts a run's denials.
type Lesson = report.Lesson

// Learn runs the command, throws its changes away, and works out what the
// profile lacks. The Lesson is nil if the run cannot teach that.
func (c Cmd) Learn() (*Lesson, Result, error) {
	c.Observe, c.Stage, c.learning = ObserveEverything, StageAndDiscard, true
	// Run reports a profile that does not load.
	if profile, _, err := c.load(); err == nil && profile.Engine == profiles.EngineHost {
		return nil, Result{ExitCode: ExitFailed}, fault.New("the host engine refuses nothing, so there is nothing to learn", "use another profile or engine")
	}
	result, err := c.Run()
	switch {
	case err != nil && !result.TimedOut:
		return nil, result, err
	case !result.Enforced.Observed:
		result.ExitCode = ExitFailed
		return nil, result, fault.New("cannot watch the command's calls here, so its file denials are unknown",
			"run outside any sandbox that watches calls itself; or ask about single paths with cordon check")
	}
	lesson := report.Learn(result.Denials, result.live.Caution)
	return &lesson, result, err
}
