package client

import (
	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/internal/observe"
	"github.com/cordon/cordon/internal/plan/engine"
	"github.com/cordon/cordon/internal/report"
	"github.com/cordon/cordon/internal/supervisor"
)

// Learn runs the command, throws its changes away, and works out what the
// profile lacks. The Lesson is nil if the run cannot teach that.
func (c Cmd) Learn() (*report.Lesson, supervisor.Result, error) {
	c.Observe, c.Stage, c.learning = observe.Everything, supervisor.StageAndDiscard, true
	// Run reports a profile that does not load.
	if profile, _, err := c.Load(); err == nil && !engine.For(profile).Confined {
		return nil, supervisor.Result{ExitCode: supervisor.ExitFailed}, fault.New("the host engine refuses nothing, so there is nothing to learn", "use another profile or engine")
	}
	result := c.Run()
	err := result.Err()
	switch {
	case err != nil && !result.TimedOut:
		return nil, result, err
	case !result.Enforced.Observed:
		result.ExitCode = supervisor.ExitFailed
		return nil, result, fault.New("cannot watch the command's calls here, so its file denials are unknown",
			"run outside any sandbox that watches calls itself; or ask about single paths with cordon check")
	}
	lesson := report.Learn(result.Denials, result.Live.Caution)
	return &lesson, result, err
}
