package plan

import (
	"slices"
	"strings"
	"testing"

	"github.com/cordon/cordon/profiles"
)

func TestLooksSecret(t *testing.T) {
	for want, variables := range map[bool][]string{
		true: {
			"GITHUB_TOKEN=x", "npm_config__authToken=x", "PGPASSWORD=x", "AWS_SECRET_ACCESS_KEY=x", "API_KEY2=x",
			"MYSQL_PWD=x", "SENTRY_DSN=x",
			"OP_SESSION_me=x", "A=ghp_00000000000000000000", "A=-----BEGIN PRIVATE KEY-----", "A=Authorization: Bearer x",
			"A=postgres://me:x@db.test/a", "A=https://a.test,redis://:x@b.test",
		},
		false: {
			"PWD=/a", "OLDPWD=/a", "PATH=/bin", "KEYBOARD=us", "MONKEY=1", "GIT_AUTHOR_NAME=me",
			"TOKENIZERS_PARALLELISM=1", "SSH_AUTH_SOCK=/a",
			"GIT_CONFIG_KEY_0=a.b", "A=sk-short", "A=ssh://git@a.test:22/r", "A=https://a.test:8443/@scope",
		},
	} {
		for _, variable := range variables {
			if name, value, _ := strings.Cut(variable, "="); looksSecret(name, value) != want {
				t.Errorf("looksSecret(%s) = %v", variable, !want)
			}
		}
	}
}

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
