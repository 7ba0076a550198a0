package profiles

import (
	"slices"
	"strings"
	"testing"
	"time"
)

// policyBeyondDefault gives the lines of p's policy that the default's lacks.
func (w world) policyBeyondDefault(p *Profile) string {
	plain, err := Load(Request{Workspace: w.path("ws"), NoProject: true})
	w.must(err)
	usual := plain.Policy()
	return w.short(strings.Join(slices.DeleteFunc(p.Policy(), func(line string) bool { return slices.Contains(usual, line) }), "; "))
}

func TestEveryKeyReachesItsField(t *testing.T) {
	w := newWorld(t, files{minePath: everyKey})
	p := w.load("mine")
	if want := (Limits{Memory: 1_500_000_000, TmpSize: 1 << 20, CPUs: 0.5, Processes: 64, Idle: time.Hour}); p.Limits != want {
		t.Errorf("limits are %+v", p.Limits)
	}
	c := p.Commands
	if c.Allow[0].Prefix != "make" || c.Ask[0].Prefix != "git push" || c.Deny[0].Prefix != "npm publish" || c.PerTurn != 10 || c.Background ||
		p.Secrets[0].Name != "KEY" || p.Approval != ApprovalUntrusted || p.Home != "h" || p.Image != "debian:12" ||
		p.Runtimes["kata"] != "/opt/kata" || p.FileTools != FileToolsSandbox {
		t.Errorf("got %+v", p)
	}
	w.write(files{"shown.json": string(p.Show())})
	if again := w.load(w.path("shown.json")); w.policyBeyondDefault(again) != w.policyBeyondDefault(p) || again.Limits != p.Limits || again.Secret("KEY") == nil {
		t.Errorf("%s loads as %s", p.Show(), again.Show())
	}
	p = w.load("")
	if p.Limits != (Limits{Idle: 30 * time.Minute}) || !p.Commands.Background || p.FileTools != FileToolsWorkspace ||
		p.Approval != ApprovalOnRequest || p.ApprovalOrigin != (Origin{}) || strings.Contains(string(p.Show()), "approval") {
		t.Errorf("the defaults are %+v", p)
	}
}

func TestSizes(t *testing.T) {
	for text, want := range map[string]int64{
		"2GiB": 2 << 30, "512M": 512 << 20, "512m": 512 << 20, "512Mi": 512 << 20, "1.5GB": 1_500_000_000, "1.5 gib": 3 << 29,
		"1048577": 1048577, "4096B": 4096, "1T": 1 << 40, "G": 0, "1X": 0, "1GG": 0, "1e9": 0, "1.2.3M": 0,
	} {
		if got := size(text); got != want || size(sizeText(got)) != want {
			t.Errorf("%q is %d, shown as %q; want %d", text, got, sizeText(got), want)
		}
	}
}

