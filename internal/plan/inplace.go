package plan

import (
	"errors"
	"fmt"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/internal/fsat"
	"github.com/cordon/cordon/internal/guard"
	"github.com/cordon/cordon/internal/sandbox/landlock"
	"github.com/cordon/cordon/profiles"
)

// maxGrantedAround is the largest folder whose entries get a rule each.
const maxGrantedAround = 4 * maxRebuilt

// confineInPlace turns a finished plan into one with no mount: Landlock rules
// on the host's own tree.
//
// Besides what docs/landlock.md lists, a program can notice the missing mounts in these ways:
//
//   - access(2) goes by a file's mode alone, since Landlock does not see it.
//   - /proc/self cannot be written, since Landlock grants whole trees and /proc cannot be split.
//   - A rename or a link from one writable root to another gets EXDEV, as it would between mounts.
//   - The mode and times of a stream cannot be changed if its file is outside the roots.
//   - Below ABI 5, an open with access mode 3 fails with EACCES, since it reaches any device's ioctls. So openat2 fails
//     with ENOSYS there: another thread could turn its flags into that mode. It also does if a writable root has a
//     hidden path, or a repository's config has a secret, which the command is shown without.
//   - A new terminal becomes a controlling one by TIOCSCTTY, and not by an open, which the broker makes.
//   - With no broker, the folders above a hidden path cannot be listed, and a file that appears directly in one is closed.
func (p *planner) confineInPlace() error {
	if err := p.adoptForeignRoots(); err != nil {
		return err
	}
	p.hasMounts, p.mounts, p.Remaps, p.Scratch, p.ruleset.Rules = false, nil, nil, nil, nil
	// A new protected name is still quarantined. One that exists has no mount to lose.
	for i, root := range p.Guard.Roots {
		p.Guard.Roots[i].Entries = slices.DeleteFunc(root.Entries, func(e guard.Entry) bool { return e.Action < guard.Protected })
	}
	p.keepBrokeredAreas(&p.tree.root)
	p.shareTemp()
	if err := p.grantAround(&p.tree.root, 0, false); err != nil {
		return err
	}
	p.listShared()
	p.redirectTemp()
	p.linkPrivateFolders()
	p.moveAccountsHome()
	p.Plan.Env = p.pointAtPrivateFolders(p.Plan.Env)
	p.keepMiseSettings()
	p.redirectCaches()
	p.inherited = p.pointAtPrivateFolders(p.inherited)
	for _, rule := range p.ruleset.Rules {
		if rule.Rights&landlock.Write != landlock.Write {
			continue
		}
		// A device may be used. Its mode and its folder stay the host's.
		if v, _ := p.tree.at(rule.Path); v.device == nil {
			p.Writes.direct = append(p.Writes.direct, rule.Path)
		}
	}
	return nil
}

// keepBrokeredAreas forgets the areas that only a mount could make. At their paths lie the host's own files.
func (p *planner) keepBrokeredAreas(n *node) {
	if n.area != InRoot {
		n.area = ReadOnly
	}
	for _, c := range n.children {
		p.keepBrokeredAreas(c)
	}
}

// rightsOf returns what the command may do at n, and at the paths below that no rule names.
func (p *planner) rightsOf(n *node) (rights landlock.Rights) {
	switch a := n.view.access(); {
	case n.path == "/proc":
		return landlock.Read
	case n.view.by.kind == kindCopy:
		// Only a mount could put the copy there. The host's file has the secrets.
	case n.fixed != nil:
		// The other terminals in /dev/pts are the user's own.
		named := slices.ContainsFunc(p.profile.Paths, func(r profiles.PathRule) bool { return r.Kind == profiles.Device && r.Path == "/dev/pts" })
		if n.view.device != nil && (n.fixed[0].Source != "" || named) {
			return landlock.Write
		}
	case a == accessWrite, a == accessRead && n.view.device != nil:
		rights = landlock.Write
	case a == accessRead, a == accessCache:
		rights = landlock.Read
	case a == accessNames:
		rights = landlock.List
	}
	if rights != 0 && n.view.connect != nil {
		rights |= landlock.Connect
	}
	return rights
}

// heritable returns the rights that a rule on a folder above n may have.
func (p *planner) heritable(n *node) landlock.Rights {
	rights, file := p.rightsOf(n), p.files.at(n.path)
	switch {
	case n.path == "/proc":
		// Its entries come and go with the processes, so it cannot be split.
		return rights
	case file.IsLink() && n.has(kindAnchor) && n.isInRoot() && p.Writes.Brokered():
		return landlock.List // an editor may put the hidden file's next version in its place
	case file.IsLink():
		return ^landlock.Rights(0) // a rule is never about the link
	case file.Exists() && !file.IsDir(), !p.Writes.Brokered() && n.path != p.project && fsat.Within(n.path, p.project):
		// A file has no listing. The project is of no use without its own, which only the broker could give instead.
		rights |= landlock.List
	case rights == 0 && p.hidesNoName(n):
		rights = landlock.List
	}
	for _, c := range n.children {
		rights &= p.heritable(c)
	}
	return rights
}

