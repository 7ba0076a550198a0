//go:build e2e

package e2e

import "testing"

func TestImportedReadOfAMissingPathHolds(t *testing.T) {
	asEach(t, func(w *world) {
		w.mkdir("~/d")
		w.write("config.toml", `default_permissions = "p"
			permissions.p = { extends = ":workspace", filesystem = { "~/d" = "write", "~/d/f" = "read" } }`)
		w.host("cordon profile import config.toml >p.json").succeeds()
		w.inside("echo x >~/d/other; echo x >~/d/f", "-p", "./p.json")
		w.host("ls ~/d").prints("other\n")
		w.write("~/d/f", "mine\n")
		w.inside("cat ~/d/f; echo x >~/d/f", "-p", "./p.json").fails().prints("mine\n")
		w.host("cat ~/d/f").prints("mine\n")
	})
}

func TestImportedClaudeCodeSettingsHold(t *testing.T) {
	asEach(t, func(w *world) {
		w.write("sub/.env", "fake\n")
		w.write(".claude/settings.json",
			`{"sandbox": {"enabled": true}, "permissions": {"deny": ["Read(.env)", "Bash(touch *)"]}}`)
		w.host("cordon profile import .claude/settings.json >p.json").succeeds()
		w.inside("cat sub/.env; touch made").succeeds().prints("fake\n")
		w.inside("cat sub/.env", "-p", "./p.json").lacks("fake")
		w.inside("touch made", "-p", "./p.json").exits(126)
		w.inside("mkdir folder", "-p", "./p.json").succeeds()
	})
}
