package profiles

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/tilde"
)

// comparablePath spells a rule's path so that two spellings compare equal. It is
// lexical, and is only ever compared. A glob never equals a plain path.
func (p *Profile) comparablePath(r PathRule) string {
	path := r.Path
	switch {
	case r.Kind.takesGlobs() && strings.ContainsAny(path, globCharacters):
		return "\x00" + path
	case hasDotDot(path), r.Kind == Device && path == "gpu":
		return path
	case tilde.Starts(path) && p.home != "":
		return filepath.Clean(tilde.Expand(path, p.home))
	case tilde.Starts(path), filepath.IsAbs(path):
		return filepath.Clean(path)
	}
	return filepath.Join(p.workspace, path)
}

func (k PathKind) takesGlobs() bool { return k == Hide || k == HideUntracked || k == Protect }

// identity is equal for rules that say the same.
func (p *Profile) identity(r PathRule) PathRule {
	r.Path, r.Origin, r.Folder = p.comparablePath(r), Origin{}, ""
	return r
}

// overriddenBy lists the kinds that void a rule of kind k at the same path from
// a later layer. Protect is never among them, as it grants nothing in its place.
func (k PathKind) overriddenBy() []PathKind {
	switch k {
	case Read:
		return []PathKind{Write, Hide}
	case Write:
		return []PathKind{Read, Hide}
	case Hide, HideUntracked:
		return []PathKind{Read, Write, Expose, Socket, Device}
	case Protect:
		return []PathKind{Write}
	case Expose, Socket, Device:
		return []PathKind{Hide}
	case Mount:
		return []PathKind{Mount}
	}
	return nil
}

// livePaths returns the file rules less repeats and those that a later layer voids.
func (p *Profile) livePaths() []PathRule {
	type spot struct {
		kind  PathKind
		place string
	}
	lastLayer := map[spot]int{}
	seen := map[PathRule]bool{}
	var live []PathRule
	for _, r := range slices.Backward(p.Paths) {
		id := p.identity(r)
		place := id.Path
		if r.Kind == Mount {
			place = filepath.Clean(r.Target)
		}
		voided := slices.ContainsFunc(r.Kind.overriddenBy(), func(k PathKind) bool {
			return lastLayer[spot{k, place}] > r.Origin.Layer
		})
		if !voided && !seen[id] {
			live = append(live, r)
		}
		seen[id] = true
		here := spot{r.Kind, place}
		lastLayer[here] = max(lastLayer[here], r.Origin.Layer)
	}
	slices.Reverse(live)
	return live
}

// liveVariables does the same for the variable rules. A pattern does not void a
// rule of its own kind: only an exact name keeps a secret-looking variable.
func (p *Profile) liveVariables() []EnvRule {
	seen := map[EnvRule]bool{}
	later := map[EnvKind][]EnvRule{}
	var live []EnvRule
	for _, r := range slices.Backward(p.Env) {
		id := EnvRule{Kind: r.Kind, Name: r.Name}
		voided := seen[id]
		for kind, rules := range later {
			voided = voided || kind != r.Kind && slices.ContainsFunc(rules, func(other EnvRule) bool {
				return other.Origin.Layer > r.Origin.Layer && covers(other.Name, r.Name)
			})
		}
		if !voided {
			live = append(live, r)
		}
		seen[id] = true
		later[r.Kind] = append(later[r.Kind], r)
	}
	slices.Reverse(live)
	return live
}

// covers reports whether pattern matches all that name, itself a pattern, does.
func covers(pattern, name string) bool {
	prefix, pattern, wild := strings.Cut(pattern, "*")
	name, ok := strings.CutPrefix(name, prefix)
	if !ok || !wild {
		return ok && name == ""
	}
	for {
		part, rest, more := strings.Cut(pattern, "*")
		if !more {
			return strings.HasSuffix(name, part)
		}
		if _, name, ok = strings.Cut(name, part); !ok {
			return false
		}
		pattern = rest
	}
}
