package plan

import (
	"path"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/fsat"
	"github.com/cordon/cordon/internal/sandbox/landlock"
)

// rightsAt returns what the Landlock rules and the broker grant at a path that holds no link.
func (p *Plan) rightsAt(file string) (rights landlock.Rights) {
	if p.Writes.Brokered() {
		if rule := p.DecideWrite(file); rule.Area.Brokered() && rule.Area != Shared && !rule.Protected {
			rights = landlock.Write
		}
	}
	return rights | p.landlockRightsAt(file)
}

func (p *Plan) landlockRightsAt(file string) (rights landlock.Rights) {
	for _, r := range p.ruleset.Rules {
		if fsat.Within(file, r.Path) {
			rights |= r.Rights
		}
	}
	return rights
}

// grantsInPlace reports whether the Landlock rules let a file be read or listed, or written.
func (p *Plan) grantsInPlace(found resolved, write bool) bool {
	if !write && p.Reads.Brokered {
		return p.DecideRead(found.path, found.file.Info).Allowed
	}
	need := landlock.Read
	if write {
		need = landlock.Write
	} else if found.file.IsDir() {
		need = landlock.List
	}
	return p.rightsAt(found.path)&need == need
}

// closedBy names what closes a path under the landlock engine.
func (p *Plan) closedBy(found resolved, write bool) string {
	switch v, _ := p.tree.at(found.path); {
	case v.access().scratch():
		return "the landlock engine cannot make a " + v.rule().String() + ", and closes it"
	case !write && v.access() >= accessRead && p.Reads.Brokered:
		return "it has, or may have, the contents of a hidden file"
	case !write && v.access() >= accessRead:
		return "the landlock engine grants this folder entry by entry, to keep a hidden path below it closed"
	default:
		return v.rule().String()
	}
}

// decideInPlace is for a plan with no mount, where the command sees what the host does.
func (p *Plan) decideInPlace(d decision, s sight) decision {
	a, write := d.view.access(), d.Act.writes()
	if d.Act == Connect {
		d.Allowed = d.found.file.Type() != unix.S_IFSOCK || p.reachesInPlace(d.Path) ||
			s.madeSocket(d.found.file) && p.grantsInPlace(d.found, true)
		if d.Allowed {
			return d
		}
		return p.refuse(d, d.Rule)
	}
	if p.linked.hostPath(d.Path) != "" { // turnToHost has chosen the host's path for all that fails there
		d.Allowed = true
		return d
	}
	if p.Writes.Brokered() && d.Act < Create && (d.Path == "/dev/ptmx" || d.Path == "/dev/pts/ptmx") {
		d.Allowed = true // the broker makes new terminals
		return d
	}
	if p.Reads.Brokered && p.DecideWrite(d.Path).Area == Shared {
		return p.decideShared(d, s)
	}
	if p.writesRestOfHome(d) {
		return p.refuse(d, homeRule.String())
	}
	if write && d.view.git && p.Writes.Brokered() {
		return p.decideByMounts(d, s) // which asks git's gate
	}
	// A rule on a file grants nothing of its entry in the folder.
	if !p.grantsInPlace(d.found, write) || d.Act >= Create && !p.grantsInPlace(resolved{path: path.Dir(d.Path)}, true) {
		return p.refuse(d, p.closedBy(d.found, write))
	}
	if a < accessNames || write && a != accessWrite && d.view.device == nil {
		d.Rule = "waived under the landlock engine: " + d.Rule
	}
	return p.allowIfPermitted(d)
}
