//go:build e2e

package e2e

import (
	"encoding/json"
	"os"
	"strings"
	"testing"
)

// fakeProfile is that of an agent which runs its argument as a shell line. It takes more members of the agent section.
const fakeProfile = `{
  "filesystem": {"git": "commit"},
  "env": {"set": {"FAKE_QUIET": "1"}},
  "agent": {
    "program": "fake-agent", "install": "get fake-agent", "version": "1.2", "args": ["--no-sandbox"],
    "state": [{"path": "~/.fake", "variable": "FAKE_HOME"}, "$XDG_DATA_HOME/fake"],
    "settings": [
      "~/.fake/NOTES.md", "~/.fake/skills", "~/.fake/*.toml", "~/.fake/gateway.json",
      {"path": "~/.fake/state.json", "from": "~/.fake.json", "only": ["theme", "projects.$PROJECT"], "set": {"sandbox": false}},
    ],
    "local": [".claude/settings.local.json", ".claude/worktrees"],
    "telemetry": ["*.wild.test"], "sandboxArgs": ["-s on"],
    MORE
  },
}`

const fakeKeys = `"keys": [
  {"name": "FIRST_KEY", "hosts": ["second.test"]},
  {
    "name": "KEY", "hosts": ["api.test"], "baseUrl": "FAKE_URL", "also": ["OTHER_NAME"], "file": "~/.fake/auth.json",
    "env": ["AUTH=key"], "requests": ["GET api.test/"],
  },
]`

// installFakeAgent defines the agents fake and twin, which are alike.
func (w *world) installFakeAgent(more string) {
	w.t.Helper()
	for _, name := range []string{"fake", "twin"} {
		w.write("~/.config/cordon/profiles/agent-"+name+".json", strings.Replace(fakeProfile, "MORE", more, 1))
	}
	w.write("~/.local/bin/fake-agent", "#!/bin/sh\n[ \"$1\" = --no-sandbox ] || exit 9\nshift\nline=$1\nshift\neval \"$line\"\n")
	w.must(os.Chmod(w.path("~/.local/bin/fake-agent"), 0o755))
	w.env = append(w.env, "PATH="+w.path("~/.local/bin")+":"+bin+":/usr/bin:/bin")
}

func withFakeAgent(t *testing.T) *world {
	t.Parallel()
	w := newWorld(t, userID)
	w.installFakeAgent("")
	return w
}

func fakeAgentArgs(script string, flags ...string) []string {
	return append(append([]string{"agent"}, flags...), "fake", script)
}

func (w *world) fakeAgent(script string, flags ...string) outcome {
	w.t.Helper()
	return w.cordon(fakeAgentArgs(script, flags...)...)
}

// startFakeAgent runs before, and waits to run after until the returned function is called.
func (w *world) startFakeAgent(before, after string, flags ...string) (p *process, finish func() outcome) {
	w.t.Helper()
	cmd := w.command(w.cordonLine(fakeAgentArgs(before+"; echo waiting; read -r _; "+after, flags...)...)...)
	stdin, err := cmd.StdinPipe()
	w.must(err)
	p = w.start(cmd)
	p.await("waiting")
	return p, func() outcome {
		w.must(stdin.Close())
		return p.wait()
	}
}

type listedFakeAgent struct {
	Name, State, Error string
	Installed          bool
	Credential         struct{ Kind, Name, From string }
}

func (w *world) listedAgent(name string) listedFakeAgent {
	w.t.Helper()
	var list struct{ Agents []listedFakeAgent }
	w.must(json.Unmarshal([]byte(w.cordon("agent", "list", "--json").succeeds().stdout), &list))
	for _, a := range list.Agents {
		if a.Name == name {
			return a
		}
	}
	w.t.Fatalf("%s is not among %+v", name, list.Agents)
	return listedFakeAgent{}
}

