//go:build e2e

package e2e

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	docker "github.com/moby/profiles/seccomp"
	specs "github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"
)

// container is a real one, which runc makes as "docker run -v WORKSPACE:/work" has it made. Its root is an overlay of
// this machine's /usr, and lasts from one command to the next. Its network is the world's, with the mock internet alone.
type container struct {
	*interceptWorld
	// root is the overlay, on the host. innerHome is the account's home in it.
	root, innerHome string
	spec            *specs.Spec
	runs            int
}

// dockerCapabilities, and the paths below, are Docker's defaults.
var dockerCapabilities = []string{
	"CAP_CHOWN", "CAP_DAC_OVERRIDE", "CAP_FSETID", "CAP_FOWNER", "CAP_MKNOD", "CAP_NET_RAW", "CAP_SETGID", "CAP_SETUID",
	"CAP_SETFCAP", "CAP_SETPCAP", "CAP_NET_BIND_SERVICE", "CAP_SYS_CHROOT", "CAP_KILL", "CAP_AUDIT_WRITE",
}

const (
	dockerMaskedPaths = `/proc/asound /proc/acpi /proc/interrupts /proc/kcore /proc/keys /proc/latency_stats /proc/timer_list
		/proc/timer_stats /proc/sched_debug /proc/scsi /sys/firmware /sys/devices/virtual/powercap`
	dockerReadOnlyPaths = "/proc/bus /proc/fs /proc/irq /proc/sys /proc/sysrq-trigger"
)

func newContainer(plain *world) *container {
	c := &container{interceptWorld: newInterceptWorld(plain), root: plain.dir + "/bundle/rootfs"}
	home := "/root"
	if c.uid != 0 {
		home = "/home/tester"
	}
	c.innerHome = home
	c.makeRoot(home)
	mount := func(target, kind, source, options string) specs.Mount {
		return specs.Mount{Destination: target, Type: kind, Source: source, Options: strings.Split(options, ",")}
	}
	c.spec = &specs.Spec{
		Version: "1.0.2", Hostname: "container", Root: &specs.Root{Path: c.root},
		Process: &specs.Process{
			User: specs.User{UID: uint32(c.uid), GID: uint32(c.uid)}, Cwd: "/work",
			Env: []string{"HOME=" + home, "PATH=/usr/local/bin:/usr/bin:/bin", "LANG=C.UTF-8", "TERM=xterm"},
		},
		Mounts: []specs.Mount{
			mount("/proc", "proc", "proc", "nosuid,noexec,nodev"),
			mount("/dev", "tmpfs", "tmpfs", "nosuid,strictatime,mode=755,size=65536k"),
			mount("/dev/pts", "devpts", "devpts", "nosuid,noexec,newinstance,ptmxmode=0666,mode=0620,gid=5"),
			mount("/sys", "sysfs", "sysfs", "nosuid,noexec,nodev,ro"),
			mount("/dev/mqueue", "mqueue", "mqueue", "nosuid,noexec,nodev"),
			mount("/dev/shm", "tmpfs", "shm", "nosuid,noexec,nodev,mode=1777,size=65536k"),
			mount("/etc/resolv.conf", "bind", "/etc/resolv.conf", "rbind,rprivate"),
			mount("/etc/hosts", "bind", "/etc/hosts", "rbind,rprivate"),
			mount("/usr/local/bin", "bind", bin, "rbind,rprivate,ro"),
			mount("/work", "bind", c.ws, "rbind,rprivate"),
		},
		Linux: &specs.Linux{
			Namespaces: []specs.LinuxNamespace{
				{Type: specs.MountNamespace}, {Type: specs.PIDNamespace}, {Type: specs.IPCNamespace}, {Type: specs.UTSNamespace},
			},
			MaskedPaths: strings.Fields(dockerMaskedPaths), ReadonlyPaths: strings.Fields(dockerReadOnlyPaths),
		},
	}
	c.setCapabilities(dockerCapabilities)
	return c
}

func (c *container) makeRoot(home string) {
	layers := c.dir + "/layers"
	c.must(os.MkdirAll(c.root, 0o755), os.Mkdir(layers, 0o700), unix.Mount("tmpfs", layers, "tmpfs", 0, ""),
		os.Mkdir(layers+"/upper", 0o755), os.Mkdir(layers+"/work", 0o755))
	entries, err := os.ReadDir("/")
	c.must(err)
	for _, entry := range entries {
		if !slices.Contains([]string{"usr", "bin", "sbin", "lib", "lib64"}, entry.Name()) {
			c.must(unix.Mknod(layers+"/upper/"+entry.Name(), unix.S_IFCHR, 0)) // a whiteout
		}
	}
	c.must(unix.Mount("overlay", c.root, "overlay", 0, "lowerdir=/,upperdir="+layers+"/upper,workdir="+layers+"/work"),
		unix.Unmount(layers, unix.MNT_DETACH))
	c.t.Cleanup(func() { c.must(unix.Unmount(c.root, unix.MNT_DETACH)) })
	for dir, mode := range map[string]uint32{"/tmp": 0o1777, "/var/tmp": 0o1777, "/run": 0o755, home: 0o700} {
		c.must(os.MkdirAll(c.root+dir, 0o755), unix.Chmod(c.root+dir, mode))
	}
	for name, text := range map[string]string{
		"/etc/passwd": c.read("/etc/passwd"), "/etc/group": c.read("/etc/group"), "/etc/nsswitch.conf": c.read("/etc/nsswitch.conf"),
		trustedCerts: c.read(companyCAFile), home + "/.gitconfig": c.read("~/.gitconfig"),
	} {
		c.must(os.MkdirAll(filepath.Dir(c.root+name), 0o755), os.WriteFile(c.root+name, []byte(text), 0o644))
	}
	c.must(os.Chown(c.root+home, c.uid, c.uid), os.Chown(c.root+home+"/.gitconfig", c.uid, c.uid))
}

// setCapabilities also sets the seccomp profile, which depends on them.
func (c *container) setCapabilities(names []string) {
	c.spec.Process.Capabilities = &specs.LinuxCapabilities{Bounding: names, Effective: names, Permitted: names}
	var err error
	c.spec.Linux.Seccomp, err = docker.GetDefaultProfile(c.spec)
	c.must(err)
}

// sh runs a shell script as the container's first process. args are its $1 and so on.
func (c *container) sh(script string, args ...string) outcome {
	c.t.Helper()
	c.spec.Process.Args = append([]string{"sh", "-c", script + "\nexit", "sh"}, args...)
	config, err := json.Marshal(c.spec)
	bundle := filepath.Dir(c.root)
	c.must(err, os.WriteFile(bundle+"/config.json", config, 0o644))
	c.runs++
	// With --rootless it does without a cgroup, which the suite has made read-only. It makes no user namespace.
	cmd := c.command("runc", "--root", bundle+"/state", "--rootless=true", "run", "--no-new-keyring", "--bundle", bundle,
		filepath.Base(c.dir)+"-"+strconv.Itoa(c.runs))
	cmd.SysProcAttr.Credential = &syscall.Credential{}
	o := c.start(cmd).wait()
	o.args = c.spec.Process.Args
	return o
}

// inside runs a shell script under the profile container, with these flags.
func (c *container) inside(script string, flags ...string) outcome {
	c.t.Helper()
	return c.sh(`cordon run -p container "$@"`, slices.Concat(flags, []string{"-c", script})...)
}

// bind mounts a path of the host's in each later run.
func (c *container) bind(target, source string) {
	c.spec.Mounts = append(c.spec.Mounts, specs.Mount{Destination: target, Type: "bind", Source: source, Options: []string{"rbind"}})
}
