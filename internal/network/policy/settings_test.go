package policy

import (
	"slices"
	"strings"
	"testing"
)

func TestMirrorSettingsHoldNoCredentials(t *testing.T) {
	user := userWith(t, map[string]string{
		".npmrc": "registry=https://me:pw@${HOST}/npm/\n@me:registry = \"https://b.test/${TOKEN}\"\n//a.test/:_authToken=pw\n" +
			"@odd:registry=https://me:12/pw@c.test/\n",
		".config/pip/pip.conf": "[global]\nindex_url: https://me:pw@c.test/simple?key=pw\nextra-index-url =\n  http://pw@d.test:8080/x\n  https://e.test/\n" +
			"trusted-host = d.test:8080\n[install]\nproxy = http://me:pw@no.test\n",
	}, "HOST=a.test", "TOKEN=pw", "GOPROXY=https://me:pw@f.test|https://g.test,direct", "UV_INDEX=x=https://me:pw@h.test/simple", "DOCS=https://no.test")
	hidden := func(string) bool { return true }
	secret := func(name, _ string) bool { return name == "TOKEN" }

	got := MirrorSettings(rules(t, "@registries"), user, hidden, secret)
	want := []string{
		"GOPROXY=https://f.test|https://g.test,direct", "UV_INDEX=x=https://h.test/simple",
		"PIP_INDEX_URL=https://c.test/simple", "PIP_EXTRA_INDEX_URL=http://d.test:8080/x https://e.test/",
		"PIP_TRUSTED_HOST=d.test:8080",
	}
	if !slices.Equal(got.Env, want) || got.Npmrc != "registry=https://a.test/npm/\n@me:registry=https://b.test/\n" {
		t.Errorf("got %q", got)
	}
	if got := MirrorSettings(rules(t, "@registries"), user, func(string) bool { return false }, secret); got.Npmrc != "" || !slices.Equal(got.Env, want[:2]) {
		t.Errorf("with the files in sight: %q", got)
	}
	if got := MirrorSettings(rules(t, "@npm"), user, hidden, secret); got.Npmrc+strings.Join(got.Env, "") != "" {
		t.Errorf("without @registries: %q", got)
	}
}
