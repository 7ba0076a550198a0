package login

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/crypto/ssh/knownhosts"

	"github.com/cordon/cordon/internal/fault"
)

func TestParseTarget(t *testing.T) {
	for text, want := range map[string]string{
		"a.test": "a.test", "Work_1": "Work_1", "a.test:2222": "a.test:2222", "git@a.test": "git@a.test", "a.test:": "a.test",
		"git@a.test:team/r.git": "git@a.test", "git@a.test:r": "git@a.test", "a.test:r.git": "a.test", "git@a.test:22/r": "git@a.test",
		"a.test:/srv/r": "a.test", "ssh://git@a.test:2222/r@1": "git@a.test:2222", "git+ssh://a.test/r": "a.test", "SSH://a.test": "a.test",
		"2001:db8::1": "2001:db8::1", "[2001:db8::1]": "2001:db8::1", "me@[2001:db8::1]:23": "me@[2001:db8::1]:23",
		"[a.test]:23": "a.test:23", `CORP\me@a.test`: `CORP\me@a.test`, "me@corp@a.test": "me@corp@a.test",
	} {
		got, err := ParseTarget(text)
		if again, _ := ParseTarget(want); err != nil || got.String() != want || again != got {
			t.Errorf("%q: got %q, %v", text, got, err)
		}
	}
	for text, cause := range map[string]string{
		"": "not a host", "@github": "not a user", "*.test": "pattern", "a.test:0": "port", "a.test:65536": "port", "a.test:*": "port",
		"git@a.test:22,23": "port", "a.test:ssh": "port", "https://a.test/r": "URL", "10.0.0.0/8": "range", "-oProxyCommand=x": "not a host",
		"a.test b.test": "not a host", "a.test,b.test": "not a host", "a\nHost b": "not a host", "%h": "not a host", "bücher.test": "ASCII",
		"me:hunter2@a.test": "not a user", "ssh://me:hunter2@a.test": "not a user", "[::1": "not a host",
	} {
		_, err := ParseTarget(text)
		if err == nil || !strings.Contains(err.Error(), cause) || fault.Fix(err) == "" || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q: got %v", text, err)
		}
	}
}

func key(n byte) Key {
	return Key("\x00\x00\x00\x0bssh-ed25519\x00\x00\x00\x20" + strings.Repeat(string(n), 32))
}

// account has these files, where ~ is /h.
func account(files map[string]string) Account {
	return Account{
		Home: "/h", User: "me", UID: "7",
		Getenv: func(name string) string { return map[string]string{"SSH_AUTH_SOCK": "/agent", "DIR": "/d"}[name] },
		Read:   func(path string) string { return files[path] },
		Glob:   func(pattern string) []string { return []string{pattern} },
	}
}

func resolve(config, knownHosts, text string) (Login, error) {
	target, _ := ParseTarget(text)
	return Resolve(account(map[string]string{
		"/h/.ssh/config": config, "/h/.ssh/known_hosts": knownHosts, "/h/k.pub": key(9).Line(), "/h/private": "-----BEGIN OPENSSH",
	}), target)
}

