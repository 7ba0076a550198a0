package limits

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/internal/fsat"
	"github.com/cordon/cordon/profiles"
)

// systemDirs are searched in place of PATH, which may name a folder that a sandbox wrote.
var systemDirs = []string{"/usr/bin", "/bin", "/run/current-system/sw/bin"}

// makeInScope has systemd delegate a new scope, and makes a cgroup in that.
//
// init moves into the scope and the caller stays: a login session's cgroup is
// root's, so from there the user could not move a command in. systemd removes
// a scope once it is empty. A cat that reads a pipe of ours keeps it until the
// figures have been read, and no longer than this process lives.
func makeInScope(want profiles.Limits, init int) (*cgroup, error) {
	if !exists("/run/systemd/system") {
		return nil, fault.New("no cgroup is delegated to this user, and systemd is not running",
			"start cordon in a cgroup v2 subtree that you own")
	}
	keeper := systemCommand("cat")
	pipe, err := keeper.StdinPipe()
	if err == nil {
		err = keeper.Start()
	}
	if err != nil {
		return nil, fmt.Errorf("start the keeper of a systemd scope: %w", err)
	}
	release := func() { _, _ = pipe.Close(), keeper.Wait() } // it has nothing to tell
	pids := []int{keeper.Process.Pid}
	if init != 0 {
		pids = append(pids, init)
	}
	scope, err := startScope(pids)
	if err != nil {
		release()
		return nil, err
	}
	c, err := makeBelow(scope, want)
	if err != nil {
		release()
		return nil, err
	}
	c.restoreParent = release
	return c, nil
}

// startScope puts processes in a new scope, and returns its cgroup.
// The scope is cordon-ID.scope, and systemd is asked for it through busctl.
func startScope(pids []int) (string, error) {
	unit := fsat.TempName("cordon-") + ".scope"
	manager, fix := "--system", "start the system's D-Bus"
	if os.Geteuid() != 0 {
		manager, fix = "--user", "log in with a systemd session, or have one kept by sudo loginctl enable-linger "+
			strconv.Itoa(os.Geteuid())
	}
	call := systemCommand("busctl", manager, "call", "org.freedesktop.systemd1",
		"/org/freedesktop/systemd1", "org.freedesktop.systemd1.Manager",
		"StartTransientUnit", "ssa(sv)a(sa(sv))", unit, "fail", "4",
		"Description", "s", "cordon sandbox",
		"Delegate", "b", "true",
		"CollectMode", "s", "inactive-or-failed",
		"PIDs", "au", strconv.Itoa(len(pids)))
	for _, pid := range pids {
		call.Args = append(call.Args, strconv.Itoa(pid))
	}
	call.Args = append(call.Args, "0") // no further units
	// The manager's own bus: the session's may be another, and cron and su name none.
	call.Env = append(call.Env, "XDG_RUNTIME_DIR=/run/user/"+strconv.Itoa(os.Geteuid()))
	if out, err := call.CombinedOutput(); err != nil {
		if said := strings.TrimSpace(string(out)); said != "" {
			err = errors.New(said)
		}
		return "", fault.WithFix(fmt.Errorf("no cgroup is delegated to this user, and systemd gave no scope: %w", err), fix)
	}
	// The call returns when the job is queued.
	for deadline := time.Now().Add(waitTimeout); time.Now().Before(deadline); time.Sleep(time.Millisecond) {
		dir := hierarchyOf(locate(pids[0]), "").dir
		if path.Base(dir) == unit && len(readFields(dir+"/cgroup.procs")) == len(pids) {
			return dir, nil
		}
	}
	return "", fault.New("systemd did not start "+unit, "see why with journalctl "+manager+" -u "+unit)
}

// systemCommand prepares one of the system's programs, out of reach of the caller's variables and terminal.
func systemCommand(name string, args ...string) *exec.Cmd {
	program := systemDirs[0] + "/" + name
	for _, dir := range systemDirs {
		if exists(dir + "/" + name) {
			program = dir + "/" + name
			break
		}
	}
	cmd := exec.Command(program, args...)
	cmd.Dir, cmd.Env, cmd.SysProcAttr = "/", []string{"LC_ALL=C"}, &syscall.SysProcAttr{Setsid: true}
	return cmd
}
