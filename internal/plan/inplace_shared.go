package plan

import (
	"path"
	"slices"
	"strconv"

	"github.com/cordon/cordon/internal/fsat"
	"github.com/cordon/cordon/internal/sandbox/landlock"
	"github.com/cordon/cordon/internal/workspace/tmpfiles"
)

// shareTemp lets the command have files of its own in the host's temporary folders, which no mount can replace.
func (p *planner) shareTemp() {
	if !p.Writes.Brokered() {
		return
	}
	var folders []string
	for _, dir := range []string{"/tmp", "/var/tmp", "/dev/shm"} {
		found := p.resolve(dir)
		if found.file.IsDir() {
			folders = append(folders, found.path)
		}
		v, n := p.tree.at(found.path)
		if n != nil && found.file.IsDir() && v.access() == accessPrivate && v.by.kind == kindPrivate && n.area != Shared {
			n.area, p.Reads.shared = Shared, append(p.Reads.shared, found.path)
		}
	}
	if len(p.Reads.shared) > 0 {
		p.brokerReads()
		// The list has all three, since a session's next sandbox may share more of them.
		p.Reads.Made = tmpfiles.New(folders, p.addTempScratch(tmpfiles.JournalDir))
	}
}

// listShared lets the command list its own folders there. Landlock can allow that only for the others' too, so the
// broker decides if it gets listings anyway, or if a name below is to be kept secret.
func (p *planner) listShared() {
	for _, dir := range p.Reads.shared {
		_, n := p.tree.at(dir)
		if fsat.Within(p.home, dir) || fsat.Within(p.StatePath, dir) || p.hidesNames(n) {
			p.Reads.Listings = true
		}
	}
	for _, dir := range p.Reads.shared {
		if !p.Reads.Listings {
			p.ruleset.Rules = append(p.ruleset.Rules, landlock.Rule{Path: dir, Rights: landlock.List})
		}
	}
}

func (p *planner) hidesNames(n *node) bool {
	if n.view.access() == accessHidden && !p.files.at(n.path).IsRegular() && !p.hidesNoName(n) {
		return true
	}
	return slices.ContainsFunc(n.children, p.hidesNames)
}

func (r *Reads) sharedFolderOf(file string) string {
	if i := slices.IndexFunc(r.shared, func(folder string) bool { return fsat.Within(file, folder) }); i >= 0 {
		return r.shared[i]
	}
	return ""
}

// TakesEntries reports whether the command may make names in a folder of the Shared area, which info describes.
func (p *Plan) TakesEntries(folder string, info fsat.Info) bool {
	return slices.Contains(p.Reads.shared, folder) || p.Reads.Made.Has(folder, info)
}

// MayHave reports whether a name of the Shared area is the command's, or free for it. info describes what is there.
func (p *Plan) MayHave(file string, info fsat.Info) bool {
	if info.Exists() {
		return p.Reads.Made.Has(file, info)
	}
	// The host's programs would trust what they find there, and one such place is cordon's own state.
	// The user's tmux would hand its terminal and variables to a server in its folder, and run what that tells it to.
	return p.tree.credentialAt(file) == nil && !fsat.Within(file, "/tmp/tmux-"+strconv.Itoa(p.uid))
}

// decideShared is decideInPlace for the Shared area.
func (p *Plan) decideShared(d decision, s sight) decision {
	folder := path.Dir(d.Path)
	for !s.look(folder).Exists() && folder != "/" {
		folder = path.Dir(folder)
	}
	file := d.found.file
	switch {
	case slices.Contains(p.Reads.shared, d.Path):
		d.Allowed = d.Act == Read || d.Act == WriteWithParents
	case file.Exists() && d.Act == Read:
		d.Allowed = p.DecideRead(d.Path, file.Info).Allowed
	case file.Exists():
		d.Allowed = p.MayHave(d.Path, file.Info)
	default:
		d.Allowed = p.MayHave(d.Path, file.Info) && p.TakesEntries(folder, s.look(folder).Info)
	}
	d.Rule = "under the landlock engine " + p.Reads.sharedFolderOf(d.Path) + " is the host's, and the command has only what it makes there"
	if d.Allowed && d.Act == Read {
		return p.allowIfPermitted(d)
	}
	if d.Allowed {
		return d
	}
	return p.refuse(d, d.Rule)
}
