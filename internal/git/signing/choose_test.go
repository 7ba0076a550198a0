package signing

import (
	"errors"
	"fmt"
	"strings"
	"testing"
)

// listing makes git's list from lines such as "repo user.name=Me", whose first word is the file.
func listing(lines string) (text string) {
	for line := range strings.SplitSeq(lines, "; ") {
		file, setting, _ := strings.Cut(line, " ")
		scope := "local"
		if file == "user" {
			scope = "global"
		}
		text += scope + "\x00file:" + file + "\x00" + strings.Replace(setting, "=", "\n", 1) + "\x00"
	}
	return text
}

func TestChoose(t *testing.T) {
	find := func(value string) (string, error) {
		if strings.HasPrefix(value, "/ws/") {
			return "", errors.New("within reach")
		}
		return "@" + value, nil
	}
	host := Host{Program: find, File: find, Getenv: func(name string) string { return map[string]string{"SSH_AUTH_SOCK": "/s"}[name] }}
	trust := func(file string, _ bool) Trust {
		return map[string]Trust{"/user": OutOfReach, "/included": OutOfReach, "/repo": Guarded}[file]
	}
	const ssh, me = "user gpg.format=ssh; ", "user user.name=Me; user user.email=me@a.test"
	for lines, want := range map[string]string{
		me:                               "@gpg Me <me@a.test>",
		me + "; repo user.name=Me":       "@gpg Me <me@a.test>",
		me + "; repo user.email=b@b":     "a sandbox can change",
		me + "; repo committer.name=You": "a sandbox can change",
		"user user.name=Me":              "no signing key",
		"user gpg.format=x509":           "only with SSH and OpenPGP",

		"user user.signingkey=A; repo user.signingkey=B":                         "@gpg B",
		"user user.signingkey=A; tracked user.signingkey=B":                      "can write that file",
		"tracked user.signingkey=B; repo user.signingkey=C":                      "@gpg C",
		"repo include.path=x; included user.signingkey=B":                        "@gpg B",
		"tracked includeif.onbranch:x.path=x; included user.signingkey=B":        "may include it",
		"user user.signingkey=A; tracked gpg.format=ssh":                         "can write that file",
		"user user.signingkey=A; user gpg.program=a; user gpg.openpgp.program=b": "@b A",
		"user user.signingkey=A; repo gpg.program=gpg2":                          "@gpg2 A",
		"user user.signingkey=A; repo gpg.program=python3":                       "names a program in /repo",
		"user user.signingkey=A; user gpg.program=/ws/gpg":                       "within reach",

		ssh + "user user.signingkey=~/.ssh/id.pub":                               "@ssh-keygen @~/.ssh/id.pub",
		ssh + "user user.signingkey=/ws/id.pub":                                  "within reach",
		ssh + "user user.signingkey=key::ecdsa-x AAAA":                           "@ssh-keygen agent ecdsa-x AAAA",
		ssh + "user user.signingkey=ssh-rsa AAAA; user gpg.ssh.program=/op/sign": "@/op/sign agent ssh-rsa AAAA",
		ssh + me: "no signing key",
		ssh + "repo gpg.ssh.defaultkeycommand=ssh-add -L":              `["@ssh-add" "-L"]`,
		ssh + "repo gpg.ssh.defaultkeycommand=sh -c x":                 "names a program",
		ssh + "user gpg.ssh.defaultkeycommand=sh /ws/key":              "within reach",
		ssh + `user gpg.ssh.defaultkeycommand=sh  -c 'a "\b' "c\"" ''`: `["@sh" "-c" "a \"\\b" "c\"" ""]`,
	} {
		s, err := Choose(Parse(listing(lines), "", trust), host)
		got := fmt.Sprint(err)
		if err == nil {
			got = fmt.Sprintf("%s %s %s %q", s.Program, s.Key, s.PublicKey, s.KeyCommand)
		}
		if !strings.Contains(got, want) {
			t.Errorf("%s\n got %s\nwant %s", lines, got, want)
		}
	}
}

func TestListsPublicKeys(t *testing.T) {
	for text, want := range map[string]bool{
		"# team\r\n\r\nme@a.test namespaces=\"git\" ssh-ed25519 AAAAC3 me\r\n": true,
		"ssh-rsa AAAAB3": true, "SSHKRL\n\x00\x00": true,
		"-----BEGIN OPENSSH PRIVATE KEY-----\nAAAAC3\n": false, "token=hunter2\n": false,
	} {
		if ListsPublicKeys(text) != want {
			t.Errorf("%q: want %t", text, want)
		}
	}
}
