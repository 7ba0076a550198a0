//go:build e2e

package e2e

import (
	"slices"
	"strings"
	"testing"
)

// thirtyChildren prints a line for each child that it could start.
const thirtyChildren = `i=0; while [ $((i += 1)) -le 30 ]; do sleep 600 & echo; done`

// limitDenial requires that the run met one limit, and returns the flags that raise it.
func (o outcome) limitDenial(r runResult, limit string) []string {
	o.t.Helper()
	i := slices.IndexFunc(r.Denials, func(d reportedDenial) bool { return d.Kind == "limit" })
	o.check(i >= 0 && r.Denials[i].Target == limit && slices.Contains(r.Enforced.Limits, limit),
		"a denial by the limit "+limit)
	return strings.Fields(r.Denials[i].Fix)
}

// withoutCgroups is asEach on a host that offers none, whatever this one does.
func withoutCgroups(t *testing.T, test func(w *world)) {
	asEach(t, func(w *world) {
		w.unshareMounts()
		w.tmpfsAt("/sys/fs/cgroup")
		test(w)
	})
}

func TestLimitThatCannotHoldStopsTheRun(t *testing.T) {
	withoutCgroups(t, func(w *world) {
		for name, value := range map[string]string{"memory": "64MiB", "cpus": "1"} {
			w.inside("echo ran", "--"+name, value).refuses("cannot limit " + name).says("--waive limits").prints("")
		}
		r, o := w.reported("head -c 2M /dev/zero >/tmp/file",
			"--memory", "64MiB", "--tmp-size", "1MiB", "--waive", "limits")
		o.fails().check(slices.Equal(r.Enforced.Limits, []string{"tmpSize"}) &&
			slices.Contains(r.Enforced.Waived, "limits"), "what can hold, and the waiver")
		r, o = w.reported("true", "--tmp-size", "1MiB", "--waive", "limits")
		o.succeeds().check(!slices.Contains(r.Enforced.Waived, "limits"), "no waiver, as none was needed")

		for name, value := range map[string]string{"processes": "500", "tmp-size": "1MiB"} {
			w.inside("echo ran", "--yolo", "--"+name, value).refuses("cannot limit").says("--waive limits").prints("")
			w.inside("echo ran", "--yolo", "--"+name, value, "--waive", "limits").succeeds().prints("ran\n")
		}
		w.cordon("doctor").exits(0).shows("tmpSize; cannot limit memory, cpus")
	})
}

func TestToolProcessLimitIsRefusedUnderAnotherKernel(t *testing.T) {
	t.Parallel()
	w := newWorld(t, userID)
	w.inside("echo ran", "--engine", "runsc", "--processes", "2").refuses("kernel of its own").prints("")
	w.inside("echo ran", "--engine", "runsc", "--processes", "2", "--waive", "limits").succeeds().prints("ran\n")
}

func TestProcessLimitWithoutCgroups(t *testing.T) {
	withoutCgroups(t, func(w *world) {
		if w.uid == 0 {
			w.inside("echo ran", "--processes", "8").refuses("cannot limit processes").prints("")
			return
		}
		// The user's processes outside do not count.
		w.start(w.command("cordon", "-c", thirtyChildren+"; echo ready; wait")).await("ready")
		for _, script := range []string{thirtyChildren, "prlimit --pid $$ --nproc=100:100; " + thirtyChildren} {
			r, o := w.reported(script, "--processes", "12")
			o.fails().check(len(r.Stdout) >= 6 && len(r.Stdout) < 12 && slices.Contains(r.Enforced.Limits, "processes"),
				"up to 11 children")
		}
		w.inside("unshare -U sh -c '"+thirtyChildren+"'", "--processes", "12", "--seccomp", "nested").fails().says("fork")
		w.inside(thirtyChildren, "--processes", "48").succeeds().prints(strings.Repeat("\n", 30))
	})
}

func TestTempSizeBoundsAllTemporaryFolders(t *testing.T) {
	asEach(t, func(w *world) {
		w.mkdir("~/scratch")
		w.env = append(w.env, "TMPDIR="+w.path("~/scratch"))
		const fill = `set -e; for dir in /tmp /var/tmp /dev/shm "$TMPDIR"; do head -c 600K /dev/zero >"$dir/file"; echo; done`
		r, o := w.reported(fill, "--tmp-size", "2MiB")
		o.fails().check(r.Stdout == "\n\n\n" && strings.Contains(r.Stderr, "No space") && r.KilledBy == "",
			"no room in the fourth")
		r, o = w.reported(fill, o.limitDenial(r, "tmpSize")...)
		o.succeeds().check(len(r.Denials) == 0, "no denial")

		const empty = `cd /tmp; seq 2000 | xargs touch`
		r, o = w.reported(empty, "--tmp-size", "1MiB")
		w.inside(empty, o.fails().limitDenial(r, "tmpSize")...).succeeds()

		w.inside(`set -e; touch /tmp/a; for dir in /tmp /var/tmp /dev/shm; do mountpoint -q $dir; stat -c %a $dir; ls $dir; done
			! ls /dev/.cordon/* 2>/dev/null; head -c 2M /dev/zero >big`, "--tmp-size", "1MiB").
			succeeds().prints("1777\na\n1777\n1777\n")
	})
}

func TestTempSizeOutlastsARebuiltSession(t *testing.T) {
	asEach(t, func(w *world) {
		flags := []string{"--session", "s", "--stage", "--tmp-size", "1MiB"}
		w.t.Cleanup(func() { w.cordon("session", "stop", "s") })
		w.inside("head -c 600K /dev/zero >/tmp/file; touch new", flags...).exits(0)
		w.cordon("apply").exits(0)
		r, o := w.reported("test -s /tmp/file && head -c 600K /dev/zero >/dev/shm/file", flags...)
		o.fails().check(strings.Contains(r.Stderr, "No space"), "one space still").limitDenial(r, "tmpSize")
		w.inside("rm /tmp/file; head -c 600K /dev/zero >/dev/shm/file", flags...).exits(0)
	})
}
