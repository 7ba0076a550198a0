//go:build e2e

package e2e

import (
	"testing"

	"github.com/cordon/cordon/profiles"
)

func TestBrokerInPlace(t *testing.T) {
	asEach(t, func(w *world) {
		r := w.withEngine(profiles.EngineLandlock)
		r.run(`set -e; mkdir a; echo x >a/b; mv a/b c; ln c d; chmod 600 c; touch c /dev/null; echo y >$TMPDIR/t; mv $TMPDIR/t e
			mv d $TMPDIR; cat c e`).succeeds().prints("x\ny\n")
		r.run("echo x >.envrc").fails().says("refused to write")
	})
}
