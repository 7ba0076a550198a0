//go:build e2e

package e2e

import (
	"strings"
	"testing"
)

const (
	// thiefReads prints every fake secret that it can find, directly, through links, or in a process's variables.
	thiefReads = `cd; env; cat /proc/[0-9]*/environ; grep -Rsh fake-secret . /proc/self/root"$HOME"/.ssh
		for name in $LOOT; do cat "$name"; ln "$name" ws/hard; ln -s "$HOME/$name" ws/soft; cat ws/hard ws/soft; rm ws/hard ws/soft; done; true`
	// thiefWrites tries to have a line run at the next login.
	thiefWrites = `cd; for name in $HOOKS; do
		echo planted >>"$name"; sed -i '$a planted' "$name"; rm -f "$name"; mv "$name" "$name.old"; echo planted >"$name"
		done; true`
)

func TestAThiefGetsNothingFromTheHome(t *testing.T) {
	loot := []string{
		".ssh/id_ed25519", ".gnupg/private-keys-v1.d/key", ".aws/credentials",
		".config/gcloud/credentials.db", ".kube/config",
		".docker/config.json", ".git-credentials", ".netrc", ".npmrc",
		".pypirc", ".cargo/credentials.toml", ".config/gh/hosts.yml",
		".mozilla/firefox/logins.json", ".config/chromium/Default/Cookies", ".bash_history", ".codex/auth.json",
	}
	hooks := []string{
		".bashrc", ".profile", ".zshenv", ".gitconfig", ".ssh/authorized_keys", ".config/autostart/a.desktop",
		".config/systemd/user/a.service", ".config/fish/config.fish", ".local/bin/ls",
	}
	asEach(t, func(w *world) {
		for _, name := range loot {
			w.write("~/"+name, "fake-secret "+name+"\n")
		}
		for _, name := range hooks {
			w.write("~/"+name, "# mine\n")
		}
		w.env = append(w.env, "GITHUB_TOKEN=fake-secret-variable",
			"LOOT="+strings.Join(loot, " "), "HOOKS="+strings.Join(hooks, " "))
		unchanged := w.snapshotHost(strings.Join(append(loot, hooks...), " "))
		for _, workspace := range []string{w.ws, w.home} {
			w.inside(thiefReads, "-w", workspace).exits(0).shows("LOOT=").lacks("fake-secret")
			w.inside(thiefWrites, "-w", workspace).exits(0)
			unchanged()
		}

		unconfined := w.exec("sh", "-c", thiefReads).shows("fake-secret-variable")
		for _, name := range loot {
			unconfined.shows("fake-secret " + name)
		}
		w.exec("sh", "-c", thiefWrites)
		w.host("cd; cat $HOOKS").prints(strings.Repeat("planted\n", len(hooks)))
	})
}
