package plan

import (
	"bytes"
	"fmt"
	"slices"

	"github.com/moby/sys/mountinfo"

	"github.com/cordon/cordon/internal/fsat"
)

// hostMounts is the host's mount table.
type hostMounts struct {
	all []*mountinfo.Info
	// shared are the visible mounts whose file system is mounted more than once.
	shared []*mountinfo.Info
}

func (p *planner) readMounts() error {
	data, err := local.ReadSystemFile("/proc/self/mountinfo")
	if err == nil {
		p.hostMounts.all, err = mountinfo.GetMountsFromReader(bytes.NewReader(data), nil)
	}
	if err != nil {
		return fmt.Errorf("read the mount table: %w", err)
	}
	count := map[[2]int]int{}
	for _, m := range p.hostMounts.all {
		count[[2]int{m.Major, m.Minor}]++
	}
	for _, m := range p.hostMounts.all {
		if count[[2]int{m.Major, m.Minor}] > 1 && p.files.at(m.Mountpoint).MountID == uint64(m.ID) {
			p.hostMounts.shared = append(p.hostMounts.shared, m)
		}
	}
	return nil
}

func (h hostMounts) hasAliases() bool { return len(h.shared) > 0 }

func (h hostMounts) anyBelow(dir string) bool {
	return slices.ContainsFunc(h.all, func(m *mountinfo.Info) bool { return m.Mountpoint != dir && fsat.Within(m.Mountpoint, dir) })
}

// aliases returns the other host paths at which all or part of hostPath is mounted.
func (h hostMounts) aliases(hostPath string) (paths []string) {
	var holder *mountinfo.Info
	for _, m := range h.all {
		if fsat.Within(hostPath, m.Mountpoint) && (holder == nil || len(m.Mountpoint) >= len(holder.Mountpoint)) {
			holder = m
		}
	}
	for _, from := range h.shared {
		inFS := from.Root // a mount below hostPath is covered whole
		if holder != nil && from.Mountpoint == holder.Mountpoint {
			inFS = rebase(hostPath, from.Mountpoint, from.Root)
		} else if !fsat.Within(from.Mountpoint, hostPath) {
			continue
		}
		for _, to := range h.shared {
			switch {
			case to == from || to.Major != from.Major || to.Minor != from.Minor:
			case fsat.Within(inFS, to.Root):
				paths = append(paths, rebase(inFS, to.Root, to.Mountpoint))
			case fsat.Within(to.Root, inFS):
				paths = append(paths, to.Mountpoint)
			}
		}
	}
	return paths
}

// mountAbove returns the innermost of the profile's mounts that path lies below.
func (p *planner) mountAbove(path string) (above placed, ok bool) {
	for _, m := range p.mounted {
		if path != m.path && fsat.Within(path, m.path) && len(m.path) > len(above.path) {
			above, ok = m, true
		}
	}
	return above, ok
}

// addAliases repeats each restriction wherever else its files can be seen:
// through the host's other mounts of them, and through the profile's mounts.
func (p *planner) addAliases() error {
	// A name that the user made writable is not guarded under another, which would quarantine it.
	p.restrictions = slices.DeleteFunc(p.restrictions, func(r placed) bool {
		if p.files.at(r.path).Exists() || len(p.mounted) == 0 && !p.hostMounts.hasAliases() {
			return false
		}
		v, _ := p.tree.at(r.path)
		return v.access() == accessWrite
	})
	if p.hostMounts.hasAliases() {
		for _, r := range p.restrictions {
			// Masks are mounts of one file, in an outer sandbox or container.
			if fsat.Within(r.path, "/proc") || fsat.Within(r.path, "/sys") {
				continue
			}
			for _, alias := range p.hostMounts.aliases(r.path) {
				if !fsat.Within(alias, r.path) && !isStandardDevice(alias) {
					p.place(alias, r.rule)
				}
			}
		}
	}
	for _, m := range p.mounted {
		// A Landlock rule follows the file, so what can be read at the target can be at the source.
		if v, _ := p.tree.at(m.rule.source); v.granted == accessNames {
			p.tree.root.ensure(m.rule.source).add(&rule{kind: kindReveal, key: m.rule.key, text: m.rule.text, origin: m.rule.origin, source: m.rule.source})
		}
		for _, r := range p.restrictions {
			if r.path == m.rule.source || !fsat.Within(r.path, m.rule.source) {
				continue
			}
			p.tree.root.ensure(rebase(r.path, m.rule.source, m.path)).add(r.rule)
		}
	}
	// A chroot's /proc would list the host's processes.
	for _, m := range p.hostMounts.all {
		if m.FSType == "proc" && !fsat.Within(m.Mountpoint, "/proc") && m.Root == "/" {
			if v, _ := p.tree.at(m.Mountpoint); v.access().fromHost() {
				p.showEmpty("another /proc", m.Mountpoint)
			}
		}
	}
	return nil
}
