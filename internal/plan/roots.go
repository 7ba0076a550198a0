package plan

import (
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/fsat"
)

// systemRootsFolder may hold CAs that are in no bundle. Go's programs trust them.
const systemRootsFolder = "/etc/ssl/certs"

// addRoots chooses the CAs by which the companion verifies real servers: the system's, and those that the caller's
// variables name. Whoever can add to them, and is on the way to a server, can have its secret.
func (p *planner) addRoots() error {
	if intercepted, _ := p.Network.Policy.Intercepted(); len(intercepted) == 0 {
		return nil
	}
	p.addRoot(p.resolve(systemRootsFolder))
	for _, spelled := range systemBundles {
		if bundle := p.resolve(spelled); bundle.file.IsRegular() {
			p.addRoot(bundle)
			break
		}
	}
	for _, variable := range certificateVariables {
		for spelled := range strings.SplitSeq(getenv(p.Host.Env, variable), ":") {
			if spelled == "" {
				continue
			} else if !path.IsAbs(spelled) {
				spelled = p.Host.Dir + "/" + spelled
			}
			found := p.resolve(spelled)
			if !p.addRoot(found) || !found.file.IsDir() {
				continue
			}
			// The companion follows no link, since it cannot tell who made one.
			entries, _ := local.ListPath(found.path, maxListed) // what cannot be listed adds nothing
			for _, entry := range entries {
				if entry.Type != unix.S_IFLNK {
					continue
				}
				if target := p.resolve(join(found.path, entry.Name)); target.file.IsRegular() {
					p.addRoot(target)
				}
			}
		}
	}
	return nil
}

// addRoot reports whether the file or folder is trusted, and was not before.
func (p *planner) addRoot(found resolved) bool {
	roots := &p.Roots
	holdsWritable := func(root string) bool { return fsat.Within(root, found.path) }
	switch {
	case !found.file.IsRegular() && !found.file.IsDir(), slices.Contains(roots.Trusted, found.path):
	case found.file.IsRegular() && slices.Contains(roots.Trusted, path.Dir(found.path)):
	case slices.ContainsFunc(append(found.links, found.path), p.wasWritable), slices.ContainsFunc(p.roots, holdsWritable):
		roots.Writable = append(roots.Writable, found.path)
	default:
		roots.Trusted = append(roots.Trusted, found.path)
		return true
	}
	return false
}

// wasWritable reports whether this sandbox may write a path, or an earlier one was allowed to.
func (p *planner) wasWritable(hostPath string) bool {
	if p.isHostile(hostPath) || fsat.Within(hostPath, p.StatePath) {
		return true
	}
	for dir := hostPath; !fsat.Within(p.home, dir) && dir != "/"; dir = path.Dir(dir) {
		if p.isRecordedWritable(dir) {
			return true
		}
	}
	return false
}