// grantAround adds the rules for n, which has inherited some rights. Landlock
// only adds, so a folder with a hidden path below it gets no more than that
// path may have, and each of its other entries gets a rule of its own.
func (p *planner) grantAround(n *node, inherited landlock.Rights, inWritable bool) error {
	want, file := p.rightsOf(n), p.files.at(n.path)
	writable := want&landlock.Write == landlock.Write
	n.rights.meant = want
	brokered := writable && p.Writes.Brokered() && (n.isInRoot() || n.aboveRoot)
	if brokered {
		want &= landlock.Read | landlock.Connect
	}
	excess := inherited & landlock.Write &^ want
	if inWritable && !writable && excess != 0 && (excess != landlock.List || file.IsDir() && !p.hidesNoName(n)) {
		p.noteLostPromise(n, file)
	}
	// A new home is made between now and the launch.
	if file.IsLink() || !file.Exists() && !n.has(kindState) {
		want = 0
	}
	// With no broker a writable folder cannot be split: what is made in it would have no rule.
	own := want
	if file.IsDir() && (!writable || brokered) {
		own &= p.heritable(n)
	}
	isSplit := want&landlock.Read&^(own|inherited) != 0
	if n.content != nil || isSplit && (brokered || fsat.Within(n.path, p.project)) {
		p.brokerReads()
	}
	if want&landlock.List&^(own|inherited) != 0 && file.IsDir() {
		p.Reads.Listings = true
	}
	if brokered && isSplit {
		p.grantWhole(n)
	}
	if own&^inherited != 0 && (file.IsDir() || own != landlock.List) {
		rule := landlock.Rule{Path: n.path, Rights: own}
		// A folder that only leads to a named path, such as another program's socket, may go before the launch.
		if len(n.rules) == 0 && n.path != "/" {
			rule.Rights |= landlock.Optional
		}
		p.ruleset.Rules = append(p.ruleset.Rules, rule)
	}
	n.rights.granted = inherited
	inherited |= own
	if file.IsDir() && !inWritable { // any other may be replaced, and its rule would stay with the old one
		n.rights.granted = inherited
	}
	missing := want &^ inherited
	if p.Reads.isInWhole(n.path) {
		missing &^= landlock.Read
	}
	if missing != 0 {
		if err := p.grantEntries(n, want); err != nil {
			return err
		}
	}
	for _, c := range n.children {
		if err := p.grantAround(c, inherited, inWritable || writable); err != nil {
			return err
		}
	}
	return nil
}

func (p *planner) grantEntries(n *node, rights landlock.Rights) error {
	entries, err := local.ListPath(n.path, maxGrantedAround) // what cannot be listed stays closed
	if errors.Is(err, fsat.ErrTooMany) {
		return fault.New(fmt.Sprintf("the landlock engine needs a rule for each entry of %s, which has over %d", n.path,
			maxGrantedAround),
			"move some of them into a folder, or use --engine namespaces")
	}
	for _, e := range entries {
		if n.child(e.Name) == nil &&
			(e.Type == unix.S_IFDIR || rights != landlock.List && (e.Type == unix.S_IFREG || e.Type == unix.S_IFSOCK)) {
			p.ruleset.Rules = append(p.ruleset.Rules,
				landlock.Rule{Path: join(n.path, e.Name), Rights: rights | landlock.Optional})
		}
	}
	return nil
}

// noteLostPromise notes the promise that is lost because n lies in a writable root.
func (p *planner) noteLostPromise(n *node, file *file) {
	lost := profiles.PromiseProtect
	switch r := n.view.rule(); {
	case r.kind == kindPrivate || n.fixed != nil:
		lost = profiles.PromisePrivateTmp
	case r.layer > 0:
		lost = profiles.PromiseFileRules
		if r.fromFlag {
			p.lostFlags = append(p.lostFlags, profiles.Flag{Name: r.key, Value: r.text})
		}
	case p.Writes.Brokered() && (!file.Exists() || file.IsLink()):
		return
	case !file.Exists(): // the guard takes it away if it appears
	case r.kind == kindCredential || r.kind == kindEmpty || p.Writes.Brokered():
		lost = profiles.PromiseCredentials
	}
	if !slices.Contains(p.inWritableRoot, lost) {
		p.inWritableRoot = append(p.inWritableRoot, lost)
	}
}
