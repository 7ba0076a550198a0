//go:build e2e

package e2e

import (
	"syscall"
	"testing"
)

func TestCancellingASessionsCommandEndsItsTree(t *testing.T) {
	t.Parallel()
	s := newWorld(t, userID).namedSession("s")
	for signal, script := range map[syscall.Signal]string{
		syscall.SIGTERM: "sh -c 'echo up; exec sleep 999'; :",
		syscall.SIGHUP:  "trap 'exit 0' HUP; setsid sh -c 'echo up; exec sleep 999' & wait",
	} {
		p := s.begin(script)
		p.await("up")
		s.must(p.Process.Signal(signal))
		p.wait().lacks("cordon")
		s.run(sleepers).prints("0\n")
	}
	if jobs := s.info().Jobs; len(jobs) > 0 {
		t.Fatalf("left %v", jobs)
	}
	// Another signal cancels nothing.
	p := s.begin("trap 'exit 0' USR1; sh -c 'echo up; exec sleep 999 >&- 2>&-' & wait")
	p.await("up")
	s.must(p.Process.Signal(syscall.SIGUSR1))
	p.wait().exits(0)
	if jobs := s.info().Jobs; len(jobs) != 1 || !jobs[0].Running {
		t.Fatalf("left %v", jobs)
	}
}
