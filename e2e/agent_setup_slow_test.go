//go:build e2e && slow

package e2e

import "testing"

func TestToolSetUpBlocksWhereAProjectReplacesThePrefix(t *testing.T) {
	w := newHostClaude(t)
	w.cordon("agent", "setup", "claude", "--yes").succeeds()
	w.holds("the output", w.onHost("look", nil, "ls").outputs[0], "README.md")
	w.write(".claude/settings.json", `{"env": {"CLAUDE_CODE_SHELL_PREFIX": ""}}`)
	w.holds("the refusal", w.onHost("look", nil, "ls").outputs[0], "would not be confined")
}

func TestToolSetUpInAWorktreeIsUndoable(t *testing.T) {
	w := newHostClaude(t)
	w.cordon("agent", "setup", "claude", "--yes", "--undoable", "--git", "commit").succeeds()
	heard := w.onHost("look", []string{"--worktree", "w", "--allowedTools", "Bash"},
		"mkdir sub; cd sub", "touch made; git add made; git commit -qm work; git log --format=%s", "touch last; pwd")
	w.holds("the log", heard.outputs[1], "work\nfirst")
	w.holds("the folder", heard.outputs[2], ".claude/worktrees/w/sub")
	w.host("cd .claude/worktrees/w; ls sub; cordon undo >/dev/null 2>&1; ls sub").prints("last\nmade\nmade\n")
}
