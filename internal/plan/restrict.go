package plan

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/profiles"
)

var (
	pinRule    = &rule{kind: kindPin}
	anchorRule = &rule{kind: kindAnchor}
)

// restrict hides or protects where a path leads, and fixes the links on the way.
func (p *planner) restrict(r *rule, spelled string) (resolved, error) {
	found := p.resolve(spelled)
	// An earlier run may have taken the rights away, to give them back in this one.
	if dir := found.blockedAt; dir != "" && p.writable(dir) && p.files.at(dir).UID == p.UID {
		return found, fault.New(fmt.Sprintf("cannot apply %s: you may not enter %s", r, dir),
			"chmod u+rwx "+fault.ShellWord(dir))
	} else if dir != "" {
		return found, nil
	}
	for _, link := range found.links {
		if r.kind == kindProtect {
			p.place(link, pinRule)
		} else {
			p.place(link, anchorRule)
		}
	}
	// A history that is linked to /dev/null must not take the device with it.
	if !found.broken && !isStandardDevice(found.path) {
		p.place(found.path, r)
	}
	return found, nil
}

func (p *planner) place(hostPath string, r *rule) {
	// Most of the protected names lie where nothing is writable.
	if r.kind != kindProtect && r.kind != kindPin || p.writable(hostPath) || len(p.mounted) > 0 ||
		p.hostMounts.hasAliases() || p.profile.Git != profiles.GitReadOnly {
		p.tree.root.ensure(hostPath).add(r)
		p.restrictions = append(p.restrictions, placed{hostPath, r})
	}
}

// linksIn returns the links directly in a folder: dotfile managers link file by file.
func linksIn(dir resolved) (links []string) {
	if !dir.file.IsDir() {
		return nil
	}
	entries, _ := local.ListPath(dir.path, maxRebuilt)
	for _, e := range entries {
		if e.Type == unix.S_IFLNK {
			links = append(links, join(dir.path, e.Name))
		}
	}
	return links
}

// protect also protects what the links in a protected folder lead to.
func (p *planner) protect(r *rule, spelled string) error {
	found, err := p.restrict(r, spelled)
	for _, link := range linksIn(found) {
		if err == nil {
			_, err = p.restrict(r, link)
		}
	}
	return err
}

// addRestrictions adds the profile's own hide and protect rules.
func (p *planner) addRestrictions() error {
	var patterns []pattern
	var matches []match
	for _, from := range p.profile.Paths {
		if from.Kind != profiles.Hide && from.Kind != profiles.HideUntracked && from.Kind != profiles.Protect {
			continue
		}
		r := fromProfile(kindHide, from)
		if from.Kind == profiles.Protect {
			r.kind = kindProtect
		}
		base, glob := splitGlob(from.Path)
		pat := pattern{rule: r, glob: glob, untrackedOnly: from.Kind == profiles.HideUntracked}
		// A path that exists means itself, whatever characters it holds.
		literal := p.absolute(base)
		if glob != "" {
			literal = p.absolute(from.Path)
		}
		for _, spelled := range p.withSource(literal) {
			if glob == "" || p.resolve(spelled).file.Exists() {
				matches = p.appendMatches(matches, pat, []string{spelled}, true)
			}
		}
		if glob != "" {
			// Any name will do to ask whether the folder's entries lie in a mount.
			for _, entry := range p.withSource(join(p.resolve(p.absolute(base)).path, "*")) {
				pat.base = p.resolve(path.Dir(entry)).path
				patterns = append(patterns, pat)
			}
		}
	}
	p.searched = len(patterns) > 0
	var key strings.Builder
	for _, pat := range patterns {
		key.WriteString(pat.base + "\x00" + pat.glob + "\x00")
	}
	var err error
	found := p.search(globMatches, key.String(), func() (matches [][]string) {
		matches, err = walk(patterns)
		return matches
	})
	if err != nil {
		return err
	}
	for i, pat := range patterns {
		matches = p.appendMatches(matches, pat, found[i], false)
	}
	for _, k := range []kind{kindHide, kindProtect} {
		ofKind := slices.DeleteFunc(slices.Clone(matches), func(m match) bool { return m.rule.kind != k })
		if ofKind, err = p.collapse(ofKind, wholeFolders(patterns, k)); err != nil {
			return err
		}
		if err := p.restrictMatches(ofKind); err != nil {
			return err
		}
	}
	return p.collapseReads()
}

// wholeFolders returns each DIR of a DIR/** in one kind of rule. The walk finds it only after a wildcard, as in */DIR/**.
func wholeFolders(patterns []pattern, k kind) map[string]*rule {
	folders := map[string]*rule{}
	for _, pat := range patterns {
		if pat.rule.kind == k && pat.glob == "**" && !pat.untrackedOnly {
			folders[pat.base] = pat.rule
		}
	}
	return folders
}

// withSource returns a path and, if it lies in one of the profile's mounts, the host path behind it.
func (p *planner) withSource(spelled string) []string {
	inside := p.resolve(spelled).path
	if m, ok := p.mountAbove(inside); ok {
		return []string{spelled, rebase(inside, m.path, m.rule.source)}
	}
	return []string{spelled}
}

func (p *planner) appendMatches(matches []match, pat pattern, paths []string, named bool) []match {
	if pat.untrackedOnly {
		paths = p.keepUntracked(paths)
		p.untracked = append(p.untracked, paths...)
	}
	for _, spelled := range paths {
		matches = append(matches, match{spelled, pat.rule, named})
	}
	return matches
}

// cannotHide reports whether a path is one that init makes, so that no mount of the plan's could cover it.
// It goes by the spelling: a file of the user's that is a link to /dev/null holds nothing to hide.
func (p *planner) cannotHide(spelled string) bool {
	spelled = path.Clean(spelled)
	if spelled == "/proc" || spelled == "/dev" || isStandardDevice(spelled) {
		return true
	}
	// /proc/self and /proc/net lead to the folder of whichever process looks.
	target := p.resolve(spelled).path
	name, inProc := strings.CutPrefix(target, "/proc/")
	return strings.HasPrefix(spelled, "/proc/") && target != spelled && inProc && name[0] >= '0' && name[0] <= '9'
}

func (p *planner) restrictMatches(matches []match) (err error) {
	for _, m := range matches {
		switch {
		case m.rule.kind == kindProtect:
			err = p.protect(m.rule, m.path)
		case p.cannotHide(m.path):
			err = fault.New(fmt.Sprintf("cannot apply %s: the sandbox has its own %s, which every program needs", m.rule, m.path),
				"remove the rule; /proc and /dev show none of the host's processes or devices")
		default:
			_, err = p.restrict(m.rule, m.path)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
