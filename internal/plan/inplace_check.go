package plan

import (
	"path"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/fsat"
	"github.com/cordon/cordon/internal/sandbox/landlock"
)

// rightsAt returns what the Landlock rules grant at a path that holds no link.
func (p *Plan) rightsAt(file string) (rights landlock.Rights) {
	for _, r := range p.ruleset.Rules {
		if fsat.Within(file, r.Path) {
			rights |= r.Rights
		}
	}
	return rights
}

// grantsInPlace reports whether the Landlock rules let a file be read or listed, or written.
func (p *Plan) grantsInPlace(found resolved, write bool) bool {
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
	case !write && v.access() >= accessRead:
		return "the landlock engine grants this folder entry by entry, to keep a hidden path below it closed"
	default:
		return v.rule().String()
	}
}

// judgeInPlace is judge for a plan with no mount.
func (p *Plan) judgeInPlace(target string, write bool) (verdict Verdict, byRule bool) {
	found := resolve(target, p.files.at)
	v, _ := p.tree.at(found.path)
	switch {
	case found.broken:
		return Verdict{Path: found.path, Rule: "the path leads nowhere"}, false
	case !p.grantsInPlace(found, write):
		return Verdict{Path: found.path, Rule: p.closedBy(found, write)}, true
	case !p.permitted(found, write):
		return Verdict{Path: found.path, Rule: "the file's own permissions"}, false
	case v.access() < accessNames || write && v.access() != accessWrite && v.device == nil:
		return Verdict{Allowed: true, Path: found.path, Rule: "waived under the landlock engine: " + v.rule().String()}, false
	}
	return Verdict{Allowed: true, Path: found.path, Rule: v.rule().String()}, false
}

// refusalInPlace is Refusal for a plan with no mount, where the command sees what the host does.
func (l *Live) refusalInPlace(at Attempt) *Refusal {
	clear(l.files)
	found := l.follow(at)
	there := found.file.Exists()
	switch {
	case found.broken || ownProcess(found.path):
		return nil
	case at.Act == Connect:
		if found.file.Type() != unix.S_IFSOCK || l.LandlockABI < landlock.ConnectABI || l.rightsAt(found.path)&landlock.Connect != 0 ||
			l.bound && found.file.Modified >= l.began && l.grantsInPlace(found, true) {
			return nil
		}
	case l.grantsInPlace(found, at.Act != Read), there && at.Act == Create,
		!there && (at.Act == Read || at.Act == Modify || at.Act == Remove || !l.seen(path.Dir(found.path)).IsDir()):
		return nil
	}
	v, n := l.tree.at(found.path)
	if v.credential != nil {
		return hiddenCredential(found.path, v)
	}
	v.host = found.path
	refusal := l.refuse(at.Act, found.path, found, v, n)
	if at.Act != Connect {
		refusal.Rule = l.closedBy(found, at.Act != Read)
	}
	if at.Act == Read && v.access() >= accessRead {
		refusal.Fix = nil
	}
	return refusal
}
