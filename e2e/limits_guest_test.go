//go:build e2e && guest

package e2e

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

const (
	cgroupRoot = "/sys/fs/cgroup"
	// hog needs 96 MiB at once.
	hog = "dd if=/dev/zero of=/dev/null bs=96M count=1"
)

// cgroupWorld is a world whose programs start in a cgroup of the test's choice.
type cgroupWorld struct {
	*world
	// tops are the folders below which cordon's cgroups appear.
	tops []string
	// enter is the command, run by root, that takes a program there.
	enter []string
}

// TestGuestLimits proves the limits in each place that cordon can find a cgroup.
func TestGuestLimits(t *testing.T) {
	places := map[string]func(t *testing.T) *cgroupWorld{
		"delegated":    func(t *testing.T) *cgroupWorld { return delegated(t, userID, "/shell") },
		"occupied":     func(t *testing.T) *cgroupWorld { return delegated(t, userID, "") },
		"root":         func(t *testing.T) *cgroupWorld { return delegated(t, 0, "/shell") },
		"user-scope":   func(t *testing.T) *cgroupWorld { return underSystemd(t, userID) },
		"system-scope": func(t *testing.T) *cgroupWorld { return underSystemd(t, 0) },
	}
	if guestHasV1() {
		places = map[string]func(t *testing.T) *cgroupWorld{"v1": func(t *testing.T) *cgroupWorld { return underV1(t, 0) }}
	}
	// A memory limit that left the swap open would kill nothing.
	w := newWorld(t, 0)
	w.host("fallocate -l 256M swap; chmod 600 swap; mkswap swap; swapon swap")
	t.Cleanup(func() { w.host("swapoff swap") })
	for name, place := range places {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := place(t)
			w.provesMemory()
			w.provesProcesses()
			w.provesCPUs()
			w.sharesLimitsInASession()
			w.recoversFromAKill()
			w.inCgroup("cordon", "doctor").wait().exits(0).shows("enforced: memory, cpus, processes, tmpSize\n")
			w.leftNothing()
		})
	}
}

func (w *cgroupWorld) provesMemory() {
	r, o := w.limited(hog, "--memory", "32MiB")
	o.exits(137).check(r.KilledBy == "memory" && r.Usage.PeakMemoryBytes > 24<<20 && r.Usage.PeakMemoryBytes < 34<<20,
		"a kill at the limit")
	r, o = w.limited(hog+"; kill -KILL $$", o.limitDenial(r, "memory")...)
	o.exits(137).check(r.KilledBy == "" && len(r.Denials) == 0 && r.Usage.PeakMemoryBytes > 96<<20,
		"room enough, and a kill that is no limit's")
}

func (w *cgroupWorld) provesProcesses() {
	r, o := w.limited(thirtyChildren, "--processes", "8")
	o.fails().check(len(r.Stdout) == 7, "a shell and seven children")
	r, o = w.limited(thirtyChildren, o.limitDenial(r, "processes")...)
	o.succeeds().check(len(r.Stdout) == 30 && len(r.Denials) == 0, "all thirty")
}

// provesCPUs asks the kernel how often it held the command back. A busy host can only lower the share.
func (w *cgroupWorld) provesCPUs() {
	p := w.inCgroup("cordon", "--json", "--cpus", "0.1", "-c", "until [ -e stop ]; do :; done")
	w.eventually(func() bool {
		return slices.ContainsFunc(w.groups(), func(dir string) bool {
			data, _ := os.ReadFile(dir + "/cpu.stat")
			_, after, _ := strings.Cut(string(data), "nr_throttled ")
			times, _ := strconv.Atoi(strings.SplitN(after, "\n", 2)[0])
			return times >= 20
		})
	}, func() string { return "never throttled: " + p.stdout.String() + p.stderr.String() })
	w.write("stop", "")
	o := p.wait().succeeds()
	r := o.decodeResult(o.stdout)
	o.check(r.Usage.CPUMs > 100 && r.Usage.CPUMs < r.DurationMs/10+100, "a tenth of a processor")
}

