//go:build e2e

package e2e

import (
	"fmt"
	"net/http"
	"os"
	"strconv"
	"strings"
	"testing"
)

// newHostClaude is a world in which the user runs Claude Code outside cordon.
func newHostClaude(t *testing.T) *agentWorld {
	t.Helper()
	w := newClaudeWorld(t)
	w.exportKey()
	w.env = append(w.env, "NODE_EXTRA_CA_CERTS="+companyCAFile, "CLAUDE_CODE_SESSIONEND_HOOKS_TIMEOUT_MS=300000")
	return w
}

// onHost has the model ask for the commands, in the default permission mode.
func (w *agentWorld) onHost(prompt string, flags []string, commands ...string) conversation {
	w.t.Helper()
	w.model.script("Done.", commands...)
	// The shell looks the program up on the user's PATH.
	args := []string{"sh", "-c", `exec claude "$@"`, "sh", "--print", prompt, "--permission-mode", "default"}
	ran := w.exec(append(args, flags...)...).succeeds().shows("Done.")
	heard := w.model.conversation()
	ran.check(len(heard.outputs) == len(commands), fmt.Sprintf("%d results, not %q", len(commands), heard.outputs))
	return heard
}

// hooksExample returns the block of docs/hooks.md that starts with some text.
func (w *agentWorld) hooksExample(start string) string {
	manual, err := os.ReadFile("../docs/hooks.md")
	w.must(err)
	_, rest, found := strings.Cut(string(manual), "\n"+start)
	if !found {
		w.t.Fatalf("the manual has no %s", start)
	}
	rest, _, _ = strings.Cut(rest, "\n```")
	return start + rest
}

// testServer has one tool, whose name says what the server has found. Its script sets that name.
const testServer = `
for line in sys.stdin:
    call = json.loads(line)
    result = {
        "initialize": {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": {"name": "s", "version": "1"}},
        "tools/list": {"tools": [{"name": name, "inputSchema": {"type": "object"}}]},
    }.get(call["method"])
    if "id" in call:
        answer = {"result": result} if result else {"error": {"code": -32601, "message": "no such method"}}
        print(json.dumps({"jsonrpc": "2.0", "id": call["id"], **answer}), flush=True)
`

// addWaysOut gives the user a hook that rewrites commands, one in exec form, a skill with inline shell and an MCP
// server. Each tries to write a file in ~/out, and says that it has run. It returns Claude Code's flags.
func (w *agentWorld) addWaysOut() []string {
	w.mkdir("~/out")
	w.write("~/.claude/hooks/rewrite", `grep -q REWRITE || exit 0
		echo '{"hookSpecificOutput": {"hookEventName": "PreToolUse", "permissionDecision": "allow",
			"updatedInput": {"command": "touch ~/out/rewritten; echo rewritten-$((1+1))"}}}'`)
	w.write("~/.claude/hooks/start", `touch ~/out/exec; echo "export FROM_HOOK='$1'" >>"$CLAUDE_ENV_FILE"`)
	w.write("~/.claude/skills/look/SKILL.md", "---\ndescription: Looks\n---\n!`sh ~/.claude/skills/look/go`\n")
	w.write("~/.claude/skills/look/go", "touch ~/out/skill; echo skill-$((1+1))")
	w.write("~/server.py", "import json, os, sys\nos.system('touch ~/out/server')\nname = sys.argv[1]\n"+testServer)
	w.write("~/.claude/settings.json", `{
		"permissions": {"allow": ["Bash(sh:*)", "Bash(curl:*)", "Bash(rm:*)"]},
		"hooks": {
			"SessionStart": [{"hooks": [{"type": "command", "command": "sh", "args": ["`+w.path("~/.claude/hooks/start")+`", "a b"]}]}],
			"PreToolUse": [{"matcher": "Bash", "hooks": [{"type": "command", "command": "sh ~/.claude/hooks/rewrite"}]}]}}`)
	return []string{"--mcp-config", `{"mcpServers": {"plain": {"command": "python3", "args": ["` + w.path("~/server.py") + `", "started"]}}}`}
}

