package plan

import (
	"path"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/fsat"
	"github.com/cordon/cordon/mounts"
	"github.com/cordon/cordon/profiles"
)

// runtimeDirs hold the host's sockets. They look empty.
var runtimeDirs = []string{"/run", "/var/run", "/mnt/wsl", "/mnt/wslg", "/mnt/c/Users"}

// passThrough shows again what programs need from the folders that look empty.
var passThrough = []string{
	"/etc/resolv.conf", "/run/current-system", "/run/booted-system", "/run/opengl-driver", "/run/opengl-driver-32",
	"/home/linuxbrew",
}

// standardDevices are in every sandbox, each checked to be the real one.
var standardDevices = []struct {
	name         string
	major, minor uint32
}{{"null", 1, 3}, {"zero", 1, 5}, {"full", 1, 7}, {"random", 1, 8}, {"urandom", 1, 9}, {"tty", 5, 0}}

var deviceLinks = [][2]string{
	{"ptmx", "pts/ptmx"}, {"fd", "/proc/self/fd"}, {"stdin", "/proc/self/fd/0"}, {"stdout", "/proc/self/fd/1"}, {"stderr", "/proc/self/fd/2"},
}

func isStandardDevice(p string) bool {
	name, ok := strings.CutPrefix(p, "/dev/")
	if !ok {
		return false
	}
	for _, device := range standardDevices {
		if device.name == name {
			return true
		}
	}
	return fsat.Within(p, "/dev/pts") || slices.ContainsFunc(deviceLinks, func(link [2]string) bool { return link[0] == name })
}

// addSystem adds what every sandbox has: its own /proc, /dev and temporary
// folders, and nothing of the host's runtime folders.
func (p *planner) addSystem() error {
	p.addProc()
	p.addDev()
	p.tree.root.ensure("/sys").static = true
	p.place("/sys", &rule{kind: kindProtect, key: "protect", text: "/sys", origin: builtIn})
	p.hideCgroups()
	for _, dir := range runtimeDirs {
		p.showEmpty("runtime folder", dir)
	}
	runtime := getenv(p.Host.Env, "XDG_RUNTIME_DIR")
	if v, _ := p.tree.at(path.Clean(runtime)); p.isSealed() && !v.access().fromHost() {
		runtime = getenv(p.Plan.Env, "XDG_RUNTIME_DIR")
	}
	for _, dir := range []string{"/tmp", "/dev/shm", "/var/tmp", runtime, getenv(p.Plan.Env, "TMPDIR")} {
		// A temporary folder in a writable root holds the user's own files.
		found := p.resolve(dir)
		if !path.IsAbs(dir) || found.broken || found.blockedAt != "" || found.path == "/" ||
			found.file.Exists() && !found.file.IsDir() ||
			fsat.Within(found.path, "/proc") || p.writable(found.path) && !p.writable("/") {
			continue
		}
		p.showLinks(found)
		p.tree.root.ensure(found.path).add(&rule{kind: kindPrivate, key: "private", text: found.path, origin: builtIn})
	}
	if p.profile.Image != "" {
		return nil
	}
	shown := slices.Clone(passThrough)
	for dir := range strings.SplitSeq(getenv(p.Plan.Env, "PATH"), ":") {
		if strings.HasPrefix(dir, "/run/") {
			shown = append(shown, dir)
		}
	}
	for _, spelled := range shown {
		p.reveal(&rule{kind: kindReveal, key: "read", text: spelled, origin: builtIn}, spelled)
	}
	home := p.resolve(p.Home)
	v, n := p.tree.at(home.path)
	if p.isSealed() && !v.access().fromHost() {
		return nil
	}
	if home.file.IsDir() && !p.closedToRoot(home.file) && (n == nil || !n.has(kindPrivate)) {
		p.showLinks(home)
		p.tree.root.ensure(home.path).add(&rule{kind: kindHome, key: "unlisted", text: p.tree.base.text, origin: p.tree.base.origin, source: home.path})
	}
	return nil
}

