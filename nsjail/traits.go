package nsjail

import (
	"github.com/cordon/cordon/internal/options"
	"github.com/cordon/cordon/internal/plan"
)

// Traits say what kind of sandbox some Options ask for.
type Traits struct {
	// Confined is false if there would be no sandbox at all.
	Confined bool
	// InHome says that commands work in a sealed Home.
	InHome bool
	// TakesExtraFiles is false for an engine that refuses Cmd.ExtraFiles.
	TakesExtraFiles bool
}

// Traits loads the profile, and starts nothing.
func (o Options) Traits() (Traits, error) {
	profile, host, err := options.Options(o).Load()
	if err != nil {
		return Traits{}, err
	}
	engine := plan.EngineFor(profile, host)
	return Traits{Confined: engine.Confined, InHome: profile.Home != "", TakesExtraFiles: !engine.OwnKernel}, nil
}