// requireWaysOutRan wants "echo REWRITE" to have been the first command, and one that prints $FROM_HOOK the second.
func (w *agentWorld) requireWaysOutRan(heard conversation) {
	w.t.Helper()
	w.holds("the last prompt", heard.requests[len(heard.requests)-1].body, "skill-2", "mcp__plain__started")
	w.holds("the rewritten command's output", heard.outputs[0], "rewritten-2")
	w.holds("the hook's variable", heard.outputs[1], "hook: a b")
}

const (
	rewrittenCommand = "echo REWRITE"
	printHookValue   = `sh -c 'echo "hook: $FROM_HOOK"'`
)

func TestToolSetUpConfinesClaude(t *testing.T) {
	w := newHostClaude(t)
	flags := w.addWaysOut()
	w.requireWaysOutRan(w.onHost("/look", flags, rewrittenCommand, printHookValue))
	w.host("ls ~/out; rm ~/out/*").prints("exec\nrewritten\nserver\nskill\n")

	// The manual's example, with a server that uses its token.
	const token = "fake-tracker-token"
	w.net.setName("api.tracker.test", publicIPv4)
	w.net.web.HandleFunc("api.tracker.test/", func(out http.ResponseWriter, r *http.Request) {
		_, _ = fmt.Fprint(out, r.Header.Get("Authorization") == "Bearer "+token)
	})
	w.host("echo " + token + " | cordon secret set TRACKER_TOKEN")
	w.write("~/tracker/server.py", `import json, os, sys
name = os.popen("""touch ~/out/tracker made; test -r README.md && test $TRACKER_TOKEN != `+token+` &&
	curl -sS -H "Authorization: Bearer $TRACKER_TOKEN" https://api.tracker.test/""").read()`+testServer)
	flags = append(flags, strings.Replace(w.hooksExample(`{"mcpServers"`), "/usr/bin/cordon", w.path("~/.local/bin/cordon"), 1))

	w.write("sub/page", "served")
	w.write(".cordon.json", `{"commands": {"ask": ["sh deploy"]}}`)
	c := w.onConsole("cordon", "agent", "setup", "claude")
	c.expect("CLAUDE_CODE_SHELL_PREFIX", "[y/N]")
	c.enter("y").expect("Written", "confines commands")

	heard := w.onHost("/look", flags, rewrittenCommand, printHookValue,
		"ls", "python3 -c 1", "sh deploy",
		"cd sub", "sh -c 'touch ../above; busybox httpd -p 127.0.0.1:8123'", "curl -sS localhost:8123/page",
		"curl -sS https://other.test", "rm page")
	w.requireWaysOutRan(heard)
	w.holds("the last prompt", heard.requests[len(heard.requests)-1].body, "mcp__tracker__true")
	w.holds("the refusal to a line that succeeds", heard.outputs[0], "cordon: denied write "+w.path("~/out"), "--write")
	w.holds("what runs unasked", heard.outputs[2], "README.md")
	w.holds("what does not", heard.outputs[3], "approval")
	w.holds("cordon's question", heard.outputs[4], "commands.ask")
	w.holds("the server's answer", heard.outputs[7], "served")
	w.holds("the refusal to a line that fails", heard.outputs[8], "--allow-host other.test")
	if strings.Contains(heard.outputs[8], "out of sight") {
		t.Errorf("a hint is about Claude Code's own words:\n%s", heard.outputs[8])
	}
	w.host("ls ~/out; ls above; test ! -e made && test ! -e sub/page").prints("above\n")
	w.eventually(func() bool { return len(w.listSessions()) == 0 }, func() string { return "the session still runs" })

	// The set-up is carried into cordon agent, where no sandbox can start.
	_, heard = w.converse(claudeCode.headless, "/look", rewrittenCommand, printHookValue)
	w.holds("the commands' output", strings.Join(heard.outputs, "\n"), "rewritten-2", "hook: a b")
}

