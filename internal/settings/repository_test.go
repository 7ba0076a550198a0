package settings

import (
	"strings"
	"testing"
)

const (
	repositoryConfig = `# mine
[remote "origin"]
	url = https://me:hunter2@git.test/a.git
	fetch = +refs/heads/*:refs/remotes/origin/*
#	url = https://me:hunter2@old.test/a.git
[http "https://git.test/"]
	extraheader = AUTHORIZATION: \
basic hunter2
[url "https://me:hunter2@git.test/"] insteadOf = git:
	pushInsteadOf = push:
`
	redactedConfig = `# mine
[remote "origin"]
	url = https://git.test/a.git	# redacted by cordon
	fetch = +refs/heads/*:refs/remotes/origin/*
	# redacted by cordon
[http "https://git.test/"]
	# redacted by cordon
[url "https://git.test/"]	insteadof = git:	# redacted by cordon
	pushInsteadOf = push:
`
)

func TestRedactionChangesOnlyLinesWithSecrets(t *testing.T) {
	if got := string(Repository{}.Redact([]byte(repositoryConfig))); got != redactedConfig {
		t.Errorf("got\n%s", got)
	}
	for _, config := range []string{
		redactedConfig,
		"[remote \"origin\"]\r\n\turl = https://me@git.test/pypi-mirror-of-the-whole-team/auth.git\r\n[commit]\r\ngpgsign",
		"[branch \"sk-1234-fix-the-token-page\"]\n\tremote = origin\n\tmerge = refs/heads/sk-1234-fix-the-token-page\n",
		"[submodule \"auth\"]\n\turl = git@git.test:a/secrets.git\n[credential]\n\thelper = store\n[broken\n",
		"[lfs \"https://git.test/a.git/info/lfs\"]\n\taccess = basic\n[remote \"a\"]\n\turl = ssh://git@git.test:22/a\n",
	} {
		if got := string(Repository{}.Redact([]byte(config))); got != config {
			t.Errorf("got\n%s", got)
		}
	}
	if got := (Repository{}).Redact([]byte("[branch \"a\"]\nremote = https://me:hunter2@git.test\n")); strings.Contains(string(got), "hunter2") {
		t.Errorf("got\n%s", got)
	}
	if got := string(Repository{}.Redact([]byte("[broken\nurl = https://me:hunter2@git.test\n\"token = hunter2\n"))); strings.Contains(got, "hunter2") {
		t.Errorf("got\n%s", got)
	}
}

func TestRestoreKeepsEverySecret(t *testing.T) {
	const added, own = "[user]\n\tname = Me\n", "[remote \"own\"]\n\turl = https://me:own@git.test/\n"
	restore := func(config, shown, edited string) string {
		restored, err := Repository{}.Restore([]byte(config), []byte(shown), []byte(edited))
		if err != nil {
			return "refused"
		}
		return string(restored)
	}
	if got := restore(repositoryConfig, redactedConfig, added+redactedConfig); got != added+repositoryConfig {
		t.Errorf("an addition gave\n%s", got)
	}
	if got := restore(own+repositoryConfig, own+redactedConfig, redactedConfig); got != repositoryConfig {
		t.Errorf("removing the command's own secret gave\n%s", got)
	}
	const url = "\turl = https://git.test/a.git\t# redacted by cordon\n"
	for _, instead := range []string{"", "\turl = https://git.test/a.git\n", strings.Replace(url, "git.test", "other.test", 1), "\tx = \\\n" + url} {
		if got := restore(repositoryConfig, redactedConfig, strings.Replace(redactedConfig, url, instead, 1)); got != "refused" {
			t.Errorf("%q gave\n%s", instead, got)
		}
	}
}