func (w *cgroupWorld) sharesLimitsInASession() {
	flags := []string{"--session", "s", "--memory", "32MiB", "--processes", "8"}
	w.inCgroup(slices.Concat([]string{"cordon", "--detach"}, flags,
		[]string{"-c", "sleep 600 & sleep 600 & : >held; wait"})...).wait().succeeds()
	w.eventually(func() bool { return w.exists("held") }, func() string { return "the job did not start" })
	r, o := w.limited(hog, flags...)
	o.check(r.KilledBy == "memory", "a kill")
	r, o = w.limited("true", flags...)
	o.succeeds().check(len(r.Denials) == 0 && r.Usage.PeakMemoryBytes < 16<<20, "nothing of the last command's")
	// The job has left five of the eight.
	w.inCgroup(slices.Concat([]string{"cordon", "--explain"}, flags, []string{"-c", thirtyChildren})...).
		wait().prints("\n\n\n\n").says("--processes 32")
	w.inCgroup("cordon", "session", "stop", "s").wait().succeeds()
	w.leftNothing()
}

func (w *cgroupWorld) recoversFromAKill() {
	w.inCgroup("sh", "-c", `mkfifo up; cordon --memory 64MiB -c 'echo >up; exec sleep 600' & read x <up; kill -KILL $!`).
		wait().exits(0)
	w.eventually(func() bool {
		w.inCgroup("cordon", "--memory", "64MiB", "--", "true").wait().succeeds()
		return len(w.groups()) == 0
	}, func() string { return fmt.Sprint("left: ", w.groups()) })
}

// A limited command sees no cgroup but its own, and the limits are on the one above that.
func TestGuestLimitsCannotBeLifted(t *testing.T) {
	t.Parallel()
	w, mount := underV1OrDelegated(t), "mount -t cgroup2 none /var/tmp; echo max >/var/tmp/memory.max; echo max >/var/tmp/memory.swap.max"
	if guestHasV1() {
		mount = "mount -t cgroup -o memory none /var/tmp; echo -1 >/var/tmp/memory.memsw.limit_in_bytes; echo -1 >/var/tmp/memory.limit_in_bytes"
	}
	w.write("lift", mount+"; test -e /var/tmp/cgroup.procs && echo mounted; "+hog)
	r, o := w.limited("ls -A /sys/fs/cgroup; unshare -UCm --keep-caps sh lift", "--memory", "32MiB", "--seccomp", "nested")
	o.check(r.Stdout == "mounted\n" && r.KilledBy == "memory", "no cgroup in sight, and a kill in spite of its own")

	w.inCgroup("cordon", "--yolo", "--memory", "32MiB", "-c", hog).wait().refuses("leaving its cgroup")
	r, o = w.limited("setsid sleep 600 >/dev/null 2>&1 & "+hog, "--yolo", "--memory", "32MiB", "--waive", "limits")
	o.check(r.KilledBy == "memory" && slices.Contains(r.Enforced.Waived, "limits"),
		"the limit applied, though not promised")
	w.leftNothing()
}

func TestGuestLimitsUnderOtherEngines(t *testing.T) {
	t.Parallel()
	w := underV1OrDelegated(t)
	for _, engine := range [][]string{
		{"--engine", "runc"},
		{"--engine", "landlock", "--waive", "files,protect,metadata,private-tmp,private-proc,host-sockets,kill-tree"},
	} {
		r, o := w.limited("ls -A /sys/fs/cgroup 2>/dev/null; echo up; "+hog, append(engine, "--memory", "64MiB")...)
		o.check(r.Stdout == "up\n" && r.KilledBy == "memory" && !slices.Contains(r.Enforced.Waived, "limits"),
			"no cgroup in sight, and a kill")
	}
	w.leftNothing()
}

func TestGuestLimitsOfTheCallerStay(t *testing.T) {
	t.Parallel()
	w := underV1OrDelegated(t)
	if guestHasV1() {
		w.must(os.WriteFile(w.tops[0]+"/cpu.cfs_quota_us", []byte("150000"), 0),
			os.WriteFile(w.tops[2]+"/pids.max", []byte("28"), 0))
	} else {
		w.must(os.WriteFile(w.tops[0]+"/cgroup.subtree_control", []byte("+pids"), 0),
			os.WriteFile(w.tops[0]+"/shell/pids.max", []byte("28"), 0))
	}
	for _, flags := range [][]string{{"--cpus", "2"}, {"--processes", "100"}} {
		r, o := w.limited(thirtyChildren, flags...)
		o.fails().check(len(r.Stdout) > 0 && len(r.Stdout) < 28, "no more than the caller may have")
	}
}

