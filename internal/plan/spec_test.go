package plan_test

import (
	"reflect"
	"slices"
	"testing"

	"github.com/cordon/cordon/internal/plan"
	"github.com/cordon/cordon/mounts"
	"github.com/cordon/cordon/profiles"
)

func TestHostFactsGiveTheSpecOfTheProfileThatTheyStandFor(t *testing.T) {
	f := newFixture(t)
	for _, c := range []struct {
		flags, sameAs string
		adjust        func(*plan.Host)
	}{
		{"", "net=allow", func(h *plan.Host) { h.Gateway = true }},
		{"engine=runc", "engine=runc", func(h *plan.Host) { h.Gateway = true }},
		{"waive=protect" + landlockWaivers, inLandlock + " net=allow", func(h *plan.Host) { h.NoNamespaces, h.Gateway = true, true }},
	} {
		profile, host := f.load(t, "", c.flags)
		c.adjust(&host)
		other, plainHost := f.load(t, "", c.sameAs)
		if diff := changedLines(f.describe(t, other, plainHost), f.describe(t, profile, host)); len(diff) > 0 {
			t.Errorf("%q is not as %q: %q", c.flags, c.sameAs, diff)
		}
		p, err := plan.Make(profile, host)
		must(t, err)
		if p.Network.Mode != profiles.NetworkNone || profile.Network != profiles.NetworkNone {
			t.Errorf("%q: the plan's network is %s, and the profile's %s", c.flags, p.Network.Mode, profile.Network)
		}
	}
}

func TestSpecPlacesWhatTheSupervisorHolds(t *testing.T) {
	profile, host := newFixture(t).load(t, "", "")
	host.UID = 0 // for a remap
	p, err := plan.Make(profile, host)
	must(t, err)
	before, err := p.Spec(plan.Launch{})
	must(t, err)
	layer := mounts.Op{Kind: mounts.Overlay, Target: "/layer"}
	spec, err := p.Spec(plan.Launch{Layers: []mounts.Op{layer}, Session: true, SavedTmp: []string{"/var/tmp"}})
	must(t, err)
	saved := spec.Mounts[slices.IndexFunc(spec.Mounts, func(op mounts.Op) bool { return op.Target == "/var/tmp" })]
	if spec.Mounts[0].Target != layer.Target || saved.Kind != mounts.Tree || saved.ID != 1 || len(spec.Persistent) != 3 {
		t.Errorf("the first mount is %+v and /var/tmp is %+v; %v persist", spec.Mounts[0], saved, spec.Persistent)
	}
	if after, _ := p.Spec(plan.Launch{}); !reflect.DeepEqual(before, after) {
		t.Error("Spec has changed the plan")
	}
}

func TestStartFolderIsThePlans(t *testing.T) {
	f := newFixture(t)
	f.create(t, "$T/project/out", "-> ../other")
	f.create(t, "$T/other/in", "-> ../project/src")
	for _, c := range []struct{ profile, flags, from, dir, spelled string }{
		{"", "", "$T/project/src", "$T/project/src", "$T/project/src"},
		{"", "", "$T/other", "$T/project", "$T/project"},
		{"", "", "$T/project/out", "$T/project", "$T/project"},
		{"", "", "$T/other/in", "$T/project/src", "$T/other/in"},
		{"sealed", "", "$T/project", plan.HomeInside, plan.HomeInside},
		{"sealed", inLandlock + " net=host", "$T/project", "$T/state/homes/default/files", "$T/state/homes/default/files"},
	} {
		profile, host := f.load(t, c.profile, c.flags)
		host.Dir = f.expand(c.from)
		p, err := plan.Make(profile, host)
		must(t, err)
		start := plan.StartFolder(profile, host)
		if start.Dir != f.expand(c.dir) || start.Spelled != f.expand(c.spelled) || p.Dir != start.Dir ||
			!slices.Contains(p.Env, "PWD="+start.Spelled) || !slices.Contains(p.Env, "HOME="+start.Home) {
			t.Errorf("%+v: got %+v, and a plan with %s and %q", c, start, p.Dir, p.Env)
		}
	}
}
