package profiles

import (
	"crypto/sha256"
	"encoding/hex"
	"path/filepath"
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/network/policy"
)

// Policy returns the sandbox's policy as sorted lines, such as "network.allow: a.test".
// Two spellings of one policy give the same lines. What belongs to a single command is
// left out: the timeout, the idle time, variables and secrets that have no host.
// So is the bound on caches.
// The lines are not escaped.
func (p *Profile) Policy() []string {
	flat := *p
	flat.Paths = p.livePaths()
	for i, r := range flat.Paths {
		flat.Paths[i].Path = p.absolute(r)
	}
	if p.SeccompJSON != nil {
		sum := sha256.Sum256(p.SeccompJSON)
		flat.Seccomp = "sha256:" + hex.EncodeToString(sum[:])
	}
	lines := p.ceilingLines()
	if p.Agent != nil {
		for _, name := range p.Agent.Lent {
			lines = append(lines, "lent login: "+name)
		}
	}
	for i := range keys {
		switch k := &keys[i]; {
		case k.section == "env", k.name == "timeout", k.name == "idle", k.name == "cacheLimit":
		case k.shape == shapeSecrets:
			for _, binding := range p.Bindings() {
				lines = append(lines, k.String()+": "+binding)
			}
		case k.get != nil && k.get(&flat) != "":
			lines = append(lines, k.String()+": "+k.get(&flat))
		case k.entries != nil:
			for _, s := range k.entries(&flat, k) {
				if text := p.policyEntry(s); text != "" {
					lines = append(lines, k.String()+": "+text)
				}
			}
		}
	}
	slices.Sort(lines)
	return slices.Compact(lines)
}

// policyEntry returns "" for an entry that has no effect.
func (p *Profile) policyEntry(s setting) string {
	switch k := s.key; {
	case k.name == "runtimes" && Engine(s.text) != p.Engine, k.name == "toolchains" && p.Unlisted == UnlistedRead:
		return ""
	case k.section == "network" && (k.name == "allow" || k.name == "deny"):
		if rule, err := policy.ParseRule(s.text); err == nil {
			return rule.String()
		}
	case k.shape == shapeMounts:
		s.value = filepath.Clean(s.value)
	}
	return s.flagValue()
}

// absolute goes further than comparablePath, as nothing is decided by it: it roots a glob, and
// resolves a leading .. lexically, which is right since the workspace has no link in it.
func (p *Profile) absolute(r PathRule) string {
	rest := strings.TrimPrefix(r.Path, "./")
	for strings.HasPrefix(rest, "../") {
		rest = rest[len("../"):]
	}
	if hasDotDot(r.Path) && (rest == ".." || !hasDotDot(rest)) && p.workspace != "" {
		return filepath.Join(p.workspace, r.Path)
	}
	if r.Kind.takesGlobs() {
		r.Kind = Read
	}
	return p.comparablePath(r)
}
