package plan

import (
	"slices"
	"strings"
	"testing"

	"github.com/cordon/cordon/profiles"
)

func TestEnvironmentRules(t *testing.T) {
	at := func(layer int, kind profiles.EnvKind, name string) profiles.EnvRule {
		return profiles.EnvRule{Kind: kind, Name: name, Value: "set", Origin: profiles.Origin{Layer: layer}}
	}
	const keep, drop, set = profiles.EnvKeep, profiles.EnvDrop, profiles.EnvSet
	for name, c := range map[string]struct {
		rules []profiles.EnvRule
		want  string
	}{
		"secrets go":                   {nil, "A=1 CI_JOB=2"},
		"a pattern keeps no secret":    {[]profiles.EnvRule{at(1, keep, "CI_*")}, "A=1 CI_JOB=2"},
		"a name keeps a secret":        {[]profiles.EnvRule{at(1, keep, "CI_TOKEN")}, "A=1 CI_JOB=2 CI_TOKEN=3"},
		"the more specific wins":       {[]profiles.EnvRule{at(1, keep, "CI_*"), at(1, drop, "*")}, "CI_JOB=2"},
		"drop wins a tie":              {[]profiles.EnvRule{at(1, drop, "A"), at(1, keep, "A")}, "CI_JOB=2"},
		"the later layer wins":         {[]profiles.EnvRule{at(1, keep, "CI_TOKEN"), at(2, drop, "CI_*")}, "A=1"},
		"set replaces":                 {[]profiles.EnvRule{at(1, set, "A")}, "CI_JOB=2 A=set"},
		"a later drop undoes that set": {[]profiles.EnvRule{at(1, set, "A"), at(2, drop, "A")}, "CI_JOB=2"},
	} {
		p := planner{Plan: &Plan{}, Host: Host{Env: []string{"A=1", "CI_JOB=2", "CI_TOKEN=3"}}, profile: &profiles.Profile{Env: c.rules}}
		env := slices.DeleteFunc(p.environment(), func(variable string) bool { return variable == "PWD=" })
		if got := strings.Join(env, " "); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestMountVariable(t *testing.T) {
	for target, want := range map[string]string{
		"/data/": "DATA", "/mnt/notebook": "MOUNT_NOTEBOOK", "/mnt/my-set.2": "MOUNT_MY_SET_2", "/mnt/a/b": "",
		"/mnt": "", "/srv/data": "", "": "",
	} {
		if got := mountVariable(target); got != want {
			t.Errorf("mountVariable(%q) = %q, want %q", target, got, want)
		}
	}
}

func TestDroppedVariables(t *testing.T) {
	host := Host{Env: []string{"Z=1", "KEPT=1", "B_TOKEN=hunter2", "EMPTY_TOKEN=", "SET_TOKEN=hunter2"}}
	p := planner{Plan: &Plan{givenProfile: &profiles.Profile{}}, Host: host, profile: &profiles.Profile{Env: []profiles.EnvRule{
		{Kind: profiles.EnvDrop, Name: "Z*", Origin: profiles.Origin{Layer: 1, Source: "p.json", Line: 3}},
		{Kind: profiles.EnvSet, Name: "SET_TOKEN", Value: "x"},
	}}}
	p.Plan.Env = p.environment()
	var got []string
	for _, d := range p.DroppedVariables() {
		got = append(got, d.Name+": "+d.Reason+": "+d.Fix.String())
	}
	want := []string{"B_TOKEN: its name is that of a secret: --env B_TOKEN", "Z: env.drop Z* (p.json:3): --env Z"}
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
