//go:build e2e

package e2e

import (
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

// hostNetwork returns the flags that share the host's network on this kernel.
func hostNetwork() []string {
	if landlockABI < 6 {
		return []string{"--net", "host", "--waive", "host-sockets"}
	}
	return []string{"--net", "host"}
}

// Seven namespaces are fresh, for every thread of init too. One id is mapped, and setgroups is denied.
func TestNamespacesAreFresh(t *testing.T) {
	asEach(t, func(w *world) {
		const list = "cd /proc/self/ns; readlink user mnt pid net ipc uts cgroup"
		outside := strings.Fields(w.host(list).stdout)
		fresh, shared := w.inside(list).succeeds(), w.inside(list, hostNetwork()...).succeeds()
		for _, namespace := range outside {
			fresh.lacks(namespace)
			if strings.HasPrefix(namespace, "net:") {
				shared.shows(namespace)
			} else {
				shared.lacks(namespace)
			}
		}
		// Init makes the network on one thread, and the others must follow. An inode tells one namespace's file from
		// another's.
		const networks = "stat -c %i /proc/1/task/*/net/dev /proc/self/net/dev | sort -u | wc -l; test $(ls /proc/1/task | wc -l) -gt 1"
		w.inside(networks).succeeds().prints("1\n")
		w.inside(networks, "--net", "open").succeeds().prints("1\n")
		w.inside(list, "--yolo").prints(strings.Join(outside, "\n") + "\n")
		w.inside(`set -- /proc/[0-9]*; echo $#; cat /proc/self/setgroups; xargs </proc/self/uid_map`).
			prints(fmt.Sprintf("2\ndeny\n%d %[1]d 1\n", w.uid))
	})
}

// All five capability sets are empty, and no_new_privs is set.
func TestNoPrivilegeIsLeft(t *testing.T) {
	asEach(t, func(w *world) {
		const none = "\t0000000000000000\n"
		w.write("allow.json", `{"defaultAction": "SCMP_ACT_ALLOW"}`)
		for _, filter := range []string{"default", "nested", "none", "allow.json"} {
			w.inside("grep -E '^(Cap|NoNewPrivs)' /proc/self/status", "--seccomp", filter).
				prints("CapInh:" + none + "CapPrm:" + none + "CapEff:" + none + "CapBnd:" +
					none + "CapAmb:" + none + "NoNewPrivs:\t1\n")
			w.inside("grep -hE '^Cap(Inh|Prm|Eff|Amb)' /proc/1/task/*/status | cut -d: -f2 | sort -u",
				"--seccomp", filter).prints(none)
		}
		w.inside("grep CapBnd /proc/self/status", "--yolo").succeeds().lacks(none)
	})
}

func TestNetworkNoneAndHost(t *testing.T) {
	asEach(t, func(w *world) {
		server, err := net.Listen("tcp", "127.0.0.1:0")
		w.must(err)
		w.t.Cleanup(func() { w.must(server.Close()) })
		go func() {
			for conn, err := server.Accept(); err == nil; conn, err = server.Accept() {
				_, _ = io.WriteString(conn, "hello\n") // the client checks what arrives
				_ = conn.Close()
			}
		}()
		dial := "bash -c 'cat </dev/tcp/" + strings.Replace(server.Addr().String(), ":", "/", 1) + "'"
		w.inside(dial).fails().says("Connection refused")
		w.inside(dial, hostNetwork()...).succeeds().prints("hello\n")
		if landlockABI < 6 {
			w.inside(dial, "--net", "host").refuses("--waive host-sockets")
		}
		w.inside("ip -o link show up | cut -d: -f2; ip route").prints(" lo\n")
		w.cordon("--", "python3", "-c", `import socket
for family, address in (socket.AF_INET, "127.0.0.1"), (socket.AF_INET6, "::1"):
    server = socket.create_server((address, 0), family=family)
    socket.create_connection(server.getsockname()[:2])`).succeeds()
	})
}

// No descriptor above 2 reaches the command, but for those of --fd and the pipes that its arguments name. None may be a
// folder, nor may a standard stream.
func TestNoDescriptorIsInherited(t *testing.T) {
	asEach(t, func(w *world) {
		w.write("allow.json", `{"defaultAction": "SCMP_ACT_ALLOW"}`)
		const list = ` sh -c 'ls /proc/$$/fd; true' 3<~ 4<allow.json 7<~`
		w.host(list).shows("\n3\n4\n").shows("\n7\n")
		for _, flags := range []string{"", "--seccomp allow.json", "--yolo"} {
			w.host("cordon " + flags + " --" + list).prints("0\n1\n2\n")
		}
		w.exec("sh", "-c", "cordon -- echo ran <~").refuses("standard input is a folder").prints("")
	})
}

func TestStartingFolderIsInsideTheRoot(t *testing.T) {
	asEach(t, func(w *world) {
		w.write("~/notes/plan", "private\n")
		w.mkdir("sub")
		// Neither the caller's own folder nor a way up from the command's leads past the mounts.
		for _, dir := range []string{"~/notes", "sub"} {
			const read = ` -c 'cat plan ../notes/plan ../../notes/plan /proc/self/cwd/plan; true'`
			w.host("cd " + dir + "; cordon -w ~/ws" + read).lacks("private")
			w.host("cd " + dir + "; cordon -w ~/ws --read ~ --hide ~/notes" + read).lacks("private")
			w.host("cd " + dir + "; cordon -w ~/ws --read ~" + read).shows("private")
		}
		w.host("cd sub; cordon -w .. -- pwd -P; cd ~/notes; cordon -w ../ws -- pwd -P").
			prints(w.ws + "/sub\n" + w.ws + "\n")
	})
}

func TestInitIsOutOfReach(t *testing.T) {
	asEach(t, func(w *world) {
		for _, act := range []string{
			"readlink /proc/%s/fd/1 /proc/%[1]s/exe -v", "cat /proc/%s/environ", "ls /proc/%s/root/", "true <>/proc/%s/mem",
		} {
			// With no Landlock file rules in the way, only init's being non-dumpable refuses these.
			w.inside(fmt.Sprintf(act, "1"), "--seccomp", "nested").fails().says("Permission denied").prints("")
			w.inside(fmt.Sprintf(act, "self"), "--seccomp", "nested").succeeds()
		}
		w.inside("for s in $(seq 64); do kill -$s 1; done; sleep 0.1; echo alive").succeeds().prints("alive\n")

		p := w.start(w.command("sh", "-c", "exec cordon run -c 'echo ready; sleep 999' 7</etc"))
		p.await("ready")
		var fds []string
		for pid := range w.runProcesses() {
			if stat := statFields(pid); len(stat) > 1 {
				if parent, _ := strconv.Atoi(stat[1]); statFields(parent)[1] == strconv.Itoa(p.Process.Pid) {
					fds, _ = filepath.Glob("/proc/" + stat[1] + "/fd/*") // checked below
				}
			}
		}
		if len(fds) == 0 {
			w.t.Fatal("init's descriptors were not found")
		}
		for _, fd := range fds {
			if info, err := os.Stat(fd); err == nil && info.IsDir() {
				target, _ := os.Readlink(fd)
				w.t.Errorf("init holds the folder %s", target)
			}
		}
	})
}

func TestOwnBinaryCannotBeReplaced(t *testing.T) {
	asEach(t, func(w *world) {
		w.host("mkdir tools; cp " + bin + "/cordon tools/cordon; cp tools/cordon tools/spare")
		for _, act := range []string{"chmod 700 %s", "rm %s"} {
			w.exec("tools/cordon", "-c", fmt.Sprintf(act, "tools/cordon")).fails()
			w.exec("tools/cordon", "-c", fmt.Sprintf(act, "tools/spare")).succeeds()
		}
		w.exec("tools/cordon", "-c", "chmod 700 /proc/1/exe").fails()
		w.exec("tools/cordon", "-c", "true </proc/1/exe").fails()
		w.host("cmp tools/cordon " + bin + "/cordon; stat -c %a tools/cordon").prints("755\n")
	})
}

func TestKernelSettingsAreReadOnly(t *testing.T) {
	asEach(t, func(w *world) {
		// Asking is enough: nothing here may change the host, even if the sandbox had a gap.
		const writable = "find /proc/sys/kernel /proc/sys/vm /proc/sysrq-trigger /proc/irq /sys/fs/cgroup /sys/kernel -maxdepth 2 ! -type l -writable 2>/dev/null || true"
		for _, filter := range []string{"default", "nested"} {
			// An ordinary user's own namespaces have a few settings, which only the default filter's /proc covers.
			if filter == "default" || w.uid == 0 {
				w.inside(writable, "--seccomp", filter).succeeds().prints("")
			}
		}
		if w.uid == 0 {
			w.host(writable).shows("/proc/sys/kernel/core_pattern")
		}
	})
}

func TestSessionKeyringIsNotInherited(t *testing.T) {
	asEach(t, func(w *world) {
		w.exec("probe", "with-key", "cordon", "--yolo", "--", "probe", "find-key").succeeds()
		w.exec("probe", "with-key", "cordon", "--seccomp", "none", "--", "probe", "find-key").
			fails().says("key not available")
	})
}

func TestCommandsVariablesDoNotReachHelpers(t *testing.T) {
	asEach(t, func(w *world) {
		w.write("allow.json", `{"defaultAction": "SCMP_ACT_ALLOW"}`)
		// Any Go program that starts with this variable says so.
		flags := []string{"--seccomp", "allow.json", "--env", "GODEBUG=inittrace=1"}
		w.inside("true", flags...).succeeds().lacks("init ")
		w.inside("probe", flags...).says("init ")
	})
}

func TestBorrowedPrivilegeIsRefused(t *testing.T) {
	t.Parallel()
	w := newWorld(t, userID)
	w.host("cp " + bin + "/cordon copy")
	program := w.path("copy")
	capability := make([]byte, 20) // struct vfs_cap_data, revision 2
	binary.LittleEndian.PutUint32(capability, 0x02000001)
	binary.LittleEndian.PutUint32(capability[4:], 1<<unix.CAP_NET_BIND_SERVICE)
	for _, grant := range []func() error{
		func() error { return unix.Chmod(program, 0o4755) },
		func() error { return unix.Chmod(program, 0o2755) },
		func() error { return unix.Setxattr(program, "security.capability", capability, 0) },
	} {
		w.must(os.Chown(program, otherID, otherID), grant())
		w.exec(program, "--", "echo", "ran").refuses("must not be setuid").prints("")
		w.must(os.Chown(program, otherID, otherID)) // which clears all three
		w.exec(program, "--", "echo", "ran").succeeds().prints("ran\n")
	}
}