func TestAnUntrustedProjectOnlyTightensWhatTheSettingsSay(t *testing.T) {
	const limits = `{"limits": {"memory": "1G", "cpus": 2, "processes": 9, "tmpSize": "1G"}, "commands": {"perTurn": 5, "background": false}}`
	for _, c := range []struct{ settings, project, gives string }{
		{`{}`, `{"limits": {"memory": "1G"}, "commands": {"ask": ["a"], "deny": ["b"], "background": false}}`, "commands.ask: a; commands.background: false; commands.deny: b; limits.memory: 1GiB"},
		{`{"limits": {"cpus": 2}}`, `{"limits": {"cpus": 1.5}}`, "limits.cpus: 1.5"},
		{`{}`, `{"approval": "untrusted", "home": "", "image": ""}`, "approval: untrusted"},
		{`{}`, `{"approval": "never"}`, "approval: never"},
		{limits, `{"limits": {"memory": "1025M"}}`, ""},
		{limits, `{"limits": {"cpus": 2.5}}`, ""},
		{limits, `{"limits": {"processes": 10}}`, ""},
		{limits, `{"limits": {"tmpSize": "2G"}}`, ""},
		{limits, `{"commands": {"perTurn": 6}}`, ""},
		{limits, `{"commands": {"background": true}}`, ""},
		{`{}`, `{"limits": {"idle": "31m"}}`, ""},
		{`{}`, `{"commands": {"allow": ["make"]}}`, ""},
		{`{}`, `{"secrets": [{"name": "KEY"}]}`, ""},
		{`{}`, `{"filesystem": {"fileTools": "sandbox"}}`, ""},
		{`{}`, `{"home": "bank"}`, ""},
		{`{}`, `{"image": "mine"}`, ""},
		{`{"home": "a"}`, `{"home": ""}`, ""},
		{`{}`, `{"engine": "landlock"}`, ""},
		{`{}`, `{"engine": "runc"}`, ""},
		{`{"engine": "runsc"}`, `{"engine": "namespaces"}`, ""},
		{`{"approval": "untrusted"}`, `{"approval": "never"}`, ""},
		{`{"approval": "untrusted"}`, `{"approval": "on-request"}`, ""},
		{`{"approval": "never"}`, `{"approval": "on-request"}`, ""},
		{`{"approval": "never"}`, `{"approval": "untrusted"}`, ""},
	} {
		t.Run(c.project, func(t *testing.T) {
			w := newWorld(t, files{settingsPath: c.settings, projectPath: c.project})
			if c.gives == "" {
				w.refuses(w.request(""), "would widen")
				w.trust()
			}
			if got := w.policyBeyondDefault(w.load("")); c.gives != "" && got != c.gives {
				t.Errorf("got %q, want %q", got, c.gives)
			}
		})
	}
}

func TestOnlyTheUserNamesRuntimes(t *testing.T) {
	const runtimes = `{"runtimes": {"kata": "/opt/kata"}}`
	w := newWorld(t, files{settingsPath: runtimes, minePath: `{"engine": "kata"}`})
	w.must(Validate(w.request("mine")))
	if got := w.policyBeyondDefault(w.load("mine")); got != "engine: kata; runtimes: kata=/opt/kata" {
		t.Errorf("got %q", got)
	}
	for _, project := range []string{runtimes, `{"extends": "base.json"}`} {
		w.write(files{projectPath: project, "ws/base.json": runtimes})
		_, err := Trust(w.request(""))
		w.wantError(err, "a project cannot name a runtime")
		w.refuses(w.request("read-only"), "a project cannot name a runtime")
	}
}

func TestPolicyIsTheSameForTwoSpellings(t *testing.T) {
	w := newWorld(t, files{"a.json": "F", "b.json": "F", "c.json": "G", minePath: `{
		"filesystem": {"write": ["../lib", "./"], "hide": ["**/*.pem"], "read": ["~/d/"]}, "network": {"allow": ["B.test", "a.test"]},
		"limits": {"memory": "1024M", "timeout": "1s", "idle": "1s"}, "env": {"keep": ["A"]}, "secrets": [{"name": "K"}]}`})
	flags := []Flag{
		{"allow-host", "a.test"},
		{"allow-host", "b.test"},
		{"write", w.path("lib")},
		{"hide", w.path("ws") + "/**/*.pem"},
		{"read", w.path("home/d")},
		{"memory", "1GiB"},
		{"seccomp", w.path("b.json")},
	}
	first := w.load("mine", Flag{"seccomp", w.path("a.json")})
	if second := w.load("", flags...); !slices.Equal(first.Policy(), second.Policy()) {
		t.Errorf("%q\ndiffers from\n%q", first.Policy(), second.Policy())
	}
	if other := w.load("mine", Flag{"seccomp", w.path("c.json")}); slices.Equal(first.Policy(), other.Policy()) {
		t.Error("another filter is the same policy")
	}
	const want = "filesystem.hide: ws/**/*.pem; filesystem.read: home/d; filesystem.write: lib; limits.memory: 1GiB; network.allow: a.test; network.allow: b.test; network.mode: allow"
	if got := w.policyBeyondDefault(w.load("mine")); got != want {
		t.Errorf("got  %q\nwant %q", got, want)
	}
}