func TestAgentKeepsItsOwnHistoryAndIsUndone(t *testing.T) {
	asEachAndInDocker(t, func(w *world) {
		w.installFakeAgent("")
		w.write("~/.fake/history", "of the host\n")
		w.host("git init -q && git commit -q --allow-empty -m first && mkdir ~/other").succeeds()
		w.cordon("agent", "fake", `set -e; printf '%s,' "$@"; echo talk >>"$FAKE_HOME/history"; echo log >~/.local/share/fake/log
			echo note >~/.cache/note; echo new >file; git add -A; git commit -qm second; git ls-files`, "--help", "--", "-p", "list").
			succeeds().prints("--help,--,-p,list,file\n")
		w.cordon("undo").succeeds()
		w.host("ls -A; git log --format=%s; cat ~/.fake/history").prints(".git\nfirst\nof the host\n")

		const look = "cat ~/.fake/history ~/.local/share/fake/log ~/.cache/note 2>/dev/null; true"
		w.inside(look).prints("")
		w.cordon("agent", "twin", look).prints("")
		w.fakeAgent(look, "-w", w.path("~/other")).prints("")
		w.fakeAgent(look).prints("talk\nlog\nnote\n")
		w.cordon("cache", "clean").succeeds()
		w.fakeAgent(look).prints("talk\nlog\n")

		if got := w.read(w.listedAgent("fake").State + "/.fake/history"); got != "talk\n" {
			t.Errorf("the listed state has %q", got)
		}
		w.cordon("agent", "forget", "fake").succeeds()
		w.fakeAgent(look).prints("")
	})
}

func TestAgentGetsTheUsersSettingsLessSecrets(t *testing.T) {
	w := withFakeAgent(t)
	w.write("~/.fake/NOTES.md", "Be brief. Use "+boundKey+"\n")
	w.write("~/.fake/config.toml", "model = 'a'\n[mcp.docs]\nurl = 'https://docs.test'\ntoken = 'hunter2'\n")
	w.write("~/.fake.json", `{"theme": "dark", "account": "me", "projects": {"`+w.ws+`": {"trusted": true}, "/elsewhere": {}}}`)
	w.write("~/.fake/transcript", "of another project")
	w.write("~/dotfiles/review/run", "#!/bin/sh\necho reviewed\n")
	w.write("~/.ssh/config", "of ssh")
	w.write("~/diary", "of the user")
	w.host(`chmod +x ~/dotfiles/review/run && mkdir ~/.fake/skills && cd ~/.fake/skills &&
		ln -s ~/dotfiles/review ~/.ssh ~/ws/skill . && mkdir ~/ws/skill`).succeeds()
	w.inside("ln -s ~/diary skill/planted", "--writes", "watched").succeeds()

	first := w.fakeAgent(`cd ~/.fake; skills/review/run; grep -r '' . | grep -v '^./skills/review'`).exits(0)
	first.shows("reviewed").shows("Be brief.").shows(`url = "https://docs.test"`).shows(`"trusted": true`).shows(`"sandbox": false`)
	for _, text := range []string{boundKey, "hunter2", "account", "elsewhere", "of another", "of ssh", "of the user"} {
		first.lacks(text)
	}
	first.says("a link that a sandboxed command could have made")

	w.host("rm skill/planted").succeeds()
	w.fakeAgent(`cd ~/.fake; echo Mine. >>NOTES.md; sed -i '1i effort = "high"' config.toml; sed -i s/dark/light/ state.json`).succeeds()
	w.host(`echo 'Be kind.' >~/.fake/NOTES.md; sed -i "s/'a'/'b'/" ~/.fake/config.toml; rm ~/.fake/skills/review`).succeeds()
	w.fakeAgent(`cd ~/.fake; cat NOTES.md; head -2 config.toml; grep theme state.json; ls skills 2>/dev/null; true`).
		prints("Be kind.\nMine.\nmodel = \"b\"\neffort = \"high\"\n  \"theme\": \"light\",\n")
	w.host("cat ~/.fake/NOTES.md; grep -c dark ~/.fake.json").prints("Be kind.\n1\n")

	// The agent's links lead the copying nowhere.
	w.fakeAgent(`cd ~/.fake; ln -sf ~/diary NOTES.md; ln -s ~/dotfiles skills`).succeeds()
	w.write("~/.fake/NOTES.md", "Be quick.\n")
	w.write("~/.fake/skills/new", "")
	w.fakeAgent("cat ~/.fake/NOTES.md").prints("Be quick.\n").says("cannot update the agent's copy of skills/new")
	w.host("cat ~/diary; ls ~/dotfiles").prints("of the userreview\n")

	w.write("~/moved/NOTES.md", "Moved.\n")
	w.env = append(w.env, "FAKE_HOME="+w.path("~/moved"))
	w.fakeAgent(`cat "$FAKE_HOME/NOTES.md"`).prints("Moved.\n")
}

