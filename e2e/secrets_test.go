//go:build e2e

package e2e

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

const scrubbed = "[secret:KEY]"

// requireSecret requires that a command with these flags gets exactly value for the secret.
func (w *world) requireSecret(name, value string, flags ...string) {
	w.t.Helper()
	w.inside(`printf %s "$`+name+`" | sha256sum`, append(flags, "--secret", name)...).
		succeeds().prints(fmt.Sprintf("%x  -\n", sha256.Sum256([]byte(value))))
}

// ownSecret stores a KEY that no other test has, and that can be a file's or a host's name.
func (w *world) ownSecret() string {
	value := "Fake-K3Y-" + filepath.Base(w.dir) + "-0123456789"
	w.setSecret(value, "KEY").succeeds()
	return value
}

// keepsNoCopy requires that value is in none of the world's files.
func (w *world) keepsNoCopy(value string) {
	w.t.Helper()
	cmd := w.command("grep", "-rilF", "-D", "skip", "-f", "-", w.dir)
	cmd.Stdin = strings.NewReader(value + "\n" + hex.EncodeToString([]byte(value)) + "\n" +
		base64.StdEncoding.EncodeToString([]byte(value))[:24])
	w.start(cmd).wait().prints("")
}

func TestSecretReachesOnlyTheCommandThatAsks(t *testing.T) {
	asEach(t, func(w *world) {
		w.inside("touch ran", "--secret", "KEY").refuses("there is no secret KEY").says("fix: cordon secret set KEY")
		w.setSecret(fakeSecret, "KEY").succeeds()
		w.inside(`echo "${KEY-unset}"; ls`).succeeds().prints("unset\n")
		w.requireSecret("KEY", fakeSecret)
		w.requireSecret("KEY", fakeSecret, "--env", "KEY=other")
		w.requireSecret("KEY", fakeSecret, "-p", "read-only")
		w.inside(`echo "$KEY"`, "--yolo", "--secret", "KEY").succeeds().prints(scrubbed + "\n")
		w.write(".cordon.json", `{"secrets": [{"name": "KEY"}]}`)
		w.inside(`echo "$KEY"`).refuses("cordon profile trust")
		w.cordon("profile", "trust").exits(0)
		w.inside(`echo "$KEY"`).succeeds().prints(scrubbed + "\n")
	})
}

func TestSecretsAreStoredAsTheyWereMeant(t *testing.T) {
	asEach(t, func(w *world) {
		longest := strings.Repeat("0123456789abcdef", 2048)
		for typed, meant := range map[string]string{
			"\ufeff " + fakeSecret + " \r\n": fakeSecret, "first line\r\nsecond\r\n": "first line\nsecond",
			"\xff\xfe not UTF-8": "\xff\xfe not UTF-8", longest + "\n": longest,
		} {
			w.setSecret(typed, "KEY").succeeds()
			w.requireSecret("KEY", meant)
		}
		w.setSecret(" first line\r\n", "--exact", "KEY").succeeds()
		w.requireSecret("KEY", " first line\r\n")
		c := w.onConsole("cordon", "secret", "set", "KEY")
		c.expect("(not shown): ")
		c.enter(fakeSecret + "x\x7f").wait().exits(0)
		w.requireSecret("KEY", fakeSecret)
	})
}

func TestNarrowestSecretWins(t *testing.T) {
	asEach(t, func(w *world) {
		w.host("mkdir sub; ln -s ws ../link")
		w.setSecret("for the workspace", "-w", ".", "KEY").succeeds()
		w.inside("true", "-w", "sub", "--secret", "KEY").refuses("there is no secret KEY")
		w.setSecret("for the user", "KEY").succeeds()
		w.setSecret("for the home", "--home", "bot", "KEY").succeeds()
		w.requireSecret("KEY", "for the workspace")
		w.requireSecret("KEY", "for the workspace", "-w", "../link")
		w.requireSecret("KEY", "for the user", "-w", "sub")
		w.requireSecret("KEY", "for the home", "--home", "bot")
		w.requireSecret("KEY", "for the workspace", "--home", "other", "-w", ".")
		w.requireSecret("KEY", "for the user", "--home", "other")
		w.cordon("home", "remove", "bot").exits(0)
		w.requireSecret("KEY", "for the user", "--home", "bot")
	})
}

