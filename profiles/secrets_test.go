package profiles

import (
	"reflect"
	"slices"
	"strings"
	"testing"
)

func secretFlags(values ...string) (flags []Flag) {
	for _, value := range values {
		flags = append(flags, Flag{"secret", value})
	}
	return flags
}

func (w world) binds(p *Profile, mode NetworkMode, want string) {
	w.t.Helper()
	if got := strings.Join(p.Bindings(), " "); got != want || p.Network != mode {
		w.t.Errorf("got %q in mode %s, want %q in mode %s", got, p.Network, want, mode)
	}
}

func TestSecretFlagTakesHostsAsPeopleWriteThem(t *testing.T) {
	w := newWorld(t, nil)
	for flags, want := range map[string]string{
		"K@API.Example.com.":               "K@api.example.com",
		"K@a.test,b.test:8443|K@a.test|K":  "K@a.test K@b.test:8443",
		"K@a.test, b.test|L@a.test":        "K@a.test K@b.test L@a.test",
		"K@https://a.test/|K@wss://b.test": "K@a.test K@b.test",
		"K@*.example.co.uk":                "K@*.example.co.uk",
		"K@*.team.github.io|K@me.fly.dev":  "K@*.team.github.io K@me.fly.dev",
		"K@192.0.2.7|K@[2001:db8::80]:444": "K@192.0.2.7 K@[2001:db8::80]:444",
		"K@2001:db8::1:80":                 "K@2001:db8::1:80",
	} {
		w.binds(w.load("", secretFlags(strings.Split(flags, "|")...)...), NetworkAllow, want)
	}
	for flag, want := range map[string]string{
		"K@": "bound to a host", "K@a.test,": "bound to a host", "K@*": "bound to a host", "K@@github": "not to a group",
		"@a.test": "not a variable's name", "K@localhost:8080": "loopback", "K@127.0.0.1": "loopback",
		"K@http://a.test": "only ever added to HTTPS", "K@a.test:80": "only ever added to HTTPS",
		"K@https://a.test/v1": "write a.test", "K@a.test/v1": "write a.test", "K@a.test:*": "too wide", "K@10.0.0.0/8": "too wide",
		"K@*.com": "anybody", "K@*.co.uk": "anybody", "K@*.github.io": "anybody", "K@*.azure.com": "anybody",
		"K@*.s3.amazonaws.com": "anybody",
	} {
		w.refuses(w.request("", secretFlags(flag)...), "--secret: ", want)
	}
	for _, flag := range []string{"K=hunter2@a.test", "sk-hunter2@a.test", "K@me:hunter2@a.test"} {
		if _, err := Load(w.request("", secretFlags(flag)...)); err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: %v", flag, err)
		}
	}
}

func TestSecretsLayerAndShow(t *testing.T) {
	w := newWorld(t, files{
		settingsPath: `{"secrets": [{"name": "K", "hosts": ["a.test"], "from": {"command": ["vault", "", "a b"]}}, {"name": "L", "from": "env"}]}`,
		minePath:     `{"extends": "default", "secrets": [{"name": "K"}, {"name": "L", "from": "store"}]}`,
	})
	p := w.load("mine", secretFlags("K@b.test")...)
	w.write(files{"shown.json": string(p.Show())})
	for _, p := range []*Profile{p, w.load(w.path("shown.json"))} {
		w.binds(p, NetworkAllow, "K@a.test K@b.test")
		if k, l := p.Secret("K"), p.Secret("L"); k.From != FromCommand || !slices.Equal(k.Command, []string{"vault", "", "a b"}) ||
			l.From != FromStore || l.Bound() {
			t.Errorf("got %+v", p.Secrets)
		}
		policy := slices.DeleteFunc(p.Policy(), func(line string) bool { return !strings.HasPrefix(line, "secrets") })
		if want := []string{"secrets: K@a.test", "secrets: K@b.test"}; !reflect.DeepEqual(policy, want) {
			t.Errorf("the policy has %q", policy)
		}
	}
	for secret, want := range map[string]string{
		`"hosts": []`: "is empty", `"hosts": "a.test"`: "expected a list", `"hosts": ["*.com"]`: "too wide", `"host": "a.test"`: `write "hosts"`,
		`"from": "command"`: "unknown value", `"from": {}`: "names no program", `"from": {"command": [""]}`: "names no program",
		`"from": {"command": "gh auth token"}`: "expected a list", `"from": ["gh"]`: "a string or an object",
	} {
		w.write(files{minePath: `{"secrets": [{"name": "K", ` + secret + `}]}`})
		w.refuses(w.request("mine"), want)
	}
}

