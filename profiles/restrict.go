package profiles

import (
	"maps"
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/tilde"
)

// effect is what a setting would do to the profile beneath it.
type effect int

const (
	widens effect = iota
	// repeats is a grant that the profile already holds.
	repeats
	restricts
	// protects is a read inside the workspace. It is meant to take writing
	// away, but a link or a hidden path would make it a grant.
	protects
)

// baseline is what one layer's settings are compared with.
type baseline struct {
	*Profile
	paths     map[PathRule]bool
	variables map[EnvRule]bool
	// own says that the layer is the user's, and not a project's.
	own bool
	// toolchains says that the layer's own only give back part of what its
	// chain takes away with unlisted.
	toolchains bool
	// ownOpenNetwork says that the layer is the user's, over a network that allows any name and any request.
	ownOpenNetwork bool
}

// leftOut is what restrict did not take as written.
type leftOut struct {
	widenings []setting
	// uncovering holds the reads that became protections and that, taken
	// whole, might reach something unreadable.
	uncovering []setting
}

// restrict takes from a chain only what cannot loosen the profile. own marks
// the user's settings, as opposed to a project's.
func (ld *loader) restrict(layers []*layer, own bool) leftOut {
	var left leftOut
	hadOwnToolchains := ld.profile.Unlisted == UnlistedNames
	_, isLimited := ld.profile.RequestLimit()
	openNetwork := !isLimited && (ld.profile.Network == NetworkOpen || ld.profile.Network == NetworkHost)
	for i, l := range layers {
		if slices.Contains(ld.applied, l.id) || slices.Contains(ld.restricted, l.id) {
			continue
		}
		ld.restricted = append(ld.restricted, l.id)
		ld.noteEngine(l)
		base := newBaseline(ld.profile)
		base.own = own
		base.toolchains = own && !hadOwnToolchains
		base.ownOpenNetwork = own && openNetwork
		for _, s := range l.settings {
			if s.key.apply == nil {
				continue
			}
			switch s.key.classify(base, s) {
			case widens:
				if !s.replacedIn(layers[i+1:]) {
					left.widenings = append(left.widenings, s)
				}
			case restricts:
				ld.applySetting(s)
			case protects:
				left.uncovering = append(left.uncovering, s)
				protect := findKey("filesystem", string(Protect))
				ld.applySetting(setting{key: protect, text: escapeGlob(s.text), origin: s.origin, start: s.start})
			}
		}
	}
	ld.profile.addCeiling(layers, left.widenings)
	if !ld.profile.withholdsReads() {
		left.uncovering = nil
	}
	return left
}

// replacedIn reports whether s is a scalar that one of the layers sets again.
func (s setting) replacedIn(layers []*layer) bool {
	return s.key.get != nil && slices.ContainsFunc(layers, func(l *layer) bool {
		_, found := l.find(s.key.section, s.key.name)
		return found
	})
}

func (p *Profile) withholdsReads() bool {
	return p.Unlisted != UnlistedRead ||
		slices.ContainsFunc(p.Paths, func(r PathRule) bool { return r.Kind == Hide || r.Kind == HideUntracked })
}

// newBaseline indexes the grants that are in force.
func newBaseline(p *Profile) *baseline {
	b := &baseline{Profile: p, paths: map[PathRule]bool{}, variables: map[EnvRule]bool{}}
	paths, variables := p.livePaths(), p.liveVariables()
	for _, r := range paths {
		b.paths[p.identity(r)] = true
	}
	for _, r := range variables {
		r.Origin = Origin{}
		b.variables[r] = true
	}
	// A live grant may still be outranked by a stricter rule beside it.
	for _, r := range paths {
		for _, grant := range []PathKind{Write, Read, Expose, Socket, Device} {
			if r.Kind == Hide || grant == Write && (r.Kind == Read || r.Kind == Protect) {
				delete(b.paths, PathRule{Kind: grant, Path: p.comparablePath(r)})
			}
		}
	}
	maps.DeleteFunc(b.variables, func(r EnvRule, _ bool) bool {
		return r.Kind != EnvDrop && b.variables[EnvRule{Kind: EnvDrop, Name: r.Name}]
	})
	return b
}

func alwaysRestricts(*baseline, setting) effect { return restricts }

func widensUnless(held bool) effect {
	if held {
		return repeats
	}
	return widens
}

func classifyGrant(b *baseline, s setting) effect {
	return widensUnless(b.paths[b.identity(s.pathRule())])
}

func classifyRead(b *baseline, s setting) effect {
	if s.text[0] != '/' && !tilde.Starts(s.text) && !hasDotDot(s.text) {
		return protects
	}
	return classifyGrant(b, s)
}

func hasDotDot(path string) bool { return strings.Contains("/"+path+"/", "/../") }

func classifyToolchain(b *baseline, s setting) effect {
	if b.toolchains {
		return restricts
	}
	return classifyGrant(b, s)
}

func classifyVariable(b *baseline, s setting) effect {
	s.origin = Origin{}
	return widensUnless(b.variables[s.envRule()])
}

func classifyWaiver(b *baseline, s setting) effect { return widensUnless(b.Waives(Promise(s.text))) }

// classifyRank compares two scalars by their order in the key's values. A seccomp
// file has no rank, so both naming one and replacing one widen.
func classifyRank(b *baseline, s setting) effect {
	wanted, current := slices.Index(s.key.values, s.text), slices.Index(s.key.values, s.key.get(b.Profile))
	if wanted < 0 || wanted > current {
		return widens
	}
	return restricts
}

// classifyUnlisted has no rank between none and names: each shows something that the other does not.
// The user's own choice of names, with a list of toolchains, holds under every profile.
func classifyUnlisted(b *baseline, s setting) effect {
	if b.Unlisted == UnlistedRead || b.own && Unlisted(s.text) == UnlistedNames {
		return restricts
	}
	return classifyChoice(b, s)
}

// classifyChoice is for a scalar whose values have no order.
func classifyChoice(b *baseline, s setting) effect {
	return widensUnless(s.text == s.key.get(b.Profile))
}
