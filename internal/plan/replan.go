package plan

import (
	"maps"
	"reflect"
	"slices"
	"time"

	"github.com/cordon/cordon/internal/fsat"
	"github.com/cordon/cordon/internal/store/caches"
	"github.com/cordon/cordon/mounts"
)

// A session's sandbox outlasts the host that it was planned for. These tell when a single run would get another.

// fileClockTick is above the coarsest clock that dates files.
const fileClockTick = 20 * time.Millisecond

// HostUnchanged reports whether Replan would surely make the same plan, in a tenth of the time. A name
// that comes or goes changes its folder, so only the files that were there need another look.
func (p *Plan) HostUnchanged() bool {
	if p.searched {
		return false
	}
	for path, was := range p.files {
		if !was.Exists() {
			continue
		}
		// A change just after the look can carry the same time as one just before it.
		if now, _ := local.Stat(path); now.Identity != was.Identity || now.Changed != was.Changed ||
			was.Changed > p.began.Add(-fileClockTick).UnixNano() {
			return false
		}
	}
	return true
}

// Replan makes the plan anew, with these locators besides the host's.
func (p *Plan) Replan(locators []string) (*Plan, error) {
	host := p.givenHost
	host.Locators = locators
	return Make(p.givenProfile, host)
}

// SameSandbox reports whether two plans for one run make the same sandbox.
func (p *Plan) SameSandbox(other *Plan) bool {
	return slices.EqualFunc(p.mounts, other.mounts, sameOp) && slices.Equal(p.ruleset.Rules, other.ruleset.Rules) &&
		slices.EqualFunc(p.Private, other.Private, (*caches.Private).Equal) && p.Caches.SameFilters(other.Caches) &&
		maps.Equal(p.Copies, other.Copies) && reflect.DeepEqual(p.Services, other.Services) &&
		slices.EqualFunc(p.Trust, other.Trust, sameTrustFile) &&
		reflect.DeepEqual(p.Guard, other.Guard) && (!p.Writes.Brokered() || p.hasSameRules(other))
}

// hasSameRules compares what the broker goes by. A rule on a name that is free has no mount to show it.
func (p *Plan) hasSameRules(other *Plan) bool {
	return reflect.DeepEqual(p.Git, other.Git) && slices.Equal(p.Reads.whole, other.Reads.whole) &&
		sameRules(&p.tree.root, &other.tree.root)
}

func sameRules(a, b *node) bool {
	sameRule := func(x, y *rule) bool { return x.kind == y.kind && x.repository == y.repository }
	return a.name == b.name && slices.EqualFunc(a.rules, b.rules, sameRule) && slices.EqualFunc(a.children, b.children, sameRules)
}

func sameOp(a, b mounts.Op) bool {
	return a.Kind == b.Kind && a.Flags == b.Flags && a.ID == b.ID && a.Source == b.Source && a.Target == b.Target &&
		a.Data == b.Data
}

// Sources says which files the plan's binds and rules would take now. Each stays with its file when the host replaces that.
func (p *Plan) Sources() (files []fsat.Identity) {
	add := func(path string) {
		info, _ := local.Stat(path) // one that is missing has no identity
		files = append(files, info.Identity)
	}
	for _, op := range p.mounts {
		if op.Kind == mounts.Bind && op.Flags&(mounts.FromInside|mounts.SameInode|mounts.SameDevice) == 0 &&
			!fsat.Within(op.Source, p.givenHost.StatePath) {
			add(op.Source)
		}
	}
	for _, rule := range slices.Concat(p.ruleset.Rules, p.Reads.whole) {
		if !p.hasMounts {
			add(rule.Path)
		}
	}
	return files
}
