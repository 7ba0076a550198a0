package plan

import (
	"cmp"
	"errors"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/fsat"
	"github.com/cordon/cordon/internal/plan/engine"
	"github.com/cordon/cordon/profiles"
)

// candidate is an addition to the profile that might lift a refusal.
type candidate struct {
	paths []profiles.PathRule
	git   profiles.GitMode
	waive engine.Broken
	// missing is set if the user must first create that path, as this kind of entry.
	missing string
	makes   Entry
	// needsParent says that the folder of a missing file is missing too.
	needsParent bool
}

// withFix completes a decision. Rules interact in too many ways to predict, so each candidate is planned,
// and the act decided again. The first that allows it is the fix.
func (p *Plan) withFix(d decision) Verdict {
	if !d.liftable {
		return d.Verdict
	}
	if d.Act == Create && d.host.file.IsDir() {
		d.Act = Modify // mkdir -p only needs to find it there, and then writes in it
	}
	for _, c := range p.candidates(d) {
		if slices.ContainsFunc(c.paths, func(r profiles.PathRule) bool { return p.tooWide(r.Path) }) {
			// To grant all of the root is to have no sandbox, and no subfolder would help.
			d.OnlyWide = d.OnlyWide || c.paths[0].Path != "/"
			continue
		}
		widened, err := p.planWith(c)
		// Under the landlock engine a grant can cost a promise.
		if errors.As(err, &c.waive) {
			widened, err = p.planWith(c)
		}
		// A run whose command could change its log is refused.
		if err == nil && c.allows(widened, d.Attempt) && (widened.CheckLog() == nil || p.CheckLog() != nil) {
			d.Remedy = Remedy{Fix: c.flags(), First: c.first()}
			return d.Verdict
		}
	}
	// Among flags the stricter rule wins, so no other flag can undo this one.
	if r := d.view.rule(); r.fromFlag && (r.kind > kindRead || r.kind == kindRead && !p.tooWide(r.source)) {
		d.LeaveOut = profiles.Fix{{Name: r.key, Value: r.text}}
	}
	return d.Verdict
}

func (c candidate) allows(widened *Plan, at Attempt) bool {
	if c.missing == "" {
		return widened.decide(at, predicted{widened}).Allowed
	}
	if widened.files.resolve(at.UnsafePath).file.Exists() {
		at.Act = Modify
	}
	// What is not there yet has no permissions to ask about.
	return !widened.decide(at, predicted{widened}).byRule
}

// candidates lists what might allow an act, the narrowest first.
func (p *Plan) candidates(d decision) (list []candidate) {
	add := func(rules ...profiles.PathRule) { list = append(list, candidate{paths: rules}) }
	v, write := d.view, d.Act.writes()
	switch {
	case d.Act == Connect:
		add(pathRule(profiles.Socket, v.host))
		return list
	// A grant of a git directory would open its config, which --git commit vets.
	case write && (v.by.git || p.gitDirAbove != "" && fsat.Within(d.host.path, p.gitDirAbove)) && d.credential == nil:
		// With no broker, git can lock the config under --git commit, and then cannot replace it.
		isFutile := d.quarantined || !p.Writes.Brokered() && path.Base(d.Path) == "config.lock"
		if p.givenProfile.Git == profiles.GitReadOnly && !isFutile {
			list = append(list, candidate{git: profiles.GitCommit})
		}
		return append(list, candidate{git: profiles.GitWrite})
	case isDevice(d.host.file) && d.Act < Create:
		add(pathRule(profiles.Device, d.host.path))
		return list
	case write && v.by.kind == kindMount:
		target := strings.TrimSuffix(d.Path, v.host[len(v.by.source):])
		add(profiles.PathRule{Kind: profiles.Mount, Path: v.by.source, Target: target, Writable: true})
	}
	if d.isInterpreter {
		list = append(list, p.installations(d.UnsafePath, d.host.path)...)
	}
	// The host's file may lie behind a link that is itself out of sight.
	for _, name := range slices.Compact([]string{d.host.path, d.UnsafePath}) {
		for _, rules := range p.grantsFor(d.Act, name) {
			if d.credential != nil || !slices.ContainsFunc(rules, func(r profiles.PathRule) bool { return r.Kind == profiles.Expose }) {
				add(rules...)
			}
		}
	}
	if v.host != d.Path {
		add(profiles.PathRule{Kind: profiles.Mount, Path: d.host.path, Target: d.Path, Writable: write})
	}
	return append(list, p.creations(d)...)
}