func TestDamagedSecretSparesTheOthers(t *testing.T) {
	asEach(t, func(w *world) {
		w.setSecret("for the user", "KEY").succeeds()
		w.setSecret(fakeSecret, "OTHER").succeeds()
		file := secretStore + "/workspace-*@KEY"
		for _, damage := range []string{
			": >$f", "truncate -s -20 $f", `sed -i -E 's/.{12}("})/AAAAAAAAAAAA\1/' $f`,
			"cp " + secretStore + "/user@OTHER $f", "rm $f; mkfifo $f",
		} {
			w.setSecret("for the workspace", "-w", ".", "KEY").succeeds()
			w.requireSecret("KEY", "for the workspace")
			w.host("f=$(echo " + file + "); " + damage)
			w.inside("true", "--secret", "KEY").refuses("KEY for the workspace " + w.ws + " is damaged").
				says("cordon secret set --workspace " + w.ws + " KEY")
			w.requireSecret("OTHER", fakeSecret)
		}
		w.cordon("secret", "list").refuses("is damaged").shows("OTHER ")
		w.cordon("secret", "remove", "-w", ".", "KEY").succeeds()
		w.requireSecret("KEY", "for the user")

		key := secretStore + "/key.json"
		w.host("cp -p " + key + " ~/saved")
		for _, damage := range []string{"sed -i s/KEY-1/KEY-1Q/ ", "truncate -s 100 ", "rm "} {
			w.host(damage + key)
			w.inside("true", "--secret", "KEY").refuses("restore it").lacks("AGE-SECRET")
			w.setSecret(fakeSecret, "NEW").refuses("restore it")
			w.inside("true").succeeds()
		}
		w.host("cp -p ~/saved " + key)
		w.requireSecret("OTHER", fakeSecret)
		w.host("rm " + key)
		_, fix, _ := strings.Cut(w.setSecret(fakeSecret, "NEW").stderr, "again: ")
		w.host(fix)
		w.setSecret(fakeSecret, "NEW").succeeds()
	})
}

func TestRacingFirstSecretsShareOneKey(t *testing.T) {
	asEach(t, func(w *world) {
		w.host(`for i in 1 2 3 4 5 6 7 8; do echo fake-value-$i | cordon secret set K$i & echo fake-value-$i | cordon secret set SAME & done; wait`).succeeds()
		w.host(`cordon run $(seq -f '--secret K%g' 8) --secret SAME -c 'for v in $K1 $K2 $K3 $K4 $K5 $K6 $K7 $K8 ${SAME%?}; do printf %s ${v#fake-value}; done'`).
			prints("-1-2-3-4-5-6-7-8-")
	})
}

func TestSecretIsScrubbedAsRealToolsPrintIt(t *testing.T) {
	asEach(t, func(w *world) {
		w.setSecret(fakeSecret, "KEY").succeeds()
		const script = `key() { printf %s "$KEY"; }
			key; echo
			key | base64 -w 20
			key | basenc --base64url
			key | basenc --base16 -w 33
			key | od -An -tx1 | sed '1s/ //'
			key | fold -w 7; echo
			key | head -c 20; sleep 0.2; key | tail -c +21; echo
			key | dd bs=1 status=none | tail -c +1; echo
			python3 -c 'import os, json, urllib.parse as u; k = os.environ["KEY"]; print(u.quote(k), u.quote_plus(k), json.dumps(k)[1:-1], sep="\n")'
			printf 'fake-k3y/with+ \000\377\r\nfake-k3y/with+"odd'`
		want := strings.Repeat(scrubbed+"\n", 11) + "fake-k3y/with+ \x00\xff\r\nfake-k3y/with+\"odd"
		w.inside(script, "--secret", "KEY").succeeds().prints(want)
		o := w.inside("exec >&2; "+script+"; exit 3", "--secret", "KEY").exits(3).prints("")
		o.check(o.stderr == want, "the same on stderr")
		w.inside(script, "--env", "KEY="+fakeSecret).succeeds().shows(fakeSecret).lacks(scrubbed)
		w.host(`head -c 3000000 /dev/urandom >noise; cordon run --secret KEY cat <noise >copy; cmp noise copy
			cordon run --secret KEY -c 'echo 1; echo "$KEY" >&2; echo 3' >log 2>&1; cat log`).
			prints("1\n" + scrubbed + "\n3\n")
		w.exec("bash", "-c", `cordon run --secret KEY yes | head -1; echo ${PIPESTATUS[0]}`).prints("y\n141\n")
	})
}

func TestSecretIsScrubbedOnATerminalWhosePromptsAppear(t *testing.T) {
	asEach(t, func(w *world) {
		w.setSecret(fakeSecret, "KEY").succeeds()
		const script = `printf 'Type f'; read -r _; printf %s "$KEY" | base64 -w 20; echo "$KEY" >/dev/tty; printf 'Now fake-'; read -r _; printf %s "$KEY" >&2`
		c := w.onConsole("cordon", "run", "--secret", "KEY", "-c", script)
		c.expect("Type f")
		c.enter("").expect("Now fake-")
		c.enter("").expect(scrubbed)
		c.wait().exits(0)
		if got, want := c.screen.String(), "Type f\r\n"+scrubbed+"\r\n"+scrubbed+"\r\nNow fake-\r\n"+scrubbed; got != want {
			w.t.Fatalf("the screen holds %q", got)
		}
		cmd := w.sandbox(`printf 'Type fake-'; read -r answer; echo $answer`, "--secret", "KEY")
		answer, err := cmd.StdinPipe()
		w.must(err)
		p := w.start(cmd)
		p.await("Type fake-")
		_, err = answer.Write([]byte("yes\n"))
		w.must(err)
		p.wait().succeeds().prints("Type fake-yes\n")
	})
}