// closedToRoot reports whether root could enter a folder only by a capability.
func (p *planner) closedToRoot(dir *file) bool {
	return p.UID == 0 && dir.IsDir() && dir.UID != 0 && dir.Perm()&0o001 == 0
}

// showEmpty makes a folder, if it exists, look empty.
func (p *planner) showEmpty(what, spelled string) {
	found := p.resolve(spelled)
	// A sealed run is not shown even the name of what it cannot see. Programs expect the host's /run, though.
	if v, _ := p.tree.at(found.path); p.isSealed() && !v.access().fromHost() &&
		(found.path != "/run" || p.profile.Image != "") {
		return
	}
	if found.file.IsDir() && found.path != "/" {
		p.showLinks(found)
		p.tree.root.ensure(found.path).add(&rule{kind: kindEmpty, key: what, text: spelled, origin: builtIn})
	}
}

func (p *planner) addProc() {
	proc := mounts.Op{Kind: mounts.Proc, Flags: mounts.Writable, Target: "/proc"}
	if p.profile.Waives(profiles.PromisePrivateProc) {
		proc.Else = []mounts.Op{{Kind: mounts.Bind, Flags: mounts.Create, Source: "/proc", Target: "/proc"}}
	}
	n := p.tree.root.ensure("/proc")
	n.add(&rule{kind: kindRead, key: "private", text: "/proc", origin: builtIn, source: "/proc"})
	n.fixed, n.static = []mounts.Op{proc}, true
	covered := []string{"sys", "sysrq-trigger", "irq", "bus"}
	if p.UID == 0 {
		// Root owns the kernel's settings, and may also change their modes for the whole host.
		covered = nil
		entries, _ := local.ListPath("/proc", fsat.NoLimit)
		for _, e := range entries {
			if _, err := strconv.Atoi(e.Name); err != nil && e.Type != unix.S_IFLNK {
				covered = append(covered, e.Name)
			}
		}
		covered = append(covered, "sys")
	} else if p.profile.Seccomp == profiles.SeccompNested {
		// The kernel mounts no new procfs where the existing one is partly covered.
		return
	}
	slices.Sort(covered)
	for _, name := range slices.Compact(covered) {
		n.fixed = append(n.fixed, mounts.Op{Kind: mounts.Bind, Flags: mounts.FromInside | mounts.Optional, Source: "/proc/" + name, Target: "/proc/" + name})
	}
}

func (p *planner) addDev() {
	dev := p.tree.root.ensure("/dev")
	dev.add(&rule{kind: kindEmpty, key: "private", text: "/dev", origin: builtIn})
	standard := &rule{kind: kindDevice, key: "device", text: "of every sandbox", origin: builtIn}
	supply := func(name string, op mounts.Op) {
		op.Target = "/dev/" + name
		n := p.tree.root.ensure(op.Target)
		n.fixed = []mounts.Op{op}
		n.add(standard)
	}
	for _, d := range standardDevices {
		// A read-only mount lets a device be written, and stops root's chmod.
		supply(d.name, mounts.Op{Kind: mounts.Bind, Flags: mounts.Devices | mounts.SameDevice, Source: "/dev/" + d.name, ID: unix.Mkdev(d.major, d.minor)})
	}
	supply("pts", mounts.Op{Kind: mounts.Devpts, Flags: mounts.Devices | mounts.Writable})
	for _, link := range deviceLinks {
		supply(link[0], mounts.Op{Kind: mounts.Symlink, Data: link[1]})
	}
}

// hideCgroups keeps a limited command in its cgroup. A read-only mount would
// not: clone3 starts a child in any cgroup that the caller can open and owns.
func (p *planner) hideCgroups() {
	if l := p.profile.Limits; l.Memory > 0 || l.CPUs > 0 || l.Processes > 0 {
		p.showEmpty("limits", "/sys/fs/cgroup")
	}
}
