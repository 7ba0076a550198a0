//go:build e2e

package e2e

import (
	"slices"
	"strings"
	"testing"
)

// variableFix requires that check calls a variable dropped, and returns the flags with its fix added.
func (w *world) variableFix(name string, flags ...string) []string {
	w.t.Helper()
	o := w.cordon(slices.Concat([]string{"check"}, flags, []string{"env", name})...).exits(1).shows("dropped: ").lacks("fake-")
	_, fix, _ := strings.Cut(o.stdout, "\nfix: ")
	return slices.Concat(flags, strings.Fields(fix))
}

func TestVariablesAreJudgedByNameAndValue(t *testing.T) {
	asEach(t, func(w *world) {
		kept := []string{
			"CACHE_KEY=v1", "AUTH_URL=https://auth.test/login", "DISABLE_AUTH=1", "GITHUB_HEAD_REF=sk-1234-fix-the-login-page",
		}
		w.env = append(append(w.env, kept...),
			"SSHPASS=fake-1", "DB=postgres://db.test/a?password=fake-2", "STORAGE=AccountName=a;AccountKey=fake-3",
			"REMOTE=https://ghp_fake-4@git.test/r", "OTEL_EXPORTER_OTLP_HEADERS=x-team=fake-5", "ID=eyJhbGciOiJIUzI1NiJ9.e30.fake-6")
		got := w.inside("env; cat /proc/*/environ; true").succeeds().lacks("fake-")
		for _, variable := range kept {
			got.shows(variable + "\n")
		}
		w.inside("echo $SSHPASS", w.variableFix("SSHPASS")...).succeeds().prints("fake-1\n")
		w.inside("echo $CACHE_KEY", w.variableFix("CACHE_KEY", "-p", "ci")...).succeeds().prints("v1\n")
	})
}

func TestGitStartsWithoutItsSecretVariables(t *testing.T) {
	asEach(t, func(w *world) {
		w.env = append(w.env, "GIT_CONFIG_COUNT=4",
			"GIT_CONFIG_KEY_0=url.https://me:fake-1@git.test/.insteadOf", "GIT_CONFIG_VALUE_0=https://git.test/",
			"GIT_CONFIG_KEY_1=url.https://other.test/.insteadOf", "GIT_CONFIG_VALUE_1=https://me:fake-2@git.test/",
			"GIT_CONFIG_KEY_2=sendemail.smtpPass", "GIT_CONFIG_VALUE_2=fake-3",
			"GIT_CONFIG_KEY_3=core.abbrev", "GIT_CONFIG_VALUE_3=9")
		w.inside("env").succeeds().lacks("fake-")
		w.inside("git config core.abbrev && git ls-remote --get-url https://git.test/r").succeeds().prints("9\nhttps://git.test/r\n")
		w.inside("git config sendemail.smtpPass", w.variableFix("GIT_CONFIG_VALUE_2")...).succeeds().prints("fake-3\n")
	})
}