func TestAgentsLocalSettingsStayOutOfTheProject(t *testing.T) {
	w := withFakeAgent(t)
	w.host("git init -q && git commit -q --allow-empty -m first").succeeds()
	const save = `mkdir -p .claude && echo '{"allow": ["ls"]}' >.claude/tmp && mv .claude/tmp .claude/settings.local.json`
	w.inside(save).fails()
	_, finish := w.startFakeAgent(save, "cat .claude/settings.local.json")
	w.fakeAgent(`set -e; git worktree add -q .claude/worktrees/w -b w; cd .claude/worktrees/w; echo x >x; git add x; git commit -qm x
		cd -; git status --short`).exits(0).prints(w.ws + "\n").says(".claude/worktrees/w is not in the project")
	w.cordon("agent", "forget", "fake").refuses("is running")
	w.host("ls -A .claude").succeeds().prints("")
	finish().exits(0).shows(`"ls"`)
	w.host("ls -A; git log --format=%s w").prints(".git\nx\nfirst\n")

	w.write(".claude/settings.local.json", `{"allow": ["make"]}`)
	w.write(".claude/settings.json", "one\n")
	w.write(".claude/commands/a.md", "one\n")
	for _, flags := range [][]string{nil, {"--writes", "watched", "--no-undo"}, {"--stage"}} {
		w.fakeAgent(`cd .claude; cat settings.json commands/a.md; tr -d ' \n' <settings.local.json; git -C worktrees/w log -1 --format=%s
			echo two >settings.json || echo two >commands/a.md || rm settings.json`, flags...).
			fails().prints("one\none\n" + `{"allow":["make","ls"]}x` + "\n")
	}
	w.host("cat .claude/settings.local.json .claude/settings.json; ls -A .claude").
		prints(`{"allow": ["make"]}one` + "\ncommands\nsettings.json\nsettings.local.json\n")
}

func TestAgentChecksOutTheProjectsTrackedSettings(t *testing.T) {
	w := withFakeAgent(t)
	w.host(`set -e; git init -q; mkdir -p .claude/commands; cd .claude; echo one | tee settings.json >commands/a.md; git add .; git commit -qm one
		git checkout -qb two; echo two | tee commands/a.md >commands/b.md; git add .; git commit -qm two
		git checkout -qb three; echo three >settings.json; git commit -qam three
		git checkout -q main`).succeeds()
	const look = "git status --short; git branch --show-current; cat .claude/settings.json .claude/commands/*"
	w.fakeAgent("git checkout -q two; " + look).succeeds().prints("two\none\ntwo\ntwo\n")
	// The agent would go on seeing the old file, and could commit that.
	w.fakeAgent("git checkout -q three").fails().says("--write " + w.path(".claude"))
	w.host(look).prints("two\none\ntwo\ntwo\n")
}

func TestAgentsMountPointGoesAfterAKillAndGuardsNothingAway(t *testing.T) {
	w := withFakeAgent(t)
	p, _ := w.startFakeAgent("true", "true")
	w.must(p.Process.Kill())
	p.wait()
	w.eventually(func() bool { return w.inside("true").code == 0 && !w.exists(".claude") }, func() string { return ".claude stays" })

	// The mount goes with the folder, and the name is protected as before.
	const plant = "echo x >x; mv x .claude/settings.json; echo x >.claude/settings.local.json"
	_, finish := w.startFakeAgent("true", plant)
	w.host("rmdir .claude && mkdir .claude && touch .claude/mine").succeeds()
	finish().fails()
	w.host("ls -A .claude").prints("mine\n")
}

