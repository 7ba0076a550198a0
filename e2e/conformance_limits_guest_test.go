//go:build e2e && guest

package e2e

import (
	"testing"

	"github.com/cordon/cordon/profiles"
)

// A scope is the hardest place: systemd must be given init itself, under whatever started it.
func TestGuestEnginesKeepLimits(t *testing.T) {
	w := underSystemd(t, userID)
	for _, engine := range []profiles.Engine{profiles.EngineCrun, profiles.EngineRunc, profiles.EngineLandlock} {
		flags := append(waiving(w.withEngine(engine).waivers...), "--engine", string(engine))
		r, o := w.limited(hog, append(flags, "--memory", "64MiB")...)
		o.exits(137).check(r.KilledBy == "memory", "a kill at the limit")
		_, o = w.limited(hog, append(flags, "--memory", "256MiB")...)
		o.exits(0)
	}
	w.leftNothing()
}
