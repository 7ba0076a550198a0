package plan

import (
	"cmp"
	"errors"
	"path"
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/fsat"
	"github.com/cordon/cordon/internal/git"
	"github.com/cordon/cordon/internal/plan/engine"
	"github.com/cordon/cordon/profiles"
)

// candidate is an addition to the profile that might lift a refusal.
type candidate struct {
	paths []profiles.PathRule
	git   profiles.GitMode
	waive engine.Broken
}

// withFix completes a decision. Rules interact in too many ways to predict, so each candidate is planned,
// and the act decided again. The first that allows it is the fix.
func (p *Plan) withFix(d decision) Verdict {
	if !d.liftable {
		return d.Verdict
	}
	for _, c := range p.candidates(d) {
		widened, err := p.planWith(c)
		// Under the landlock engine a grant can cost a promise.
		if errors.As(err, &c.waive) {
			widened, err = p.planWith(c)
		}
		if err == nil && (widened.decide(d.Attempt, predicted{widened}).Allowed || c.git != "" && widened.gitLetsMake(d.Path)) {
			d.Fix = c.flags()
			return d.Verdict
		}
	}
	// Among flags the stricter rule wins, so no other flag can undo this one.
	if r := d.view.rule(); r.fromFlag && r.kind >= kindRead {
		d.LeaveOut = profiles.Fix{{Name: r.key, Value: r.text}}
	}
	return d.Verdict
}

// candidates lists what might allow an act, the narrowest first.
func (p *Plan) candidates(d decision) (list []candidate) {
	add := func(rules ...profiles.PathRule) {
		// To grant all of the root is to have no sandbox, which is no fix.
		if !slices.ContainsFunc(rules, func(r profiles.PathRule) bool { return r.Path == "/" }) {
			list = append(list, candidate{paths: rules})
		}
	}
	v, write := d.view, d.Act.writes()
	switch {
	case d.Act == Connect:
		add(pathRule(profiles.Socket, v.host))
		return list
	case write && v.by.git && d.credential == nil:
		if p.givenProfile.Git == profiles.GitReadOnly && !d.quarantined && isGitData(d.Path) {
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
	return list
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

// isGitData reports whether a path is in a git directory, and no part of it that names a program.
func isGitData(file string) bool {
	_, rest, inGitDir := strings.Cut(file, ".git/")
	runsPrograms := slices.ContainsFunc(strings.Split(rest, "/"), func(name string) bool {
		return name == "hooks" || name == "info" || name == "commondir" || strings.HasPrefix(name, "config")
	})
	return inGitDir && (!runsPrograms || strings.HasPrefix(rest, "refs/"))
}

// gitLetsMake reports whether a path is a lock file or another new name in a private git directory.
// It never reaches the real one, so it is not allowed; but git can make it, and goes on.
func (p *Plan) gitLetsMake(file string) bool {
	return slices.ContainsFunc(p.Guard.Git, func(private git.Private) bool {
		name, _, _ := strings.Cut(strings.TrimPrefix(file, private.Dir+"/"), "/")
		_, n := p.tree.at(join(private.Dir, name))
		return fsat.Within(file, private.Dir) && n == nil && (git.Omits(name) || !p.files.at(join(private.Dir, name)).Exists())
	})
}

// planWith makes the plan that a run with the candidate's flags would have.
func (p *Plan) planWith(c candidate) (*Plan, error) {
	profile := p.givenProfile.WithPathFlags(c.paths...)
	profile.Git, profile.Waive = cmp.Or(c.git, profile.Git), slices.Concat(profile.Waive, c.waive)
	host := p.givenHost
	// learn stages a run that is otherwise made directly.
	host.State, host.StageName, host.earlier = nil, "", p.searches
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
