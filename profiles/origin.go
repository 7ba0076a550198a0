package profiles

import (
	"slices"
	"strings"
)

// IsBuiltIn reports whether the rule is a built-in profile's.
func (o Origin) IsBuiltIn() bool { return strings.HasPrefix(o.Source, builtinPrefix) }

// IsFlag reports whether the rule is from the command line.
func (o Origin) IsFlag() bool { return o.Source == flagsSource }

// WithPathFlags returns a copy of the profile, as it would be with these rules among the flags. It ignores their Origin.
func (p *Profile) WithPathFlags(rules ...PathRule) *Profile {
	origin := Origin{Layer: 1, Source: flagsSource}
	if n := len(p.Paths); n > 0 {
		last := p.Paths[n-1].Origin
		origin.Layer = last.Layer
		if !last.IsFlag() {
			origin.Layer++
		}
	}
	widened := *p
	for _, r := range rules {
		r.Origin = origin
		widened.Paths = append(slices.Clip(widened.Paths), r)
	}
	return &widened
}
