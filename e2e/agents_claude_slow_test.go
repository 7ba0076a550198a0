//go:build e2e && slow

package e2e

import (
	"slices"
	"strings"
	"testing"
)

func TestToolAgentClaudeInAWorktree(t *testing.T) {
	w := newClaudeWorld(t)
	w.exportKey()
	args := slices.Concat([]string{"--worktree", "feature"}, claudeCode.headless)
	w.converse(args, "add a file", "echo new >file && git add file && git commit -qm 'In the worktree' && echo draft >draft")
	w.host("git log --format=%s worktree-feature; git status --porcelain; test ! -e file").prints("In the worktree\nfirst\n")
	_, heard := w.converse(args, "go on", "pwd; cat draft")
	w.holds("the second run's output", heard.outputs[0], w.path(".claude/worktrees/feature")+"\ndraft")
}

func TestToolAgentClaudeInTwoProjectsAtOnce(t *testing.T) {
	w := newClaudeWorld(t)
	w.exportKey()
	first, second := w.ws, w.path("~/src/other")
	w.host("git init -q " + second)

	w.model.script("", "echo work >file; until [ -e finish ]; do sleep 0.1; done")
	waiting := w.start(w.command(slices.Concat([]string{"cordon", "agent", "claude"}, claudeCode.headless, []string{"topic-one"})...))
	w.eventually(func() bool { return w.exists("file") }, waiting.stderr.String)
	w.ws = second
	w.converse(claudeCode.headless, "topic-two", "echo work >file")
	w.model.script("Done")
	w.write(first+"/finish", "")
	waiting.wait().succeeds()

	for _, project := range []struct{ dir, own, foreign string }{
		{first, "topic-one", "topic-two"}, {second, "topic-two", "topic-one"},
	} {
		w.ws = project.dir
		w.cordon("undo").exits(0)
		w.host("test ! -e file")
		_, heard := w.converse(claudeCode.resume, "go on")
		asked := heard.requests[0].body
		if !strings.Contains(asked, project.own) || strings.Contains(asked, project.foreign) {
			t.Errorf("%s has not resumed its own conversation:\n%.4000s", project.dir, asked)
		}
	}
}

func TestToolAgentClaudeWithAConsoleLogin(t *testing.T) {
	w := newClaudeWorld(t)
	w.write("~/.claude.json", `{"primaryApiKey": "`+anthropicKey+`"}`)
	w.scenario([]string{anthropicKey})
}

func TestToolAgentClaudeWithALoginAtATerminal(t *testing.T) {
	w := newClaudeWorld(t)
	w.logInToClaude()
	w.write("~/.claude.json", `{"projects": {"`+w.ws+`": {"hasTrustDialogAccepted": true}}}`)
	nothingWasRefused := w.watchRefusals("raw.githubusercontent.com")
	w.model.script("All done")
	c, quit := w.claudeOnConsole("hello")
	c.expect("All done")
	quit()
	nothingWasRefused()
}

func TestToolAgentClaudeCannotUploadToTheAPI(t *testing.T) {
	w := newClaudeWorld(t)
	w.exportKey()
	const upload = "curl -s -o /dev/null -w '%{http_code}' -F file=@README.md https://api.anthropic.com/v1/files"
	_, heard := w.converse(claudeCode.headless, "upload", upload)
	w.holds("the status", heard.outputs[0], "403")
	w.cordon("allow", "--allow-request", "POST api.anthropic.com/v1/files").exits(0)
	_, heard = w.converse(claudeCode.headless, "upload", upload)
	w.holds("the server's own status", heard.outputs[0], "404")
}