// OpenSSH's own client says what a config means.
func TestConfigAgreesWithSSH(t *testing.T) {
	dir := t.TempDir()
	write := func(name, text string) {
		if err := os.WriteFile(dir+"/"+name, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	write("a.conf", "User included\nHost nested\nPort 7\n")
	for _, config := range []string{
		"Host a b\n HostName %h.Test # comment\n Port=2222\n User = \"first\"\nHost *\n User second\n HostKeyAlias K\n",
		"Host * !b\r\n\tPORT 23\r\nHost ?\r\n\tport 24\r\n\tIdentitiesOnly yes\r\n",
		"Host a\n HostName real.test\nMatch host *.test user me\n Port 1\nMatch originalhost A,nested\n User 'o'\nMatch !host b\n Port 3\n",
		"Host a\n HostName real.test\nHost real.test\n Port 5\nMatch final all\n User last\n",
		"Host a\n HostName real.test\nHost real.test\n Port 5\nMatch canonical\n User last\n",
		"Host a nested\n Include " + dir + "/*.conf\n Port 8\nHost [ab]\n User bracket\n",
	} {
		write("config", config)
		for _, name := range []string{"a", "b", "nested"} {
			out, err := exec.Command("ssh", "-F", dir+"/config", "-G", "-l", "me", name).Output()
			unnamed, otherErr := exec.Command("ssh", "-F", dir+"/config", "-G", name).Output()
			if err != nil || otherErr != nil {
				t.Fatalf("ssh -G %s: %v, %v\n%s", name, err, otherErr, config)
			}
			a := account(map[string]string{"/h/.ssh/config": config, dir + "/a.conf": "User included\nHost nested\nPort 7\n"})
			a.Glob = func(pattern string) []string {
				matches, _ := filepath.Glob(pattern)
				return matches
			}
			c := readConfig(a, Target{User: "me", Name: name})
			onOff := map[bool]string{true: "yes", false: "no"}
			for _, line := range []string{"hostname " + c.hostName(), "port " + c.port(), "identitiesonly " + onOff[c.isOn("identitiesonly")]} {
				if !strings.Contains(string(out), "\n"+line+"\n") {
					t.Errorf("%s: ssh does not say %q for\n%s", name, line, config)
				}
			}
			if user := readConfig(a, Target{Name: name}).value("user"); user != "" && !strings.Contains(string(unnamed), "user "+user+"\n") {
				t.Errorf("%s: ssh does not say user %s for\n%s", name, user, config)
			}
		}
	}
}

func TestKnownHosts(t *testing.T) {
	file := "# a.test " + key(8).Line() + "x.test,A.test " + key(1).Line() + knownhosts.HashHostname("[a.test]:23") + " " + key(2).Line() +
		"@cert-authority *.test,!b.test " + key(3).Line() + "@revoked * " + key(4).Line() + "b.test " + key(4).Line() +
		"a.test ssh-rsa " + strings.Fields(key(5).Line())[1] + "\n@other a.test " + key(6).Line() + "a.test\n|1|| x y\nalias " + key(7).Line()
	lines := func(name string, known ...KnownKey) (text string) {
		for _, k := range known {
			text += strings.TrimLeft(fmt.Sprint(k.Marker, " ", name, " ", k.Key.Line()), " ")
		}
		return text
	}
	first, authority, revoked := KnownKey{HostKey, key(1)}, KnownKey{Authority, key(3)}, KnownKey{Revoked, key(4)}
	for target, want := range map[string]string{
		"a.test":    lines("a.test", first, authority, revoked),
		"a.test:23": lines("[a.test]:23", KnownKey{HostKey, key(2)}, revoked),
		"a.test:24": lines("[a.test]:24", revoked, first, authority),
		"c.test":    lines("c.test", authority, revoked),
		"k:23":      lines("alias", revoked, KnownKey{HostKey, key(7)}),
		"b.test":    "", "unknown": "",
	} {
		l, err := resolve("Host k\nHostKeyAlias alias\n", file, target)
		if got := KnownHosts([]Login{l}); got != want || (err != nil) != (want == "") {
			t.Errorf("%s: got %v\n%swant\n%s", target, err, got, want)
		}
	}
}

func TestAgentIdentitiesAndWhatIsNotCarried(t *testing.T) {
	for config, want := range map[string]string{
		"":                               "/agent 0 []",
		"IdentityAgent none":             " 0 []",
		"IdentityAgent $DIR":             "/d 0 []",
		`IdentityAgent "~/my %r/${DIR}"`: "/h/my me//d 0 []",
		"IdentityFile ~/k":               "/agent 0 []",
		"IdentitiesOnly yes\nIdentityFile %d/k.pub":  "/agent 1 []",
		"ProxyJump j\nProxyCommand none":             "/agent 0 [ProxyJump]",
		"Match exec true\nPort 1":                    "/agent 0 [Match exec]",
		"Match host b exec true\nPort 1":             "/agent 0 []",
		"Match exec true\nCompression yes":           "/agent 0 []",
		"Include config":                             "/agent 0 []",
		"IdentitiesOnly yes\nIdentityFile ~/private": "ssh-keygen -y -f /h/private > /h/private.pub",
		"HostName \"a\\\" ProxyCommand\"":            "correct it, or ~/.ssh/config",
		"User $(x)":                                  "correct it, or ~/.ssh/config",
		"UserKnownHostsFile /dev/null":               "name a real file in ~/.ssh/config, and connect once: ssh a",
		"UserKnownHostsFile /absent\nPort 23":        "connect once outside the sandbox, and check the key that is shown: ssh a",
	} {
		l, err := resolve(config, "a "+key(1).Line(), "a")
		got := fmt.Sprint(l.Agent, " ", len(l.Grant().Only), " ", l.NotCarried)
		if err != nil {
			got = fault.Fix(err)
		}
		if got != want {
			t.Errorf("%q: got %q", config, got)
		}
	}
}

func TestANameAloneMeansTheTargetWithNoPortOrUser(t *testing.T) {
	var logins []Login
	for _, text := range []string{"a:23", "git@a", "a"} {
		l, _ := resolve("", "a "+key(1).Line(), text)
		logins = append(logins, l)
	}
	config := Client{Supply: func(name, _ string) string { return name }}.Config(logins)
	if !strings.Contains(config, "Port 22\n") || strings.Contains(config, "Port 23") || strings.Contains(config, "User ") {
		t.Error(config)
	}
}

// No text becomes a line of the sandbox's config that cordon did not mean.
func FuzzResolve(f *testing.F) {
	f.Add("Host a\nHostName %h.test\nUser \"x\"\nMatch final host a*\nHostKeyAlias a\nInclude config", "@revoked |1|YQ==|YQ== x y", "git@a:23")
	f.Fuzz(func(t *testing.T, config, knownHosts, target string) {
		if _, err := ParseTarget(target); err != nil || len(config) > 1000 {
			return
		}
		l, err := resolve(config, knownHosts+"\n* "+key(1).Line(), target)
		if err != nil {
			return
		}
		written := strings.Fields("host hostname port user hostkeyalias identitiesonly identityfile certificatefile match " +
			"identityagent globalknownhostsfile checkhostip updatehostkeys include")
		client := Client{Agent: "a", Route: "r", Supply: func(name, _ string) string { return name }}
		for line := range strings.Lines(client.Config([]Login{l})) {
			if keyword, args := splitLine(line); !slices.Contains(written, keyword) || len(args) != 1 && keyword != "match" {
				t.Errorf("the line %q", line)
			}
		}
	})
}
