package profiles

import (
	"path"
	"slices"
	"strings"
	"testing"
)

const wholeLogin = `{"name": "l", "path": "~/.a/auth.json", "access": "t", "requests": ["GET api.test/v1/*"]}`

func loginWorld(t *testing.T, logins string) world {
	return newWorld(t, files{path.Dir(minePath) + "/agent-a.json": `{"agent": {
		"program": "a", "state": ["~/.a"], "settings": ["~/.a/config.json"], "logins": [` + logins + `]}}`})
}

func TestLoginEntriesOfOneNameAddUp(t *testing.T) {
	w := loginWorld(t, wholeLogin+`, {"name": "l", "access": "u", "refresh": "r", "url": "https://auth.test:8443/token",
		"requests": ["POST other.test/"], "json": true, "locks": ["$DIR.lock/", "$DIR/lock"]}`)
	p := w.load("", Flag{AgentFlag, "a"}, Flag{LoginFlag, "l"})
	l := p.Agent.Logins[0]
	if len(p.Agent.Logins) != 1 || l.Access != "u" || !l.JSON || p.Network != NetworkAllow ||
		!slices.Equal(l.Hosts(), []string{"api.test", "other.test", "auth.test:8443"}) {
		t.Errorf("got %+v in mode %s", p.Agent.Logins, p.Network)
	}
	if p := w.load("", Flag{AgentFlag, "a"}); p.Network != NetworkNone {
		t.Errorf("with no login lent, the mode is %s", p.Network)
	}
}

func TestABadLoginEntryIsRefused(t *testing.T) {
	for more, want := range map[string]string{
		`"name": "a_b"`:                                   "not a login's name",
		`"name": "other"`:                                 `needs "path"`,
		`"name": "l", "path": "~/b.json"`:                 "none of the agent's state folders",
		`"name": "l", "path": "~/.a/config.json"`:         "one of the settings",
		`"name": "l", "access": "a..b"`:                   "not a key",
		`"name": "l", "refresh": "r"`:                     "only one of",
		`"name": "l", "url": "http://auth.test/t"`:        "not a plain https",
		`"name": "l", "url": "https://me:pw@auth.test/t"`: "not a plain https",
		`"name": "l", "url": "https://localhost/t"`:       "loopback",
		`"name": "l", "requests": ["GET *.github.io/*"]`:  "anybody",
		`"name": "l", "locks": ["/tmp/lock"]`:             "not a lock",
		`"name": "l", "locks": ["$DIR/../lock"]`:          "not a lock",
		`"name": "l", "env": ["A"]`:                       "has no value",
	} {
		w := loginWorld(t, wholeLogin+", {"+more+"}")
		w.refuses(w.request("", Flag{AgentFlag, "a"}), want)
	}
}

func TestTheManualOnLoginsNamesEachKey(t *testing.T) {
	manual := string(readDoc(t, "logins.md"))
	for _, k := range keysOf("agent.logins") {
		if !strings.Contains(manual, "`"+k.name+"`") {
			t.Errorf("logins.md lacks `%s`", k.name)
		}
	}
	_, example, _ := strings.Cut(manual, "```jsonc\n")
	example, _, _ = strings.Cut(example, "```")
	w := newWorld(t, files{path.Dir(minePath) + "/agent-a.json": example})
	if p := w.load("", Flag{AgentFlag, "a"}); len(p.Agent.Logins) != 1 {
		t.Errorf("the example has %+v", p.Agent.Logins)
	}
}
