//go:build e2e

package e2e

import (
	"testing"

	"github.com/cordon/cordon/internal/sandbox/landlock"
)

// The nested filter has no Landlock file rules, so it takes the path of kernels before ABI 9.
var socketFilters = []string{"default", "nested"}

func TestHostSocketsAreOutOfReachUnlessNamed(t *testing.T) {
	asEach(t, func(w *world) {
		w.unshareMounts()
		w.tmpfsAt("/run")
		w.tmpfsAt("/tmp")
		for _, dir := range []string{w.home, w.home + "/lib", w.ws, "/run/daemon", "/tmp/agent", w.home + "/.gnupg"} {
			one, two := w.hostSocket(dir+"/one"), w.hostSocket(dir+"/two")
			for _, filter := range socketFilters {
				w.inside("probe reach-socket "+one, "--seccomp", filter).fails()
				w.inside("probe reach-socket "+one+" && ! probe reach-socket "+two,
					"--seccomp", filter, "--socket", one).succeeds()
			}
		}
		for _, filter := range socketFilters {
			w.inside("probe reach-socket /data/one", "--seccomp", filter, "--mount", "~/lib:/data").fails()
			w.inside("ln one hard && probe reach-socket hard", "--seccomp", filter).fails()
			w.inside("probe reach-socket /run/daemon/one && probe reach-socket /run/daemon/two",
				"--seccomp", filter, "--socket", "/run/daemon").succeeds()
			w.host("rm -f hard")
		}
		w.inside("true", "--socket", "~/.gitconfig").refuses("not a socket")
	})
}

func TestHostSocketsBoundAfterTheStart(t *testing.T) {
	asEach(t, func(w *world) {
		w.letSee("~/lib")
		w.unshareMounts()
		w.tmpfsAt("/run")
		w.mkdir("~/lib")
		w.mkdir("~/named")
		for _, filter := range socketFilters {
			want := "named\n"
			if filter == "nested" || landlockABI < landlock.ConnectABI {
				want += "lib\nws\n" // the documented limit
			}
			w.insideAfter(func() {
				for _, dir := range []string{"~/named", "~/lib", "~/ws", "~", "/run"} {
					w.hostSocket(dir + "/" + filter)
				}
			}, "for d in ~/named ~/lib ~/ws ~ /run; do probe reach-socket $d/"+filter+" && basename $d; done; true",
				"--seccomp", filter, "--socket", "~/named").succeeds().prints(want)
		}
	})
}

func TestAbstractHostSockets(t *testing.T) {
	asEach(t, func(w *world) {
		reach := "probe reach-socket " + w.hostSocket("@"+w.dir)
		w.host(reach)
		for _, filter := range socketFilters {
			w.inside(reach, "--seccomp", filter).fails()
			o := w.inside(reach, "--seccomp", filter, "--net", "host")
			if landlockABI >= landlock.ScopeABI {
				o.fails().says("not permitted")
			} else {
				o.refuses("--waive host-sockets")
			}
		}
	})
}

func TestSocketsMadeInsideWork(t *testing.T) {
	asEach(t, func(w *world) {
		for _, filter := range socketFilters {
			w.inside("for s in /tmp/s /dev/shm/s s @s; do probe own-socket $s || exit; done; rm s",
				"--seccomp", filter).succeeds()
		}
	})
}
