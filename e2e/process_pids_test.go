//go:build e2e

package e2e

import "testing"

func TestPidOfAnEarlierRunIsStale(t *testing.T) {
	asEach(t, func(w *world) {
		w.namedSession("")
		w.inside("echo $$ >pid; kill -0 $(cat pid)").succeeds()
		for _, flags := range [][]string{nil, {"--seccomp", "nested"}, {"--yolo"}, {"--session", "s"}} {
			// Pids are drawn at random, so one pair of runs in some thousands may meet.
			alive := 0
			for range 3 {
				w.inside("echo $$ >pid", flags...).succeeds()
				w.cordon("session", "stop", "s")
				o := w.inside("kill -0 $(cat pid) && echo alive; true", flags...).succeeds()
				if o.stdout != "" {
					alive++
				}
			}
			if alive > 1 {
				w.t.Errorf("%v: a pid of the run before was alive %d times of 3", flags, alive)
			}
		}
	})
}
