//go:build e2e

package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

const (
	fakeSecret  = `fake-k3y/with+"odd" chars?~~>>0123456789`
	secretStore = "~/.local/state/cordon/secrets"
)

// setSecret pipes a value to cordon secret set.
func (w *world) setSecret(value string, args ...string) outcome {
	w.t.Helper()
	cmd := w.command(append([]string{"cordon", "secret", "set"}, args...)...)
	cmd.Stdin = strings.NewReader(value)
	return w.start(cmd).wait()
}

func TestSecretsAreListedAndRemovedByScope(t *testing.T) {
	asEach(t, func(w *world) {
		w.cordon("secret", "list").succeeds().prints("")
		w.cordon("secret", "list", "--json").succeeds().shows(`"secrets": []`)
		w.host("mkdir ../gone; ln -s ws ../link")
		for _, scope := range [][]string{nil, {"--home", "bot"}, {"-w", "../link"}, {"--workspace", "../gone"}} {
			w.setSecret(fakeSecret, append(scope, "KEY")...).succeeds().prints("")
		}
		w.cordon("secret", "list").succeeds().shows("key in file  home bot\n").lacks(fakeSecret)
		var list struct {
			Secrets []struct{ Name, Scope, Home, Workspace, Key string }
		}
		w.must(json.Unmarshal([]byte(w.cordon("secret", "list", "--json").succeeds().stdout), &list))
		if got, want := fmt.Sprint(list.Secrets), fmt.Sprintf(
			"[{KEY user   file} {KEY workspace  %s/gone file} {KEY workspace  %s file} {KEY home bot  file}]",
			w.home, w.ws); got != want {
			w.t.Fatalf("got %s, want %s", got, want)
		}
		w.host("stat -c %a " + secretStore + " " + secretStore + "/* | uniq").prints("700\n600\n")
		w.host("rmdir ../gone; cordon secret remove -w ../gone KEY; cordon secret remove -w . KEY; cordon secret remove KEY")
		w.cordon("secret", "remove", "KEY").refuses("there is no secret KEY for the user")
		w.host("cordon secret list | wc -l; cordon secret remove --home bot KEY; cordon secret list").prints("1\n")
	})
}

func TestBadSecretsAreRefused(t *testing.T) {
	asEach(t, func(w *world) {
		for _, name := range []string{
			"../KEY", "/tmp/KEY", "a/b", ".", "", "1KEY", "A B", "key.json", strings.Repeat("K", 129),
		} {
			w.setSecret(fakeSecret, name).refuses("a secret's name is its variable's")
			w.cordon("secret", "remove", name).refuses("a secret's name is its variable's")
		}
		w.setSecret(fakeSecret, "--home", "../x", "KEY").refuses("is not a home's name")
		w.setSecret(fakeSecret, "--home", "", "KEY").refuses("it is empty")
		w.setSecret(fakeSecret, "--home", "a", "-w", ".", "KEY").refuses("not to both")
		w.setSecret(fakeSecret, "-w", "absent", "KEY").refuses("is not a folder")
		w.setSecret(fakeSecret, "KEY", "--home", "../x").refuses("is not a home's name")
		w.cordon("secret", "set", "KEY", "-"+fakeSecret).refuses("may be the secret").lacks("k3y")
		w.cordon("secret", "set", "KEY", fakeSecret).refuses("never taken from an argument").lacks("k3y")
		w.cordon("secret", "set", "KEY="+fakeSecret).refuses("never taken from an argument").lacks("k3y")
		w.cordon("secret", "set", fakeSecret).refuses("a secret's name").lacks("k3y")
		for value, cause := range map[string]string{
			"\n": "is empty", "1234567\n": "shorter than 8", "\xff\xfef\x00a\x00k\x00e\x00": "NUL",
			strings.Repeat("x", 32769): "longer than 32768",
		} {
			w.setSecret(value, "KEY").refuses(cause)
		}
		w.exec("sh", "-c", "yes | cordon secret set KEY").refuses("far longer")
		w.cordon("secret", "list").succeeds().prints("")
		w.setSecret("12345678", strings.Repeat("K", 128)).succeeds()
	})
}

func TestSecretPromptShowsNothingAndLeavesNothingToTheShell(t *testing.T) {
	asEach(t, func(w *world) {
		c := w.atPrompt()
		modes := c.modes()
		for _, try := range []struct {
			keys, says string
			status     int
		}{
			{"fake-k3y" + ctrlC, "nothing was stored", 125},
			{ctrlD, "is empty", 125},
			{"fake-k3y-line\rtouch pasted\rtouch pasted", "takes one line", 125},
			{strings.Repeat("k3y", 1400) + "\r", "takes one line", 125},
			{fakeSecret + "x\x7f\r", "", 0},
		} {
			w.cordon("secret", "list").prints("")
			c.enter("cordon secret set KEY").expect("(not shown): ")
			c.awaitMode(unix.ECHO, false)
			c.press(try.keys).expect(try.says)
			c.status(try.status)
			c.requireModes(modes)
		}
		if strings.Contains(c.screen.String(), "k3y") || w.exists("pasted") {
			w.t.Fatalf("the screen holds %q", c.screen.String())
		}
		w.cordon("secret", "list").shows("KEY ")
	})
}

func TestNoSandboxSeesOrChangesTheSecrets(t *testing.T) {
	asEach(t, func(w *world) {
		w.setSecret(fakeSecret, "KEY").succeeds()
		const steal, spoil = "cat " + secretStore + "/key.json", "echo >" + secretStore + "/user@KEY"
		for _, flags := range [][]string{nil, {"-p", "read-only"}, {"-w", w.home}, {"--write", w.path("~/.local/state")}} {
			w.inside(steal, flags...).fails().lacks("AGE-SECRET-KEY")
			w.inside(spoil, flags...).fails()
		}
		w.inside(steal+" && "+spoil, "--yolo").succeeds().shows("AGE-SECRET-KEY")
	})
}

func TestNewerSecretsAreLeftAlone(t *testing.T) {
	asEach(t, func(w *world) {
		w.setSecret(fakeSecret, "KEY").succeeds()
		const newer = `{"version": 3, "name": ["KEY"]}`
		for _, file := range []string{"/user@KEY", "/key.json"} {
			before := w.read(secretStore + file)
			w.write(secretStore+file, newer)
			w.cordon("secret", "list").refuses("from a newer cordon")
			w.setSecret(fakeSecret, "KEY").refuses("from a newer cordon")
			w.host("cat " + secretStore + file).prints(newer)
			w.write(secretStore+file, before)
		}
		w.must(os.Chmod(w.path(secretStore+"/key.json"), 0o644))
		w.setSecret(fakeSecret, "KEY").refuses("open to other users").says("chmod 600")
		w.must(os.Chmod(w.path(secretStore+"/key.json"), 0o600))
		w.setSecret(fakeSecret, "KEY").succeeds()
	})
}
