//go:build e2e

package e2e

import (
	"encoding/json"
	"os"
	"regexp"
	"strings"
	"testing"
)

// fakePrograms puts programs of these names first in PATH. All they do is say that they ran.
func (w *world) fakePrograms(names ...string) {
	for _, name := range names {
		w.write("~/fakes/"+name, "#!/bin/sh\necho fake ${0##*/} \"$@\"\n")
		w.must(os.Chmod(w.path("~/fakes/"+name), 0o755))
	}
	for i, entry := range w.env {
		if path, ok := strings.CutPrefix(entry, "PATH="); ok {
			w.env[i] = "PATH=" + w.path("~/fakes") + ":" + path
		}
	}
}

const commandRules = `{"commands": {"ask": ["deploy"], "deny": ["deploy production"]}}`

func TestCommandPolicyStopsARun(t *testing.T) {
	asEach(t, func(w *world) {
		w.fakePrograms("rm", "mkfs.fake", "deploy")
		for _, profile := range []string{"default", "danger-full-access"} {
			w.inside(`echo "rm -rf /"; rm -rf ./build`, "-p", profile).succeeds().prints("rm -rf /\nfake rm -rf ./build\n")
			w.inside("echo first; env rm -rf ~", "-p", profile).exits(126).
				prints("").says("built-in rule").says("cordon: fix: ")
			w.cordon("-p", profile, "--", "mkfs.fake", "/dev/sdzz9").exits(126).prints("").says("overwrites a disk")
			w.cordon("-p", profile, "--", "mkfs.fake", "disk.img").succeeds()
		}
		w.write(".cordon.json", commandRules)
		w.inside("deploy production", "--approved").exits(126).says(`commands.deny "deploy production"`)
		w.inside("deploy production", "--json").exits(126).shows(`"kind":"command"`).shows(`"exitCode":126`)
		w.inside("deploy production", "--no-project").succeeds().prints("fake deploy production\n")

		// Without a terminal nobody is asked, and standard input is no answer.
		w.exec("sh", "-c", "yes | cordon -- deploy").exits(126).says("needs approval")
		w.inside("deploy", "--approved").succeeds()
		w.inside("deploy", "--approved", "--approval", "never").exits(126).says("approval is never")
		w.inside("deploy", "--approved", "--yolo").exits(126).says("--approval on-request")
		w.inside("deploy", "--approved", "--yolo", "--approval", "on-request").succeeds()

		w.inside("ls -a | wc -l", "--approval", "untrusted").succeeds()
		w.inside("touch a", "--approval", "untrusted").exits(126).says("--approval on-request")
		w.inside("touch a", "--approval", "on-request").succeeds()
	})
}

// question waits for one about action, and returns the number that means yes.
func (c *console) question(action string) string {
	c.w.t.Helper()
	c.expect("allow this? " + action)
	return regexp.MustCompile(`type (\d+) `).FindStringSubmatch(c.expect("Enter to refuse: "))[1]
}

func TestApprovalAtATerminal(t *testing.T) {
	asEach(t, func(w *world) {
		w.fakePrograms("deploy")
		w.write(".cordon.json", commandRules)
		c := w.atPrompt()
		modes := c.modes()
		c.enter(c.enter(`cordon -- deploy $'\e[2J'`).question(`run deploy '\x1b[2J'`)).expect("fake deploy")
		c.status(0)

		// What a terminal could be made to send is no yes, however often, and neither is the last number.
		last := ""
		for _, answer := range []string{"", "y", "yes", "\x1b[0n", "LAST", "\x1b]lCODE", "CODEs"} {
			code := c.enter("cordon -- deploy").question("run deploy")
			if code == last {
				last = ""
			}
			c.enter(strings.NewReplacer("CODE", code, "LAST", last).Replace(answer)).expect("none was given")
			c.status(126)
			last = code
		}
		c.enter("cordon -- deploy").question("run deploy")
		c.press(ctrlD).status(126)
		c.enter("cordon -- deploy").question("run deploy")
		c.press(ctrlC).status(130)

		// Type-ahead is dropped, and not taken for a refusal either.
		c.enter("until [ -e go ]; do sleep 0.01; done; cordon -- deploy").enter("ahead").expect("ahead")
		w.write("go", "")
		c.enter(c.question("run deploy")).status(0)

		c.enter("cordon -- deploy & wait $!").status(126)
		c.enter("cordon --shell deploy").status(126)
		c.requireModes(modes)
	})
}

// viaHook runs a line as Claude Code does: as the hook has rewritten it.
func (w *world) viaHook(conversation, line string, flags ...string) outcome {
	command, err := json.Marshal(line)
	w.must(err)
	hook := w.command(append([]string{"cordon", "hook", "claude-code"}, flags...)...)
	hook.Stdin = strings.NewReader(`{"hook_event_name": "PreToolUse", "session_id": "` + conversation +
		`", "cwd": "` + w.ws +
		`", "tool_name": "Bash", "tool_input": {"command": ` + string(command) + `}}`)
	var reply struct {
		HookSpecificOutput struct{ UpdatedInput struct{ Command string } }
	}
	w.must(json.Unmarshal([]byte(w.start(hook).wait().succeeds().stdout), &reply))
	return w.exec("bash", "-c", reply.HookSpecificOutput.UpdatedInput.Command)
}

func TestClaudeCodeHookKeepsASessionForEachConversation(t *testing.T) {
	asEach(t, func(w *world) {
		w.namedSession("")
		flags := []string{"--session", "claude", "--undoable"}
		w.viaHook("../one", "echo kept >/tmp/note; touch made", flags...).succeeds()
		w.viaHook("../one", "cat /tmp/note", flags...).succeeds().prints("kept\n")
		w.viaHook("two", "cat /tmp/note", flags...).fails().says("No such file")
		w.viaHook("../one", "cat /tmp/note").fails().says("No such file")
		w.exec("test", "-e", "made").succeeds()
		w.cordon("undo").succeeds()
		w.exec("test", "-e", "made").fails()
	})
}

func TestClaudeCodeHookAndPrefix(t *testing.T) {
	asEach(t, func(w *world) {
		w.write("~/outside", "old")
		const line = "printf '%s\\n' \"it's\" $'a\\tb' >inside # note\ncat inside - <<'E'\n$HOME\nE\necho new >~/outside"
		const printed = "it's\na\tb\n$HOME\n"
		w.viaHook("c", line).fails().prints(printed).says("refused to write")
		w.cordon("--shell", line).fails().prints(printed).says("refused to write")
		w.exec("cat", w.path("~/outside")).prints("old")
		w.viaHook("c", line, "--write", "~/outside").succeeds().prints(printed)
		w.exec("cat", w.path("~/outside")).prints("new\n")

		// The shape in which Claude Code hands a command to its prefix.
		w.fakePrograms("rm")
		const before, after = `source ~/snapshot 2>/dev/null || true && { \builtin shopt -u extglob; } && eval `, ` </dev/null && pwd -P >| /tmp/claude-1-cwd`
		w.cordon("--shell", before+`'rm -rf build'`+after).succeeds().prints("fake rm -rf build\n")
		w.cordon("--shell", before+`'rm -rf ~'`+after).exits(126).prints("")
		w.cordon("--shell", "true", "extra").refuses("one word")
	})
}