func TestGuestLimitsSideBySide(t *testing.T) {
	t.Parallel()
	var w *cgroupWorld
	if guestHasV1() {
		w = underV1(t, 0)
	} else {
		w = delegated(t, userID, "")
	}
	first := w.inCgroup("cordon", "--memory", "32MiB", "-c", "echo up; until [ -e go ]; do sleep 0.2; done; "+hog)
	first.await("up")
	w.inCgroup("sh", "-c", `for i in 1 2 3; do cordon --cpus 1 --memory 200MiB -c '`+hog+
		` 2>/dev/null; echo $?' & done; wait`).wait().succeeds().prints("0\n0\n0\n")
	w.write("go", "")
	first.wait().exits(137).says("cordon: fix: --memory 128MiB")
	w.leftNothing()
}

func TestGuestLimitsThatAreNotDelegated(t *testing.T) {
	t.Parallel()
	if guestHasV1() {
		underV1(t, userID).inCgroup("cordon", "--memory", "32MiB", "--", "true").wait().refuses("only root")
		return
	}
	newWorld(t, userID).cordon("--memory", "32MiB", "--", "true").refuses("no cgroup is delegated")

	w := delegated(t, 0, "/user/shell")
	w.must(os.WriteFile(w.tops[0]+"/cgroup.subtree_control", []byte("+memory +pids"), 0))
	w.inCgroup("cordon", "--memory", "32MiB", "--cpus", "1", "--", "true").
		wait().refuses("cannot limit cpus: the cpu controller is not delegated")
	r, o := w.limited(hog, "--memory", "32MiB", "--cpus", "1", "--waive", "limits")
	o.check(r.KilledBy == "memory" && slices.Equal(r.Enforced.Limits, []string{"memory"}) &&
		slices.Contains(r.Enforced.Waived, "limits"), "what can hold")
	w.leftNothing()
}

func guestHasV1() bool {
	var st unix.Statfs_t
	return unix.Statfs(cgroupRoot, &st) == nil && st.Type == unix.TMPFS_MAGIC
}

func underV1OrDelegated(t *testing.T) *cgroupWorld {
	if guestHasV1() {
		return underV1(t, 0)
	}
	return delegated(t, userID, "/shell")
}

// delegated gives uid a v2 subtree, and starts its programs in the cgroup at below that.
func delegated(t *testing.T, uid int, at string) *cgroupWorld {
	w := &cgroupWorld{world: newWorld(t, uid)}
	top := cgroupRoot + "/" + filepath.Base(w.dir)
	w.must(os.WriteFile(cgroupRoot+"/cgroup.subtree_control", []byte("+cpu +memory +pids"), 0), os.MkdirAll(top+at, 0o755))
	for _, name := range []string{"", "/cgroup.procs", "/cgroup.subtree_control", "/cgroup.threads"} {
		w.must(os.Chown(top+name, uid, uid))
	}
	w.tops, w.enter = []string{top}, joinCgroup(top+at)
	return w
}

func underV1(t *testing.T, uid int) *cgroupWorld {
	w := &cgroupWorld{world: newWorld(t, uid)}
	for _, hierarchy := range []string{"cpu,cpuacct", "memory", "pids"} {
		top := cgroupRoot + "/" + hierarchy + "/" + filepath.Base(w.dir)
		w.must(os.Mkdir(top, 0o755))
		w.tops, w.enter = append(w.tops, top), append(w.enter, joinCgroup(top)...)
	}
	return w
}

// joinCgroup goes where a cgroup's other processes are, if cordon has had to move them down.
func joinCgroup(cgroup string) []string {
	return []string{
		"sh", "-c", `{ echo $$ >"$0/cgroup.procs" || echo $$ >"$0/cordon-callers/cgroup.procs"; } 2>/dev/null && exec "$@"`, cgroup,
	}
}

