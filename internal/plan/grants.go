package plan

import (
	"fmt"
	"path"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/internal/fsat"
	"github.com/cordon/cordon/internal/tilde"
	"github.com/cordon/cordon/profiles"
)

// grant is a rule that gives access, and where its path led.
type grant struct {
	rule  *rule
	found resolved
}

// absolute expands a profile's path.
func (p *planner) absolute(text string) string {
	switch {
	case tilde.Starts(text):
		return tilde.Expand(text, p.Home)
	case path.IsAbs(text):
		return text
	}
	return p.workspace + "/" + text
}

func fromProfile(k kind, r profiles.PathRule) *rule {
	return &rule{
		kind: k, layer: r.Origin.Layer, key: string(r.Kind), text: r.Path,
		origin: r.Origin.String(), fromFlag: r.Origin.IsFlag(),
	}
}

// addGrants adds the profile's rules that give access.
func (p *planner) addGrants() error {
	for _, r := range p.profile.Paths {
		if r.Kind == profiles.Write || r.Kind == profiles.Mount && r.Writable {
			if found := p.resolve(p.absolute(r.Path)); found.file.Exists() {
				p.roots = append(p.roots, found.path)
			}
		}
	}
	for _, spelled := range []string{p.Workspace, p.Host.Dir} {
		if p.Sealed.Detached {
			break
		}
		found := p.resolve(spelled)
		if err := p.refusePlantedLink(found, "the workspace "+spelled); err != nil && found.path == p.workspace {
			return err
		}
		p.showLinks(found)
	}
	for _, r := range p.profile.Paths {
		var err error
		switch r.Kind {
		case profiles.Read:
			err = p.grant(fromProfile(kindRead, r), r.Path)
		case profiles.Write:
			err = p.grant(fromProfile(kindWrite, r), r.Path)
		case profiles.Expose:
			err = p.grant(fromProfile(kindExpose, r), r.Path)
		case profiles.Socket:
			err = p.grant(fromProfile(kindSocket, r), r.Path)
		case profiles.Device:
			err = p.grantDevices(r)
		case profiles.Mount:
			err = p.mount(r)
		case profiles.Toolchain:
			if p.tree.unlisted != accessRead {
				p.reveal(fromProfile(kindReveal, r), p.absolute(r.Path))
			}
		}
		if err = p.excuse(r, err); err != nil {
			return err
		}
	}
	return nil
}

// source resolves the path that a grant names, and refuses what it must not name.
func (p *planner) source(r *rule, text string) (resolved, error) {
	found := p.resolve(p.absolute(text))
	// In a writable root such a rule lifts the guard on a name that is still free.
	mayBeMissing := (r.kind == kindWrite || r.kind == kindExpose) && p.writable(found.path) && !found.broken
	kernel := fsat.Within(found.path, "/proc") || found.path == "/dev" ||
		fsat.Within(found.path, "/sys") && (r.kind == kindWrite || r.writable)
	switch {
	case found.blockedAt != "":
		return found, fault.New(fmt.Sprintf("%s: you may not enter %s", r, found.blockedAt),
			"correct the path, or that folder's permissions")
	case (!found.file.Exists() || found.broken) && !mayBeMissing:
		return found, fault.New(fmt.Sprintf("%s: %s does not exist", r, filepath.Clean(p.absolute(text))),
			"create it, or correct the path; a relative one starts at the workspace")
	case kernel:
		return found, fault.New(fmt.Sprintf("%s: the sandbox has its own /proc and /dev, and /sys stays read-only", r),
			"remove the rule; name a device with --device")
	case isDevice(found.file) && r.kind != kindDevice:
		return found, fault.New(fmt.Sprintf("%s: it is a device", r), "--device "+fault.ShellWord(found.path))
	case r.kind == kindDevice && !isDevice(found.file) && (!found.file.IsDir() || !fsat.Within(found.path, "/dev")):
		return found, fault.New(fmt.Sprintf("%s: it is not a device", r), "name a device node, a folder in /dev, or gpu")
	case r.kind == kindSocket && found.file.Type() != unix.S_IFSOCK && !found.file.IsDir():
		return found, fault.New(fmt.Sprintf("%s: it is not a socket", r),
			"name a unix socket or its folder; use --read for a file")
	}
	p.granted = append(p.granted, grant{r, found})
	return found, p.refusePlantedLink(found, r.String())
}

func (p *planner) grant(r *rule, text string) error {
	if isStandardDevice(p.absolute(text)) {
		return nil
	}
	found, err := p.source(r, text)
	if err != nil {
		return err
	}
	// An agent's socket lies among its keys, and holds none.
	r.source, r.uncovers = found.path, r.kind == kindExpose || r.kind == kindSocket && !found.file.IsDir()
	p.showLinks(found)
	p.tree.root.ensure(found.path).add(r)
	return nil
}

