package plan

import (
	"path"
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/profiles"
)

// flagsOrigin is the Source of a rule from the command line.
const flagsOrigin = "flags"

// fix returns the flags that would lift a denial. Rules interact in too many
// ways to predict, so each candidate is planned and checked.
func (p *Plan) fix(target string, write bool) string {
	inside := resolve(target, p.inside).path
	v, _ := p.tree.at(inside)
	if v.by.key == "git" && write && v.credential == nil {
		return "--git commit to commit, or --git write"
	}
	for _, added := range p.candidates(target, inside, v, write) {
		if p.allowsWith(added, target, write) {
			return asFlags(added)
		}
	}
	// Among flags the stricter rule wins, so no other flag can undo this one.
	if r := v.rule(); r.origin == flagsOrigin && r.kind >= kindRead {
		return "leave out --" + r.key + " " + fault.ShellWord(r.text)
	}
	return ""
}

// candidates lists the rules that might allow an act, the narrowest first.
func (p *Plan) candidates(target, inside string, v view, write bool) (lists [][]profiles.PathRule) {
	host := resolve(v.host, p.files.at)
	one := func(kind profiles.PathKind, path string) profiles.PathRule {
		return profiles.PathRule{Kind: kind, Path: path}
	}
	add := func(rules ...profiles.PathRule) { lists = append(lists, rules) }
	if isDevice(host.file) {
		add(one(profiles.Device, host.path))
		return lists
	}
	// The host's file may lie behind a link that is itself out of sight.
	for _, name := range slices.Compact([]string{host.path, target}) {
		expose := one(profiles.Expose, name)
		if !write {
			add(one(profiles.Read, name))
			add(expose)
			continue
		}
		add(one(profiles.Write, name))
		add(expose, one(profiles.Write, name))
		folder := path.Dir(name)
		if !resolve(name, p.files.at).file.Exists() {
			for !resolve(folder, p.files.at).file.Exists() && folder != "/" {
				name, folder = folder, path.Dir(folder)
			}
			expose.Path = name
			add(one(profiles.Write, name))
			add(one(profiles.Write, folder))
			add(one(profiles.Write, folder), one(profiles.Write, name))
			add(one(profiles.Expose, folder), one(profiles.Write, folder))
			add(one(profiles.Write, folder), expose, one(profiles.Write, name))
		}
	}
	if v.host != inside {
		if v.by.kind == kindMount {
			add(profiles.PathRule{Kind: profiles.Mount, Path: v.by.source, Target: strings.TrimSuffix(inside, v.host[len(v.by.source):]), Writable: write})
		}
		add(profiles.PathRule{Kind: profiles.Mount, Path: host.path, Target: inside, Writable: write})
	}
	return lists
}

func (p *Plan) allowsWith(added []profiles.PathRule, target string, write bool) bool {
	profile, host := *p.madeFrom, p.madeFor
	host.State = nil
	origin := profiles.Origin{Layer: 1, Source: flagsOrigin}
	for _, r := range profile.Paths {
		origin.Layer = r.Origin.Layer
		if r.Origin.Source != flagsOrigin {
			origin.Layer++
		}
	}
	for _, r := range added {
		r.Origin = origin
		profile.Paths = append(slices.Clip(profile.Paths), r)
	}
	widened, err := Make(&profile, host)
	if err != nil {
		return false
	}
	verdict, _ := widened.judge(target, write)
	return verdict.Allowed
}

func asFlags(rules []profiles.PathRule) string {
	var words []string
	for _, r := range rules {
		value := r.Path
		if r.Kind == profiles.Mount {
			value += ":" + r.Target
			if r.Writable {
				value += ":rw"
			}
		}
		// The keys of devices and mounts are plural, and their flags are not.
		words = append(words, "--"+strings.TrimSuffix(string(r.Kind), "s"), fault.ShellWord(value))
	}
	return strings.Join(words, " ")
}
