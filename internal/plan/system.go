package plan

import (
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/caches"
	"github.com/cordon/cordon/internal/fsat"
	"github.com/cordon/cordon/internal/landlock"
	"github.com/cordon/cordon/mounts"
	"github.com/cordon/cordon/profiles"
)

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
	return within(p, "/dev/pts") || slices.ContainsFunc(deviceLinks, func(link [2]string) bool { return link[0] == name })
}

// addSystem adds what every sandbox has: its own /proc, /dev and temporary
// folders, and nothing of the host's runtime folders.
func (p *planner) addSystem() error {
	p.addProc()
	p.addDev()
	p.tree.root.ensure("/sys").static = true
	p.place("/sys", &rule{kind: kindProtect, key: "protect", text: "/sys", origin: builtIn})
	for _, dir := range runtimeDirs {
		p.leaveOut("runtime folder", dir)
	}
	for _, dir := range []string{"/tmp", "/dev/shm", "/var/tmp", getenv(p.Host.Env, "XDG_RUNTIME_DIR"), getenv(p.Plan.Env, "TMPDIR")} {
		// A temporary folder in a writable root holds the user's own files.
		found := p.resolve(dir)
		if !path.IsAbs(dir) || found.broken || found.blockedAt != "" || found.path == "/" || found.file.Exists() && !found.file.IsDir() ||
			within(found.path, "/proc") || p.writable(found.path) && !p.writable("/") {
			continue
		}
		p.showLinks(found)
		p.tree.root.ensure(found.path).add(&rule{kind: kindPrivate, key: "private", text: found.path, origin: builtIn})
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
	if _, n := p.tree.at(home.path); home.file.IsDir() && !p.closedToRoot(home.file) && (n == nil || !n.has(kindPrivate)) {
		p.showLinks(home)
		p.tree.root.ensure(home.path).add(&rule{kind: kindHome, key: "unlisted", text: p.tree.base.text, origin: p.tree.base.origin, source: home.path})
	}
	return nil
}

// closedToRoot reports whether root could enter a folder only by a capability.
func (p *planner) closedToRoot(dir *file) bool {
	return p.UID == 0 && dir.IsDir() && dir.UID != 0 && dir.Perm()&0o001 == 0
}

// leaveOut makes a folder, if it exists, look empty.
func (p *planner) leaveOut(what, spelled string) {
	if found := p.resolve(spelled); found.file.IsDir() && found.path != "/" {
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
	n.add(&rule{kind: kindRead, key: "private", text: "/proc", origin: builtIn})
	n.fixed, n.static = []mounts.Op{proc}, true
	covered := []string{"sys", "sysrq-trigger", "irq", "bus"}
	if p.UID == 0 {
		// Root owns the kernel's settings, and may also change their modes for the whole host.
		covered = nil
		entries, _ := fsat.Host.ListPath("/proc", fsat.NoLimit)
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
		n := dev.ensure(name)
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

// addHostSockets masks the sockets that are bound now, if Landlock cannot refuse them.
func (p *planner) addHostSockets() error {
	if p.landlocksFiles() && p.LandlockABI >= landlock.ConnectABI {
		return nil
	}
	table, err := os.ReadFile("/proc/net/unix")
	if err != nil {
		return fmt.Errorf("list the host's sockets: %w", err)
	}
	mark, seen := &rule{kind: kindHostSocket}, map[string]bool{}
	for line := range strings.Lines(string(table)) {
		_, name, ok := strings.Cut(strings.TrimSuffix(line, "\n"), " /")
		if !ok || seen[name] {
			continue
		}
		seen[name] = true
		if found := p.resolve("/" + name); found.file.Type() == unix.S_IFSOCK {
			p.place(found.path, mark)
		}
	}
	return nil
}

// addCaches puts the workspace's private caches in place of the host's.
func (p *planner) addCaches() error {
	p.Caches = caches.NewLayout(p.StatePath, p.workspace)
	if !p.profile.Caches {
		return nil
	}
	for _, spelled := range caches.Paths(p.Home, func(name string) string { return getenv(p.Plan.Env, name) }) {
		found := p.resolve(spelled)
		v, n := p.tree.at(found.path)
		switch {
		case found.broken || found.blockedAt != "" || found.file.Exists() && !found.file.IsDir(),
			within(p.home, found.path) || within(p.workspace, found.path) || v.granted == accessCache || v.credential != nil,
			within(found.path, "/proc") || within(found.path, "/sys") || p.refusePlantedLink(found, "") != nil,
			n != nil && slices.ContainsFunc(n.rules, func(r *rule) bool { return r.layer > 0 && r.kind != kindReveal }):
			continue
		case v.granted == accessWrite && (!found.file.Exists() || !within(p.home, v.by.source)):
			// A cache in the project is the project's; and none is made in a writable home.
			continue
		}
		r := &rule{kind: kindCache, key: "cache", text: spelled, origin: builtIn}
		switch {
		case found.file.UID != p.UID || !found.file.Exists() || v.granted == accessHidden || n != nil && len(n.children) > 0,
			p.hostMounts.anyBelow(found.path): // an overlay cannot take a folder with mounts in it
			r.source = p.Caches.Plain(found.path)
		case within(found.path, p.home) && !p.hostMounts.anyBelow(p.home) && p.files.at(p.home).UID == p.UID:
			r.source = p.Caches.Layered(found.path, p.home)
		default:
			r.source = p.Caches.Layered(found.path, found.path)
		}
		p.showLinks(found)
		p.tree.root.ensure(found.path).add(r)
	}
	return nil
}

// addSSHConfig replaces the files that ssh_config includes by copies. ssh
// wants them owned by root or the user, and root's look like nobody's here.
func (p *planner) addSSHConfig() error {
	const maxFiles, maxSize = 64, 1 << 20
	queue := []string{"/etc/ssh/ssh_config"}
	for i := 0; p.UID != 0 && i < min(len(queue), maxFiles); i++ {
		found := p.resolve(queue[i])
		data, err := fsat.Host.ReadFile(found.path, maxSize)
		if v, _ := p.tree.at(found.path); err != nil || v.access() != accessRead {
			continue
		}
		text := string(data)
		if i > 0 && found.file.UID != p.UID {
			p.tree.root.ensure(found.path).content = &text
		}
		for line := range strings.Lines(text) {
			line = strings.TrimSpace(line)
			if len(line) < 8 || !strings.EqualFold(line[:7], "include") {
				continue
			}
			for _, glob := range strings.FieldsFunc(line[7:], func(r rune) bool { return strings.ContainsRune(" \t=\"", r) }) {
				if !path.IsAbs(glob) {
					glob = "/etc/ssh/" + glob
				}
				matches, _ := filepath.Glob(glob) // a bad pattern matches nothing, in ssh too
				queue = append(queue, matches...)
			}
		}
	}
	return nil
}
