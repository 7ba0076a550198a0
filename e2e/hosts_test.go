//go:build e2e

package e2e

import (
	"fmt"
	"strings"
	"testing"
)

// afterMounting runs mounts as root in a mount namespace of its own, and then script there as the world's account.
func (w *world) afterMounting(mounts, script string) outcome {
	w.t.Helper()
	cmd := w.command("unshare", "-m", "sh",
		"-ec", fmt.Sprintf(`%s; exec setpriv --reuid %d --regid %[2]d --clear-groups sh -c "$0"`, mounts, w.uid), script)
	cmd.SysProcAttr.Credential = nil
	return w.start(cmd).wait()
}

// onHostWithout runs script under a filter that answers these calls with action.
func (w *world) onHostWithout(action, calls, script string) outcome {
	w.t.Helper()
	w.write("~/host.json", refusing(action, calls))
	w.host("cordon-seccomp compile <~/host.json >~/host.bpf")
	return w.exec("probe", "under-filter", w.path("~/host.bpf"), "sh", "-c", script)
}

func TestHostThatLimitsNamespaces(t *testing.T) {
	asEach(t, func(w *world) {
		for _, kind := range []string{"user", "net"} {
			// These settings belong to the user namespace that unshare makes.
			limited := func(script string) outcome {
				return w.exec("unshare", "-Ur", "sh", "-ec", "echo 0 >/proc/sys/user/max_"+kind+"_namespaces; "+script)
			}
			fix := limited("cordon -- echo ran").refuses("user.max_" + kind + "_namespaces is 0").prints("").printedFix()
			limited(strings.TrimPrefix(fix, "sudo ") + " >&2; cordon -- echo ran").succeeds().prints("ran\n")
			limited("cordon doctor").exits(125).shows("failed").shows(fix)
			limited("cordon --yolo -- echo ran").succeeds().prints("ran\n")
		}
	})
}

func TestHostWhoseFilterForbidsTheSandbox(t *testing.T) {
	asEach(t, func(w *world) {
		const withEPERM = `"action": "SCMP_ACT_ERRNO", "errnoRet": 1`
		const newUser = withEPERM +
			`, "args": [{"index": 0, "value": 268435456, "valueTwo": 268435456, "op": "SCMP_CMP_MASKED_EQ"}]`
		w.onHostWithout(newUser, `"clone", "unshare"`, "cordon -- echo ran").
			refuses("a seccomp filter forbids it").prints("")
		// Whichever step fails, the command does not run.
		for _, call := range []string{
			"mount", "open_tree", "move_mount", "mount_setattr", "pivot_root",
			"umount2", "capset", "landlock_restrict_self", "seccomp",
		} {
			w.onHostWithout(withEPERM, `"`+call+`"`, "cordon -- echo ran").refuses("cordon: ").prints("")
		}
		w.onHostWithout(withENOSYS, `"mount_setattr"`, "cordon -- echo ran").refuses("Linux 5.15").prints("")
		w.onHostWithout(withEPERM, `"acct"`, "cordon -- echo ran").succeeds().prints("ran\n")
	})
}

func TestHostWithCoveredProc(t *testing.T) {
	asEach(t, func(w *world) {
		const cover = "mount --bind /dev/null /proc/uptime; mount --bind -o ro /proc/sys /proc/sys"
		w.afterMounting(cover, "cordon -- echo ran").refuses("partly covered").says("fix: --waive private-proc").prints("")
		w.afterMounting(cover, "cordon --waive private-proc -c 'echo $$ >/dev/stdout; grep CapEff /proc/self/status'").
			succeeds().shows("CapEff:\t0000000000000000")
		// The caller can be seen, but its view of the files cannot be borrowed.
		w.write("~/notes/plan", "private\n")
		const peek = ` -- cat /proc/$$/comm /proc/$$/root$HOME/notes/plan; exit`
		w.afterMounting(cover, "cordon --waive private-proc --hide ~/notes"+peek).fails().prints("sh\n")
		w.afterMounting(cover, "cordon --yolo"+peek).succeeds().prints("sh\nprivate\n")
		// A waiver is not used where the promise can be kept.
		w.inside(`set -- /proc/[0-9]*; echo $#`, "--waive", "private-proc").prints("2\n")
		w.afterMounting(cover, "cordon doctor").exits(125).shows("--waive private-proc")
	})
}

func TestHostWithoutLandlock(t *testing.T) {
	asEach(t, func(w *world) {
		without := func(script string) outcome {
			return w.onHostWithout(withENOSYS,
				`"landlock_create_ruleset", "landlock_add_rule", "landlock_restrict_self"`, script)
		}
		w.write("~/notes/plan", "private\n")
		without("cordon -- echo ran").refuses("Landlock ABI 0").says("--waive landlock").prints("")
		without("cordon --waive landlock --read ../notes -- cat ../notes/plan").succeeds().prints("private\n")
		without("cordon --waive landlock --read ../notes -- touch ../notes/plan").fails().says("Read-only")
		without("cordon --waive landlock -- cat ../notes/plan").fails().prints("")
		without("cordon --waive landlock --net host -- echo ran").refuses("--waive host-sockets").prints("")
		without("cordon doctor").exits(125).shows("--waive landlock")
	})
}

// /dev/null is checked to be the real device.
func TestHostWithFalseDevices(t *testing.T) {
	asEach(t, func(w *world) {
		w.write("~/plain", "")
		for _, fake := range []string{"~/plain", "/dev/zero"} {
			w.afterMounting("mount --bind "+fake+" /dev/null", "cordon -- echo ran").
				refuses("not character device 1:3").prints("")
		}
		w.afterMounting("mount --bind /dev/null /dev/null", "cordon -- echo ran").succeeds().prints("ran\n")
	})
}

// The terminal's master is checked to be the real device.
func TestFalseTerminalDeviceIsRefused(t *testing.T) {
	t.Parallel()
	w := newWorld(t, 0)
	// A sandbox brings its own terminals, so only the host engine meets the host's.
	c := w.onConsole("unshare", "-m", "sh",
		"-c", "cordon --yolo -- echo first; mount --bind /dev/zero /dev/ptmx && cordon --yolo -- true")
	c.expect("first", "/dev/ptmx is not the real device")
	c.wait().exits(125)
}

// The id maps are written only to a real procfs.
func TestFalseProcIsNotWritten(t *testing.T) {
	asEach(t, func(w *world) {
		w.host("mkdir -p ~/proc/self ~/proc/net; cd ~/proc/self; touch ../net/unix setgroups uid_map gid_map; ln -s " +
			bin + "/cordon exe; echo '1 0 0:1 / / rw - ext4 none rw' >mountinfo")
		w.afterMounting("mount --bind ~/proc /proc", "cordon -- echo ran").refuses("/proc is not procfs").prints("")
		w.host("cd ~/proc/self; cat setgroups uid_map gid_map").prints("")
	})
}