// gpuNodes are the patterns behind --device gpu. The drivers' parts of /sys are readable anyway.
var gpuNodes = []string{"/dev/nvidia*", "/dev/dri", "/dev/kfd", "/dev/dxg"}

func (p *planner) grantDevices(r profiles.PathRule) error {
	nodes := []string{r.Path}
	if r.Path == "gpu" {
		nodes = nil
		for _, pattern := range gpuNodes {
			nodes = append(nodes, local.Glob(pattern)...)
		}
	}
	for _, text := range nodes {
		if err := p.grant(fromProfile(kindDevice, r), text); err != nil {
			return err
		}
	}
	return nil
}

func (p *planner) mount(from profiles.PathRule) error {
	r := fromProfile(kindMount, from)
	r.text, r.writable = from.Path+":"+from.Target, from.Writable
	found, err := p.source(r, from.Path)
	if err != nil {
		return err
	}
	target := p.resolve(from.Target)
	if found.path == "/" || target.path == "/" || target.broken || fsat.Within(target.path, "/proc") ||
		fsat.Within(target.path, "/sys") || target.path == "/dev" {
		return fault.New(fmt.Sprintf("%s: that would replace the sandbox's own /, /proc, /sys or /dev", r),
			"mount a folder below the root, on a path such as /data or /mnt/NAME")
	}
	if err := p.refusePlantedLink(target, r.String()); err != nil {
		return err
	}
	r.source = found.path
	p.showLinks(target)
	p.tree.root.ensure(target.path).add(r)
	p.mounted = slices.DeleteFunc(p.mounted, func(m placed) bool { return m.path == target.path })
	p.mounted = append(p.mounted, placed{target.path, r})
	return nil
}

// reveal shows a path, if it exists, that only cordon's own rules would keep out of sight.
func (p *planner) reveal(r *rule, spelled string) {
	if found := p.resolve(spelled); found.file.Exists() && !found.broken && !fsat.Within(found.path, "/proc") &&
		p.refusePlantedLink(found, "") == nil {
		r.source = found.path
		p.showLinks(found)
		p.tree.root.ensure(found.path).add(r)
	}
}

func (p *planner) showLinks(found resolved) {
	for _, link := range found.links {
		if !fsat.Within(link, "/proc") && !isStandardDevice(link) {
			p.tree.root.ensure(link).link = p.files.at(link).target
		}
	}
}

func (p *planner) writable(hostPath string) bool {
	return slices.ContainsFunc(p.roots, func(root string) bool { return fsat.Within(hostPath, root) })
}

// checkGrants reports the grants that other rules defeat.
func (p *planner) checkGrants() error {
	expose := func(v view) string { return "--expose " + fault.ShellWord(v.credential.source) }
	if v, _ := p.tree.at(p.Plan.Dir); v.credential != nil {
		return fault.New(fmt.Sprintf("the workspace lies in the %s", v.credential), expose(v))
	} else if !v.access().fromHost() {
		return fault.New(fmt.Sprintf("the folder %s is out of sight: %s", p.Plan.Dir, v.by),
			"start in another folder, or remove that rule")
	}
	for _, m := range p.mounted {
		if v, _ := p.tree.at(m.rule.source); v.credential != nil {
			return fault.New(fmt.Sprintf("%s: the source lies in the %s", m.rule, v.credential), expose(v))
		}
	}
	for _, g := range p.granted {
		if err := p.refuseLinkPastRule(g); err != nil {
			return err
		}
		if m, ok := p.mountAbove(g.found.path); ok && g.rule.kind != kindMount {
			return fault.New(fmt.Sprintf("%s: the %s covers that path", g.rule, m.rule),
				"mount on another path, or use --mount for both")
		}
		if v, _ := p.tree.at(g.found.path); v.credential != nil && (g.rule.kind == kindRead || g.rule.kind == kindWrite) {
			p.Warnings = append(p.Warnings,
				fault.New(fmt.Sprintf("%s does not uncover the %s", g.rule, v.credential), expose(v)))
		}
		p.warnOfMissingMountPoint(g)
	}
	return nil
}

// warnOfMissingMountPoint is for a grant of a free name in a protected folder, whose mount is read-only.
func (p *planner) warnOfMissingMountPoint(g grant) {
	if g.rule.kind != kindWrite || g.found.file.Exists() || !p.Engine.Namespaces {
		return
	}
	folder := path.Dir(g.found.path)
	for !p.files.at(folder).Exists() {
		folder = path.Dir(folder)
	}
	if v, _ := p.tree.at(folder); v.access() == accessRead {
		p.Warnings = append(p.Warnings, fault.New(fmt.Sprintf("%s has no effect: it does not exist, and %s is read-only", g.rule, folder),
			"create it first, or --write "+fault.ShellWord(folder)))
	}
}