func TestABoundSecretTurnsOnOnlyANetworkThatWasNotTurnedOff(t *testing.T) {
	w := newWorld(t, files{settingsPath: `{"secrets": [{"name": "K", "hosts": ["a.test"]}]}`})
	w.binds(w.load(""), NetworkAllow, "K@a.test")
	w.binds(w.load("", Flag{"net", "none"}), NetworkNone, "K@a.test")
	w.binds(w.load("contained", secretFlags("L@b.test")...), NetworkOpen, "L@b.test")
	w.binds(w.load("read-only", secretFlags("L")...), NetworkNone, "")
	w.refuses(w.request("", Flag{"net", "none"}, Flag{"secret", "L@b.test"}), "leave one of the two out")
	w.write(files{projectPath: `{"network": {"mode": "none"}}`})
	w.binds(w.load(""), NetworkNone, "K@a.test")
}

func TestAProjectNeedsTrustForAnythingNewOfASecret(t *testing.T) {
	const settings = `{"secrets": [{"name": "K", "hosts": ["a.test"], "from": {"command": ["vault", "k"]}}, {"name": "PLAIN"}]}`
	for secret, want := range map[string]string{
		`"name": "NEW", "hosts": ["a.test"]`:               "NEW@a.test",
		`"name": "PLAIN", "hosts": ["a.test"]`:             "PLAIN@a.test",
		`"name": "K", "hosts": ["a.test", "b.test"]`:       "K@b.test",
		`"name": "K", "hosts": ["a.test:8443"]`:            "K@a.test:8443",
		`"name": "K", "from": "env"`:                       "K from env",
		`"name": "K", "from": {"command": ["vault", "x"]}`: `K from the command ["vault","x"]`,
	} {
		w := newWorld(t, files{settingsPath: settings, projectPath: `{"secrets": [{` + secret + `}]}`})
		w.refuses(w.request(""), "is not trusted", want)
		if p := w.load("ci"); len(p.Secrets) > 0 {
			t.Errorf("%s reaches another profile: %+v", secret, p.Secrets)
		}
		if granted := strings.Join(w.trust(), "\n"); !strings.Contains(granted, want) {
			t.Errorf("trusting %s says %q", secret, granted)
		}
		w.load("")
	}
	w := newWorld(t, files{settingsPath: settings, projectPath: settings})
	w.binds(w.load(""), NetworkAllow, "K@a.test")
}

func TestAStoredBindingCanOnlyBeNarrowed(t *testing.T) {
	w := newWorld(t, nil)
	stored := []string{"a.test", "*.wild.test:8443"}
	for flag, want := range map[string]string{
		"K": "K@*.wild.test:8443 K@a.test", "K@a.test:443": "K@a.test:443", "K@*.b.wild.test:8443": "K@*.b.wild.test:8443",
		"K@b.wild.test:8443": "K@b.wild.test:8443",
		"K@b.test":           "", "K@a.test,b.test": "", "K@a.test:8443": "", "K@*.a.test": "", "K@b.wild.test": "",
		"K@wild.test:8443": "", "K@notwild.test:8443": "", "K@a.test.b.test": "",
	} {
		p := w.load("", secretFlags(flag)...)
		err := p.BindStored("K", stored)
		if want == "" {
			w.wantError(err, "is bound to a.test, *.wild.test:8443")
		} else {
			w.must(err)
			w.binds(p, NetworkAllow, want)
		}
	}
	w.wantError(Secret{Name: "K"}.Within(stored), "is bound to")
}

func TestOnlyABoundSecretIsSaved(t *testing.T) {
	w := newWorld(t, nil)
	_, err := ToSave(w.request("", secretFlags("K")...))
	w.wantError(err, "NAME@HOST")
	flags, err := ToSave(w.request("", secretFlags("K@A.test,b.test")...))
	w.must(err)
	_, err = Save(w.request(""), flags)
	w.must(err)
	w.binds(w.load(""), NetworkAllow, "K@a.test K@b.test")
	w.binds(w.load("read-only"), NetworkNone, "")
	_, err = Forget(w.request(""), flags[:1])
	w.must(err)
	w.binds(w.load("ci"), NetworkAllow, "K@b.test")
}