func TestSecretIsInNoResultOrMessage(t *testing.T) {
	asEach(t, func(w *world) {
		value := w.ownSecret()
		const script = `echo "$KEY"; echo "$KEY" >&2; touch ~/"$KEY"; getent hosts "$KEY.test"; true`
		flags := []string{"--secret", "KEY", "--allow-host", "allowed.test"}
		clean := func(o outcome) outcome { return o.exits(0).lacks("K3Y").lacks("k3y") }
		clean(w.inside(script, append(flags, "--json")...)).shows(`"` + scrubbed + `\n"`).
			shows("/" + scrubbed + `"`).shows(`"` + scrubbed + `.test"`)
		clean(w.inside(script, append(flags, "--explain", "--report", w.path("~/report"))...)).says(scrubbed + ".test")
		w.host("cat ~/report").shows("/" + scrubbed)
		w.inside(script+"; false", flags...).fails().says(scrubbed + ".test").lacks("k3y")
		clean(w.cordon("learn", "--secret", "KEY", "-c", script))
		clean(w.inside(`touch "$KEY"`, "--secret", "KEY", "--stage", "--json")).shows(`"` + scrubbed + `"`)
		w.cordon("discard").exits(0)
		// The cut between what is kept and what is dropped must not leave half of one.
		clean(w.inside(`yes "$KEY" | head -n 200000`, "--secret", "KEY", "--json"))
		// A caller that has the value may paste it into the command.
		clean(w.inside("touch made # "+value, "--secret", "KEY", "--undoable"))
		clean(w.cordon("history")).shows(scrubbed)
		w.keepsNoCopy(value)
	})
}

func TestSecretIsInNoCommandLineOrFile(t *testing.T) {
	asEach(t, func(w *world) {
		value := w.ownSecret()
		p := w.start(w.sandbox("echo ready; exec sleep 999", "--secret", "KEY", "--stage"))
		p.await("ready")
		holders := func(file string) (names []string) {
			paths, _ := filepath.Glob("/proc/[0-9]*/" + file)
			for _, path := range paths {
				if text, _ := os.ReadFile(path); strings.Contains(string(text), value) {
					name, _ := os.ReadFile(filepath.Dir(path) + "/comm")
					names = append(names, strings.TrimSpace(string(name)))
				}
			}
			return names
		}
		w.eventually(func() bool {
			return fmt.Sprint(holders("environ")) == "[sleep]"
		}, func() string { return fmt.Sprint(holders("environ")) })
		if names := holders("cmdline"); names != nil {
			w.t.Fatalf("it is in the command lines of %v", names)
		}
		w.keepsNoCopy(value)
		w.must(p.Process.Kill())
		p.wait()
		w.keepsNoCopy(value)
	})
}

func TestSecretStaysScrubbedInASessionAndItsJobs(t *testing.T) {
	asEach(t, func(w *world) {
		value := w.ownSecret()
		session := []string{"--session", "s"}
		w.t.Cleanup(func() { w.cordon("session", "stop", "s") })
		// This job began before the session was given the secret.
		early := strings.TrimSpace(w.inside(`until test -s /tmp/key; do sleep 0.01; done; cat /tmp/key`,
			append(session, "--detach")...).exits(0).stdout)
		w.inside(`echo "$KEY" | tee /tmp/key`, append(session, "--secret", "KEY")...).succeeds().prints(scrubbed + "\n")
		w.inside(`echo "${KEY-unset}"; cat /tmp/key`, session...).succeeds().prints("unset\n" + scrubbed + "\n")
		w.inside(`cat /tmp/key`, append(session, "--json")...).succeeds().shows(scrubbed).lacks(value)
		job := strings.TrimSpace(w.inside(`echo "$KEY"; printf %s "$KEY" | base64 >&2 # `+value,
			append(session, "--secret", "KEY", "--detach")...).exits(0).stdout)
		for _, id := range []string{job, early} {
			w.cordon("job", "wait", id).exits(0)
			w.cordon("job", "logs", id).shows(scrubbed + "\n").lacks(value)
		}
		w.cordon("job", "list", "--json").exits(0).lacks(value)
		w.setSecret("another value", "KEY").succeeds()
		w.inside(`echo "$KEY"; cat /tmp/key`, append(session, "--secret", "KEY")...).
			succeeds().prints(scrubbed + "\n" + scrubbed + "\n")
		w.keepsNoCopy(value)
	})
}
