package plan

import (
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/fsat"
	"github.com/cordon/cordon/internal/report"
	"github.com/cordon/cordon/profiles"
)

// Remedy is what lifts a refusal.
type Remedy struct {
	// Fix has been tried out: a plan with these flags added allows the act. It is empty if none would.
	Fix profiles.Fix
	// First is a shell line to run on the host before that, if Fix names a path that is not there yet.
	First string
	// LeaveOut is set, in Fix's place, if the deciding rule is a flag that no other flag can outrank.
	LeaveOut profiles.Fix
	// OnlyWide is set, in Fix's place, if it would take a grant of all of the home, or the like.
	OnlyWide bool
}

// Advice returns the remedy for people, or "".
func (r Remedy) Advice() string {
	switch {
	case len(r.Fix) > 0:
		return report.Advice(r.First, r.Fix.String())
	case len(r.LeaveOut) > 0 && r.LeaveOut[0].Name == string(profiles.Read): // without it the path may be out of sight
		write := profiles.Fix{{Name: string(profiles.Write), Value: r.LeaveOut[0].Value}}
		return "replace " + r.LeaveOut.String() + " with " + write.String()
	case len(r.LeaveOut) > 0:
		return "leave out " + r.LeaveOut.String()
	case r.OnlyWide:
		return "use a subfolder and grant that, or do this outside the sandbox"
	}
	return ""
}

// With returns a remedy for two refusals. Of two git modes it keeps the wider.
func (r Remedy) With(other Remedy) Remedy {
	r.Fix = slices.Clone(r.Fix)
	for _, flag := range other.Fix {
		i := slices.IndexFunc(r.Fix, func(f profiles.Flag) bool { return f == flag || f.Name == "git" && flag.Name == "git" })
		if i < 0 {
			r.Fix = append(r.Fix, flag)
		} else if flag.Value == string(profiles.GitWrite) {
			r.Fix[i] = flag
		}
	}
	if other.First != "" && !slices.Contains(strings.Split(r.First, "; "), other.First) {
		r.First = strings.TrimPrefix(r.First+"; "+other.First, "; ")
	}
	if r.LeaveOut == nil {
		r.LeaveOut = other.LeaveOut
	}
	r.OnlyWide = r.OnlyWide || other.OnlyWide
	return r
}

// tooWide reports whether a grant of a host path would open the home, or one of the folders in which every tool
// keeps its settings, state or caches. No fix names such a path.
func (p *Plan) tooWide(spelled string) bool {
	granted, home := p.files.resolve(spelled).path, p.givenHost.Home
	for _, xdg := range xdgDefaults {
		standard, chosen := home+xdg[1], getenv(p.givenHost.Env, xdg[0])
		if fsat.Within(standard, spelled) || fsat.Within(p.files.resolve(standard).path, granted) ||
			strings.HasPrefix(chosen, "/") && p.files.resolve(chosen).path == granted {
			return true
		}
	}
	return fsat.Within(p.files.resolve(home).path, granted)
}

// Narrow returns the remedy for a refusal that comes with flags of its own, unless those are too wide.
func (l *Live) Narrow(fix profiles.Fix) Remedy {
	if slices.ContainsFunc(fix, func(f profiles.Flag) bool { return f.Name == string(profiles.Write) && l.tooWide(f.Value) }) {
		return Remedy{OnlyWide: true}
	}
	return Remedy{Fix: fix}
}
