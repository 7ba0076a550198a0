//go:build e2e

package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/cordon/cordon/profiles"
)

// ubuntuABI is Landlock's version in Ubuntu 24.04's Linux 6.8.
const ubuntuABI = 4

// withUbuntusLandlock returns r with a cordon that is told of no newer Landlock, and so asks the kernel for no more.
// strace lets go of each program that cordon starts, so only the supervisor's question gets the false answer.
func (r *engineWorld) withUbuntusLandlock() *engineWorld {
	old := *r
	at := slices.Index(r.line, "cordon")
	old.line = slices.Insert(slices.Clone(r.line), at, "strace", "-f", "-b", "execve", "-qqq", "-o", "/dev/null",
		"-e", "trace=landlock_create_ruleset", "-e", fmt.Sprint("inject=landlock_create_ruleset:retval=", min(landlockABI, ubuntuABI)))
	return &old
}

// With no pid namespace and no Landlock scope, the broker keeps signals from other processes, by any call. strace has
// cordon take the host's Landlock for Ubuntu 24.04's, ABI 4.
func TestSignalsStayInsideWithAnOldLandlock(t *testing.T) {
	const byNumber = "kill\nkill-with-high-bits\nkillpg\ntkill\ntgkill\nsigqueue\ntgsigqueue\nF_SETOWN\nF_SETOWN-group\n"
	const byMemory = "pidfd\nF_SETOWN_EX\nFIOSETOWN\nSIOCSPGRP\n"
	asEach(t, func(w *world) {
		r, other := w.withEngine(profiles.EngineLandlock).withUbuntusLandlock(), w.bystander()
		r.run("probe signal-each-way " + other).succeeds().prints("")
		// The same kernel lets all of them through where there is no broker.
		r.withNoBroker().run("probe signal-each-way " + other).succeeds().prints(byNumber + byMemory)

		// Above the shell are init, the warden and the supervisor.
		r.run(`above() { cut -d' ' -f4 /proc/$1/stat; }; warden=$(above $PPID); cordon=$(above $warden)
			cat /proc/$cordon/comm
			for p in $warden $(ls /proc/$cordon/task); do ! kill -WINCH $p || echo $p; done`).succeeds().prints("cordon\n")
		if w.uid != 0 { // if it got through, root's would reach the whole machine
			r.run("kill -s WINCH -- -1").fails().says("Operation not permitted")
		}

		o := r.run(`probe signal-each-way $$
			mkfifo up; (setsid sh -c 'sleep 999 & echo $! $$ >up' &); read -r orphan group <up
			while [ -e /proc/$group ]; do sleep 0.01; done
			probe signal-each-way $orphan
			sleep 999 & kill $!; wait $!; echo $?
			kill $! 2>&1; kill -s TERM -- -$! 2>&1; kill -s WINCH 0`).exits(0).shows(byNumber + byNumber + "143\n")
		o.check(strings.Count(o.stdout, "No such process") == 2, "ESRCH for a process and a group that have gone")
	})
}
