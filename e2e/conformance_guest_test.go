//go:build e2e && guest

package e2e

import (
	"testing"

	"github.com/cordon/cordon/profiles"
)

// crun refuses a host that has both versions of cgroups.
func TestGuestCrunConformance(t *testing.T) {
	t.Parallel()
	runConformanceSuite(t, profiles.EngineCrun)
}
