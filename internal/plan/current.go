package plan

import (
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/cordon/cordon/internal/fsat"
	"github.com/cordon/cordon/mounts"
)

// A session's sandbox outlasts the host that it was planned for. These tell when a single run would get another.

// Locators returns those of a caller's variables that say where a credential or a protected file is.
func Locators(env []string) (locators []string) {
	add := func(entries []string) {
		for _, entry := range entries {
			if name, _, _ := strings.Cut(entry, "/"); strings.HasPrefix(name, "$") {
				if value := getenv(env, name[1:]); value != "" && !slices.Contains(locators, name[1:]+"="+value) {
					locators = append(locators, name[1:]+"="+value)
				}
			}
		}
	}
	for _, group := range Credentials {
		add(group.Paths)
	}
	add(ProtectedInHome)
	return locators
}

// tick is above the coarsest clock that dates files.
const tick = 20 * time.Millisecond

// Undisturbed reports whether Again would surely make the same plan, in a tenth of the time. A name
// that comes or goes changes its folder, so only the files that were there need another look.
func (p *Plan) Undisturbed() bool {
	if p.searched {
		return false
	}
	for path, was := range p.files {
		if !was.Exists() {
			continue
		}
		// A change just after the look can carry the same time as one just before it.
		if now, _ := local.Stat(path); now.Identity != was.Identity || now.Changed != was.Changed || was.Changed > p.began.Add(-tick).UnixNano() {
			return false
		}
	}
	return true
}

// Again makes the plan anew, with these locators besides the host's.
func (p *Plan) Again(locators []string) (*Plan, error) {
	host := p.madeFor
	host.Locators = locators
	return Make(p.madeFrom, host)
}

// Same reports whether two plans for one run make the same walls.
func (p *Plan) Same(other *Plan) bool {
	return slices.EqualFunc(p.mounts, other.mounts, sameOp) && slices.Equal(p.ruleset.Rules, other.ruleset.Rules) && reflect.DeepEqual(p.Guard, other.Guard)
}

func sameOp(a, b mounts.Op) bool {
	return a.Kind == b.Kind && a.Flags == b.Flags && a.ID == b.ID && a.Source == b.Source && a.Target == b.Target && a.Data == b.Data
}

// Sources says which files the plan's binds and rules would take now. Each stays with its file when the host replaces that.
func (p *Plan) Sources() (files []fsat.Identity) {
	add := func(path string) {
		info, _ := local.Stat(path) // one that is missing has no identity
		files = append(files, info.Identity)
	}
	for _, op := range p.mounts {
		if op.Kind == mounts.Bind && op.Flags&(mounts.FromInside|mounts.SameInode|mounts.SameDevice) == 0 && !fsat.Within(op.Source, p.madeFor.StatePath) {
			add(op.Source)
		}
	}
	for _, rule := range p.ruleset.Rules {
		if !p.hasMounts {
			add(rule.Path)
		}
	}
	return files
}