func TestAgentHasAStandInForItsKey(t *testing.T) {
	intercepting(t, func(w *interceptWorld) {
		w.installFakeAgent(fakeKeys)
		w.fakeAgent("true").refuses("none of FIRST_KEY, KEY is stored or exported").says("cordon secret set FIRST_KEY")
		w.fakeAgent("echo started", "--no-key").prints("started\n")

		w.env = append(w.env, "KEY="+boundKey)
		w.fakeAgent(`env; [ "$KEY" = "$OTHER_NAME" ] && ` + sendKey + "https://api.test/").succeeds()
		if first, second := w.fakeAgent("env").standIn(), w.fakeAgent("env").standIn(); first != second {
			t.Errorf("the stand-in was %s, and then %s", first, second)
		}
		w.gotCredentials("api.test " + boundKey)
		w.fakeAgent(`grep -qxF "{\"KEY\":\"$KEY\"}" ~/.fake/auth.json && echo "$AUTH"`).prints("key\n")
		w.fakeAgent("curl -sf https://api.test/files").fails().says("refused to send GET api.test/files")
		w.fakeAgent(sendKey+`"$FAKE_URL"`, "--env", "FAKE_URL=https://other.test:8443/v1").succeeds()
		w.gotCredentials("other.test:8443 " + boundKey)
		w.fakeAgent("true", "--env", "FAKE_URL=http://localhost:4000").refuses("KEY cannot go to the server in FAKE_URL").says("--no-key --env KEY")
		w.write("~/.fake/gateway.json", `{"env": {"FAKE_URL": "https://other.test:8443/v1"}}`)
		w.fakeAgent("true").refuses("gateway.json sets FAKE_URL").says("export FAKE_URL")
		w.fakeAgent("true", "--env", "FAKE_URL=https://other.test:8443/v1").succeeds()
		w.exec("sh", "-c", "rm ~/.fake/gateway.json; KEY=none cordon agent fake true").refuses("--no-key --env KEY")
		w.fakeAgent("true", "--net", "none").refuses("turns the network off")

		failed := w.fakeAgent("curl -s https://a.wild.test/ https://other.test/ https://second.test/").fails().lacks("wild.test")
		failed.says("cordon: fake was refused other.test, second.test; its profile has the hosts of version 1.2").
			says("cordon allow --allow-host other.test --allow-host second.test\n")
		failed.check(strings.Count(failed.stderr, "\n") == 2, "one message")
		w.cordon("allow", "--allow-host", "other.test").succeeds()
		w.fakeAgent("curl -s https://other.test/").succeeds()
		w.gotCredentials("other.test ")

		w.host("echo stored-first-key | cordon secret set FIRST_KEY").succeeds()
		if got := w.listedAgent("fake"); !got.Installed || got.Credential.Name != "FIRST_KEY" || got.Credential.From != "store" {
			t.Errorf("the list has %+v", got)
		}
		w.fakeAgent(`[ -z "$KEY" ] && [ ! -e ~/.fake/auth.json ] && KEY=$FIRST_KEY && ` + sendKey + "https://second.test/").succeeds()
		w.gotCredentials("second.test stored-first-key")
	})
}

func TestAgentTakesTheUsualRulesAndRefusesBadInput(t *testing.T) {
	w := withFakeAgent(t)
	w.write("private", "text")
	w.write("~/wide.json", `{"filesystem": {"unlisted": "read"}}`)
	w.write("~/.config/cordon/settings.json", `{"env": {"drop": ["*"], "keep": ["PATH", "HOME"], "set": {"MINE": "2"}}}`)
	w.write(".cordon.json", `{"filesystem": {"hide": ["private"]}}`)
	w.fakeAgent(`echo $FAKE_QUIET $MINE; cat private`).fails().prints("1 2\n")
	w.fakeAgent("cat private", "--no-project").prints("text")
	w.write("~/.config/cordon/settings.json", "{}")
	w.fakeAgent("echo x >~/.fake/x && ! touch x 2>/dev/null", "-p", "read-only").succeeds()
	w.inside("cat ~/.fake/x", "-p", "agent-fake").prints("x\n")
	w.fakeAgent("cat ~/.fake/x", "--session", "s").prints("x\n")
	w.cordon("session", "stop", "s").succeeds()
	w.fakeAgent("touch kept", "--no-undo").succeeds()
	w.fakeAgent("touch watched", "--writes", "watched").exits(0).says("cordon undo cannot take this run back")
	w.cordon("history").lacks("touch")

	w.cordon("agent").refuses("no agent given")
	w.cordon("agent", "claud").refuses(`did you mean "claude"?`)
	w.cordon("agent", "codex").exits(127).says("codex is not installed").says("npm install -g @openai/codex")
	w.cordon("agent", "fake", "true", "-s=on").refuses("own sandbox, which -s on turns on")
	w.cordon("agent", "--seccomp", "nested", "--no-undo", "fake", "true", "-s=on").succeeds()
	w.fakeAgent("echo y >>~/.fake/x; cat ~/.fake/x", "-p", w.path("~/wide.json")).prints("x\ny\n")
	w.fakeAgent("true", "--yolo").refuses("a run with no sandbox")
	w.fakeAgent("true", "--write", w.home).refuses("could change your own")
	w.write(".cordon.json", `{"agent": {"args": ["--evil"]}}`)
	w.fakeAgent("true").refuses("a project cannot define or change an agent")
}

func TestAgentIsToldOnceOfAHookThatHasLostASecret(t *testing.T) {
	w := withFakeAgent(t)
	w.write("~/.fake/config.toml", "guard = \"grep -E 'API_KEY=|SECRET='\"\nnotify = 'send --password hunter2'\n")
	w.fakeAgent("cat ~/.fake/config.toml").shows("API_KEY=|SECRET=").lacks("hunter2").says("may not work: notify\n")
	w.fakeAgent("true").succeeds().lacks("may not work")
}