// installations lists the grants of the prefixes in which a program lies as PREFIX/bin/NAME, beside PREFIX/lib.
// names are a link, as in a virtual environment, and what it leads to.
func (p *Plan) installations(names ...string) (list []candidate) {
	var all candidate
	for _, name := range slices.Compact(names) {
		prefix := path.Dir(path.Dir(name))
		if v, _ := p.tree.at(prefix); v.access() < accessRead && path.Base(path.Dir(name)) == "bin" &&
			p.files.resolve(prefix+"/lib").file.IsDir() {
			all.paths = append(all.paths, pathRule(profiles.Read, prefix))
			list = append(list, candidate{paths: slices.Clone(all.paths)})
		}
	}
	return list
}

// creations lists the grants of a new name in a folder that is too wide to grant. A rule needs a path that exists,
// so the user must create it first.
func (p *Plan) creations(d decision) []candidate {
	c := candidate{missing: d.host.path, makes: d.Makes}
	if d.Act == Write || d.Act == WriteWithParents {
		c.makes = FileEntry
	}
	for !p.files.at(path.Dir(c.missing)).Exists() && !p.tooWide(path.Dir(c.missing)) {
		c.missing, c.makes = path.Dir(c.missing), FolderEntry
	}
	if c.makes == OtherEntry || d.host.file.Exists() || !p.tooWide(path.Dir(c.missing)) || path.Dir(c.missing) == "/" {
		return nil
	}
	c.paths = []profiles.PathRule{pathRule(profiles.Write, c.missing)}
	if d.credential != nil {
		c.paths = slices.Insert(c.paths, 0, pathRule(profiles.Expose, c.missing))
	}
	c.needsParent = !p.files.at(path.Dir(c.missing)).Exists()
	return []candidate{c}
}

// first returns the shell line that creates what is missing, or "".
func (c candidate) first() string {
	word := func(name string) string { return strings.TrimPrefix(profiles.Fix{{Value: name}}.String(), "-- ") }
	switch {
	case c.missing == "":
		return ""
	case c.makes == FolderEntry:
		return "mkdir -p " + word(c.missing)
	case c.needsParent:
		return "mkdir -p " + word(path.Dir(c.missing)) + " && touch " + word(c.missing)
	}
	return "touch " + word(c.missing)
}

// assumed describes what is missing as it will be, with the folders above it that are missing too.
func (p *Plan) assumed(c candidate) hostFiles {
	files, mode := hostFiles{}, uint32(unix.S_IFDIR|0o755)
	if c.makes == FileEntry {
		mode = unix.S_IFREG | 0o644
	}
	for name := c.missing; name != "" && !p.files.at(name).Exists(); name = path.Dir(name) {
		files[name] = &file{Info: fsat.Info{Mode: mode, UID: p.givenHost.UID, GID: p.givenHost.GID}}
		mode = unix.S_IFDIR | 0o755
	}
	return files
}

// grantsFor lists the sets of rules that might allow an act on a host path.
func (p *Plan) grantsFor(act Act, name string) [][]profiles.PathRule {
	expose := func(name string) profiles.PathRule { return pathRule(profiles.Expose, name) }
	write := func(name string) profiles.PathRule { return pathRule(profiles.Write, name) }
	if act == Read {
		return [][]profiles.PathRule{{pathRule(profiles.Read, name)}, {expose(name)}}
	}
	sets := [][]profiles.PathRule{{write(name)}, {expose(name), write(name)}}
	if !act.changesEntry(resolve(name, p.files.at).file) {
		return sets
	}
	// It takes the nearest folder that is there, and the name in it too if a rule is, or would then be, about that.
	folder, first := path.Dir(name), name
	for !resolve(folder, p.files.at).file.Exists() && folder != "/" {
		folder, first = path.Dir(folder), folder
	}
	if first != name {
		sets = append(sets, []profiles.PathRule{write(first)})
	}
	return append(sets, [][]profiles.PathRule{
		{write(folder)},
		{write(folder), write(first)},
		{expose(folder), write(folder)},
		{write(folder), expose(first), write(first)},
	}...)
}

func pathRule(kind profiles.PathKind, path string) profiles.PathRule {
	return profiles.PathRule{Kind: kind, Path: path}
}

// planWith makes the plan that a run with the candidate's flags would have.
func (p *Plan) planWith(c candidate) (*Plan, error) {
	profile := p.givenProfile.WithPathFlags(c.paths...)
	profile.Git, profile.Waive = cmp.Or(c.git, profile.Git), slices.Concat(profile.Waive, c.waive)
	host := p.givenHost
	// learn stages a run that is otherwise made directly.
	host.State, host.StageName, host.earlier = nil, "", p.searches
	host.assumed = p.assumed(c)
	return Make(profile, host)
}

func (c candidate) flags() (fix profiles.Fix) {
	for _, r := range c.paths {
		fix = append(fix, r.Flag())
	}
	if c.git != "" {
		fix = append(fix, profiles.Flag{Name: "git", Value: string(c.git)})
	}
	if len(c.waive) > 0 {
		fix = append(fix, c.waive.Fix()...)
	}
	return fix
}
