package plan

import (
	"path"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/fsat"
	"github.com/cordon/cordon/internal/sandbox/landlock"
)

// Verdict says whether the command may do something, and why.
type Verdict struct {
	Allowed bool
	// Path is where the target leads in the sandbox.
	Path string
	// Rule is the deciding rule, and where it was written.
	Rule string
	Remedy
}

// Decide says whether the command may do something to a path, by which rule, and how to allow it if not.
// A relative path starts at Dir. For a command that is running, see Live.Refusal, which decides in the same way.
func (p *Plan) Decide(target string, act Act) Verdict {
	if !path.IsAbs(target) {
		target = p.Dir + "/" + target
	}
	if !p.Engine.Confined {
		return Verdict{Allowed: true, Path: path.Clean(target), Rule: "engine host has no wall"}
	}
	return p.withFix(p.decide(Attempt{Act: act, UnsafePath: target}, predicted{p}))
}

// decision is a Verdict with no fix yet, and what it was made from.
type decision struct {
	Verdict
	Attempt
	// found is the path in the sandbox, and host the file behind it.
	found, host resolved
	view        view
	node        *node
	// byRule is set if the sandbox refuses; liftable, if the file's own permissions would not refuse too.
	byRule, liftable bool
	// credential is the rule that hides the path, or what a link at that path leads to.
	credential *rule
	// viaLinkedHome says that the command named a path in a private folder, for which found is the host's.
	viaLinkedHome bool
	// quarantined says that the act succeeded, and the guard undid it.
	quarantined bool
}

// decide is the one place where an act on a path is allowed or refused.
func (p *Plan) decide(at Attempt, s sight) decision {
	d := p.examine(at, s)
	switch {
	case d.found.broken && (!p.hasMounts || d.found.file.Exists() || len(d.found.links) > maxLinks):
		d.Rule = "the path leads nowhere"
		return d
	case d.found.broken:
		return p.refuse(d, "the path leads through a folder that is not there: "+d.Rule)
	case !p.hasMounts:
		return p.decideInPlace(d, s)
	case at.Act == Connect:
		return p.decideConnection(d, s)
	}
	return p.decideByMounts(d, s)
}

// examine finds what the rules and the host say of the place that an attempt leads to.
func (p *Plan) examine(at Attempt, s sight) decision {
	d := decision{Attempt: at, found: at.follow(s.look)}
	p.turnToHost(&d, s)
	d.view, d.node = p.tree.at(d.found.path)
	d.Path, d.Rule, d.credential = d.found.path, d.view.rule().String(), d.view.credential
	// What backs a cache or an image is cordon's own. The user can only mean the host's file of that name.
	if !p.hasMounts || d.view.granted == accessCache {
		d.view.host = d.found.path
	}
	d.host = Attempt{Act: at.Act, UnsafePath: d.view.host, NoFollow: at.NoFollow}.follow(p.files.at)
	return d
}

func (p *Plan) decideByMounts(d decision, s sight) decision {
	a, write := d.view.access(), d.Act.writes()
	if write && d.view.git && p.Writes.Brokered() {
		if judged, why := p.Git.Judge(d.view.host, p.Writes.Roots); why != nil {
			return p.refuse(d, why.Error())
		} else if judged {
			return p.allowIfPermitted(d)
		} else if a == accessWrite {
			return p.refuse(d, d.Rule)
		}
	}
	if above := p.readOnlyParent(d, s); above != nil {
		return p.refuse(d, above.String())
	}
	switch {
	case fsat.Within(d.Path, "/proc") && a == accessRead:
		d.Allowed = !write
	case isDevice(d.found.file) && d.view.device == nil && d.Act < Create:
		return p.refuse(d, "devices work only where they are named")
	case a == accessCache:
		d.Allowed = write || d.view.rule().kind != kindImage || d.found.file.Exists() || !p.onlyOnHost(d.Path)
	case d.view.onlyFolder && (d.Act == Write || d.Act == WriteWithParents) && !d.found.file.IsDir():
		d.Rule = homeRule.String()
	case a == accessPrivate:
		d.Allowed = !p.meansHostFile(d, s)
	case a == accessWrite, a == accessRead && (!write || d.usesDevice()), !write && d.isListable():
		if a.fromHost() {
			return p.allowIfPermitted(d)
		}
		d.Allowed = true
	}
	if d.Allowed {
		return d
	}
	return p.refuse(d, d.Rule)
}

// readOnlyParent returns the rule that keeps a writable name from being made or removed, or nil.
// That takes the right to write its folder, and each above it up to one that is there.
func (p *Plan) readOnlyParent(d decision, s sight) *rule {
	needed := d.view.access() == accessWrite && d.Act.changesEntry(d.found.file)
	for dir := d.Path; needed && dir != "/"; needed = !s.look(dir).Exists() {
		dir = path.Dir(dir)
		if above, _ := p.tree.at(dir); above.access() != accessWrite && !above.access().scratch() {
			return above.rule()
		}
	}
	return nil
}

// meansHostFile reports whether an act in a private folder fails for want of what the host has at that path.
func (p *Plan) meansHostFile(d decision, s sight) bool {
	switch {
	case d.found.file.Exists():
		return false
	case d.Act == Write:
		return p.files.at(path.Dir(d.host.path)).IsDir() && !s.look(path.Dir(d.Path)).IsDir()
	}
	return d.Act < Write && d.host.file.Exists()
}

// usesDevice reports whether the act opens a device that is granted. A read-only mount lets one be written.
func (d decision) usesDevice() bool {
	supplied := d.node != nil && d.node.fixed != nil && !d.found.file.IsDir()
	return d.view.device != nil && d.Act < Create && (isDevice(d.found.file) || supplied)
}

func (d decision) isListable() bool {
	return d.found.file.IsDir() && (d.view.access() != accessHidden || d.node != nil && d.node.visible)
}

func (p *Plan) decideConnection(d decision, s sight) decision {
	a := d.view.access()
	switch {
	case d.credential != nil:
	case d.host.file.Type() != unix.S_IFSOCK || d.view.connect != nil:
		d.Allowed = true
	case d.found.file.Type() != unix.S_IFSOCK:
	case a.scratch() || !p.landlocksConnections():
		d.Allowed = true
	default:
		// Landlock lets the command reach the sockets that it made.
		d.Allowed = a == accessWrite && s.madeSocket(d.found.file)
	}
	if d.Allowed {
		return d
	}
	return p.refuse(d, d.Rule)
}

func (p *Plan) landlocksConnections() bool {
	return len(p.ruleset.Rules) > 0 && p.ruleset.ABI >= landlock.ConnectABI
}

func (p *Plan) allowIfPermitted(d decision) decision {
	d.Allowed = p.permitted(d.host, d.Act.writes())
	if !d.Allowed {
		d.Rule = "the file's own permissions"
	}
	return d
}

// refuse makes d a refusal by the sandbox.
func (p *Plan) refuse(d decision, rule string) decision {
	d.Rule, d.byRule, d.liftable = rule, true, true
	// A link that is out of sight can lead to a credential.
	if d.credential == nil && (len(d.host.links) > 0 || d.view.access().scratch() || d.view.by.kind == kindPrivateHome) {
		d.credential = p.tree.credentialAt(d.host.path)
	}
	switch {
	case d.credential != nil:
		d.Rule = d.credential.String()
	case fsat.Within(d.Path, "/proc") || fsat.Within(d.Path, "/sys"):
	case !p.permittedOnceGranted(d.Act, d.host):
		d.Rule, d.liftable = rule+"; the file's own permissions forbid it too", false
	}
	return d
}