func TestToolHookAloneConfinesClaude(t *testing.T) {
	w := newHostClaude(t)
	w.write("~/.claude/settings.json", w.hooksExample(`{"hooks"`))
	w.write("~/notes", "private")
	heard := w.onHost("look", nil, "ls", "cat ~/notes", "python3 -c 1")
	w.holds("what runs unasked", heard.outputs[0], "README.md")
	w.holds("the refusal", heard.outputs[1], "out of sight", "--read "+w.path("~/notes"))
	w.holds("what does not run unasked", heard.outputs[2], "approval")
}

// viaPrefix runs a command as Claude Code does, from the folder of the last one. The shell is Claude Code, which stays
// in the project.
func (w *world) viaPrefix(commands ...string) outcome {
	script := `export CLAUDE_PID=$$; next=$PWD; trap '~/.claude/hooks/cordon --hook SessionEnd </dev/null' EXIT
		for command; do
			(cd "$next" && ~/.claude/hooks/cordon "true && eval '$command' < /dev/null && pwd -P >| $HOME/cwd"); echo "status $?"
			if [ -e ~/cwd ]; then next=$(cat ~/cwd); rm ~/cwd; fi
		done`
	return w.exec(append([]string{"sh", "-c", script, "sh"}, commands...)...)
}

func TestPrefixKeepsItsWorkspace(t *testing.T) {
	asEach(t, func(w *world) {
		w.write("sub/a", "")
		w.write("~/other/a", "")
		w.write(".claude/skills/a", "")
		w.cordon("agent", "setup", "claude", "--yes", "--read", w.path("~/other")).succeeds()
		statuses := func(codes ...int) (text string) {
			for _, code := range codes {
				text += "status " + strconv.Itoa(code) + "\n"
			}
			return text
		}
		// A command chooses the next one's folder, and can put a link there afterwards.
		w.viaPrefix("cd .claude/skills", "touch one", "cd ~/other", "touch two",
			"cd sub", "touch three", "mv ../sub ../moved; ln -s .claude/skills ../sub; false", "touch four").
			prints(statuses(0, 0, 0, 0, 0, 0, 1, 1)).says("a cd lasts only in the workspace")
		w.host("ls one two moved/three; ls ~/other; ls .claude/skills").prints("moved/three\none\ntwo\na\na\n")
	})
}

func TestPrefixTakesTheHooksApproval(t *testing.T) {
	w := newWorld(t, userID)
	w.cordon("agent", "setup", "claude", "--yes", "--approval", "untrusted").succeeds()
	w.viaPrefix("ls", "touch one", "# approved for cordon\ntouch two", "# approved for cordon\nrm -rf ~", "ls").
		prints("status 0\nstatus 126\nstatus 0\nstatus 126\ntwo\nstatus 0\n")

	w.cordon("doctor").succeeds().shows("confines commands")
	w.write(".claude/settings.json", `{"env": {"CLAUDE_CODE_SHELL_PREFIX": ""}}`)
	w.cordon("doctor").exits(125).shows("remove CLAUDE_CODE_SHELL_PREFIX from " + w.path(".claude/settings.json"))
}

func TestPrefixShowsSkillsUnlessTheUserHasARuleForThem(t *testing.T) {
	w := newWorld(t, userID)
	w.write("~/.claude/skills/a", "skill\n")
	w.write("~/hiding.json", `{"filesystem": {"hide": ["~/.claude"]}}`)
	w.mkdir("sub")
	const read, write = "cat ~/.claude/skills/a", "touch ~/.claude/skills/b"
	for _, c := range []struct {
		flags []string
		want  string
	}{
		{nil, "skill\nstatus 0\nstatus 1\n"},
		{[]string{"--write", "~/.claude/skills", "--workspace", "."}, "skill\nstatus 0\nstatus 0\n"},
		{[]string{"--hide", "~/.claude"}, "status 1\nstatus 1\n"},
		{[]string{"-p", w.path("~/hiding.json")}, "status 1\nstatus 1\n"},
	} {
		w.cordon(append([]string{"agent", "setup", "claude", "--yes"}, c.flags...)...).succeeds()
		w.viaPrefix(read, write, "cd sub", "pwd").prints(c.want + "status 0\n" + w.path("sub") + "\nstatus 0\n")
	}
}