// systemdUnits are the least with which systemd runs a user's own manager.
var systemdUnits = map[string]string{
	"default.target": "Wants=dbus.service user@4242.service",
	"dbus.socket":    "[Socket]\nListenStream=/run/dbus/system_bus_socket",
	"dbus.service": "Requires=dbus.socket\nAfter=dbus.socket\n[Service]\nType=notify\nNotifyAccess=main\n" +
		"ExecStart=/usr/bin/dbus-daemon --system --address=systemd: --nofork --nopidfile --systemd-activation",
	"user@.service": "After=dbus.service\n[Service]\nType=notify\nUser=%i\nSlice=user-%i.slice\nDelegate=pids memory cpu\nTimeoutStartSec=5min\n" +
		"RuntimeDirectory=user/%i\nEnvironment=XDG_RUNTIME_DIR=/run/user/%i\nExecStart=/lib/systemd/systemd --user",
}

// underSystemd boots systemd in namespaces, and starts each program as a login
// does: in a scope that is root's, outside the user's manager.
func underSystemd(t *testing.T, uid int) *cgroupWorld {
	w, root := delegated(t, 0, ""), newWorld(t, 0)
	w.world = newWorld(t, uid)
	for name, text := range systemdUnits {
		root.write("units/"+name, "[Unit]\nDefaultDependencies=no\n"+text+"\n")
	}
	root.write("passwd", root.read("/etc/passwd")+"messagebus:x:100:65534::/nonexistent:/bin/false\n")
	cmd := root.command(slices.Concat([]string{"unshare", "--pid", "--kill-child", "--mount-proc"},
		w.enter, []string{"unshare", "--cgroup", "sh", "-ec", `
		touch console; mount --bind console /dev/console
		umount /sys/fs/cgroup; mount -t cgroup2 cgroup /sys/fs/cgroup; mount --bind passwd /etc/passwd; mount -t tmpfs -o mode=755 run /run
		container=test SYSTEMD_UNIT_PATH=$PWD/units SYSTEMD_GENERATOR_PATH=/nonexistent exec /lib/systemd/systemd`})...)
	cmd.Cancel, cmd.WaitDelay = nil, 0 // it lasts as long as the test
	boot := root.start(cmd)
	var manager string
	w.eventually(func() bool {
		data, _ := os.ReadFile(w.tops[0] + "/init.scope/cgroup.procs")
		manager, _, _ = strings.Cut(string(data), "\n")
		return manager != "" && w.exists("/proc/"+manager+"/root/run/user/4242/bus")
	}, func() string { return "no user manager: " + boot.stderr.String() + root.read("console") })
	w.enter = append(joinCgroup(w.tops[0]+"/init.scope"), "nsenter",
		"--target", manager, "--mount", "--pid", "--cgroup", "env", "--chdir", w.ws,
		"systemd-run", "--quiet", "--scope", "--slice", "user-4242.slice")
	return w
}

// inCgroup starts a program as the world's account.
func (w *cgroupWorld) inCgroup(args ...string) *process {
	id := strconv.Itoa(w.uid)
	cmd := w.command(slices.Concat(w.enter, []string{"setpriv", "--reuid", id, "--regid", id, "--clear-groups"}, args)...)
	cmd.SysProcAttr.Credential = nil
	return w.start(cmd)
}

// limited is reported, in the world's cgroup.
func (w *cgroupWorld) limited(script string, flags ...string) (runResult, outcome) {
	w.t.Helper()
	o := w.inCgroup(slices.Concat([]string{"cordon", "--json"}, flags, []string{"-c", script})...).wait()
	return o.decodeResult(o.stdout), o
}

// groups lists the cgroups and scopes that cordon has made.
func (w *cgroupWorld) groups() (dirs []string) {
	time.Sleep(200 * time.Millisecond) // it is polled, and the walk would starve an emulated processor
	for _, top := range w.tops {
		_ = filepath.WalkDir(top, func(path string, entry fs.DirEntry, err error) error { // they come and go
			if err == nil && strings.HasPrefix(entry.Name(), "cordon-") {
				dirs = append(dirs, path)
			}
			return nil
		})
	}
	return dirs
}

// leftNothing waits, since systemd removes a scope when it gets round to it.
func (w *cgroupWorld) leftNothing() {
	w.t.Helper()
	w.eventually(func() bool { return len(w.groups()) == 0 }, func() string { return fmt.Sprint("left: ", w.groups()) })
}
