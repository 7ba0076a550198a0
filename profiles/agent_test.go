package profiles

import (
	"bytes"
	"os"
	"slices"
	"strings"
	"testing"
)

// loadAgent loads an agent with these files in the user's folder.
func loadAgent(t *testing.T, name string, files map[string]string) (*Profile, error) {
	t.Helper()
	dir := t.TempDir()
	if err := os.Mkdir(dir+"/profiles", 0o700); err != nil {
		t.Fatal(err)
	}
	for file, text := range files {
		if err := os.WriteFile(dir+"/"+file, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return Load(Request{Workspace: dir, ConfigDir: dir, Flags: []Flag{{Name: AgentFlag, Value: name}}})
}

func TestBuiltInAgentsLoadAndShowThemselves(t *testing.T) {
	for _, name := range builtinAgents {
		p, err := loadAgent(t, name, nil)
		if err != nil {
			t.Fatal(err)
		}
		if p.Agent.Name != name || p.Agent.Install == "" || p.Git != GitCommit || p.Network != NetworkAllow {
			t.Errorf("%s is %s", name, p.Show())
		}
		again, err := loadAgent(t, "copy", map[string]string{"profiles/agent-copy.json": string(p.Show())})
		if err != nil || !bytes.Equal(again.Show(), p.Show()) {
			t.Errorf("%s does not load as it is shown: %v", name, err)
		}
	}
}

func TestTheUserAndTheProjectHaveTheirSayOverAnAgent(t *testing.T) {
	p, err := loadAgent(t, "claude", map[string]string{
		"profiles/agent-claude.json": `{"agent": {"program": "/opt/claude", "args": ["--verbose"]}}`,
		settingsFile:                 `{"network": {"mode": "open"}}`,
		ProjectFile:                  `{"filesystem": {"git": "read-only"}}`,
	})
	if err != nil {
		t.Fatal(err)
	}
	if a := p.Agent; a.Program != "/opt/claude" || !slices.Contains(a.Args, "--verbose") || len(a.Keys) == 0 ||
		p.Network != NetworkOpen || p.Git != GitReadOnly {
		t.Errorf("got %s", p.Show())
	}
}

func TestBadAgentSections(t *testing.T) {
	for members, want := range map[string]string{
		`"state": ["/etc"]`:                       "not a plain path in the home",
		`"state": ["~/../x"]`:                     "not a plain path in the home",
		`"state": ["~/.a", "~/.a/b"]`:             `lies in "~/.a"`,
		`"state": [{"variable": "X"}]`:            `needs "path"`,
		`"state": [1]`:                            "a string or an object",
		`"settings": ["~/.ssh/id"]`:               "none of the agent's state folders",
		`"local": ["../x"]`:                       "not an entry of a folder",
		`"keys": ["KEY"]`:                         "has no hosts",
		`"keys": [{"name": "K", "hosts": ["*"]}]`: "not to a group",
		`"keys": [{"name": "K", "hosts": ["a.test"], "file": "~/x"}]`:       "none of the agent's state folders",
		`"state": ["~/.a"], "settings": [{"path": "~/.a/x.md", "set": {}}]`: "has no keys",
	} {
		_, err := loadAgent(t, "x", map[string]string{"profiles/agent-x.json": `{"agent": {"program": "x", ` + members + "}}"})
		if err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), "agent-x.json:1") {
			t.Errorf("%s: %v", members, err)
		}
	}
}

func TestAgentsTakeOnlyTheWaiversOfContainer(t *testing.T) {
	w := newWorld(t, files{settingsPath: `{"filesystem": {"write": ["/w"]}}`, minePath: `{"extends": "agent-codex"}`})
	for _, name := range builtinAgents {
		if got, want := w.load(AgentPrefix+name).Waive, w.load(Container).Waive; !slices.Equal(got, want) {
			t.Errorf("%s waives %v, want %v", name, got, want)
		}
	}
	if slices.ContainsFunc(w.load("mine").Paths, func(r PathRule) bool { return r.Path == "/w" }) {
		t.Error("a profile that extends an agent's has the grants of default")
	}
}
