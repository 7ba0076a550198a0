package claudecode

import (
	"strings"
	"testing"
)

func TestParseLine(t *testing.T) {
	const before = "source /s 2>/dev/null || true && export A=1\n: && { 'eval' 'x' || :; } && eval "
	const after = " < /dev/null && pwd -P >| /tmp/claude-1-cwd"
	for quoted, want := range map[string]string{
		`ls`:                               "ls",
		`'echo '"'"'é'"'"' $(a)'`:          "echo 'é' $(a)",
		`"echo \"\$A\" \n"`:                `echo "$A" \n`,
		`'a && pwd -P >| /home/me/.zshrc'`: "a && pwd -P >| /home/me/.zshrc",
	} {
		line := ParseLine(before + quoted + after)
		if line.Command != want || line.FolderFile != "/tmp/claude-1-cwd" ||
			line.WritingFolderTo(">&9") != before+quoted+" < /dev/null && pwd -P >&9" {
			t.Errorf("%s gives %+v", quoted, line)
		}
	}
	for _, text := range []string{"", "lint --all", "eval 'a && pwd -P >| /tmp/x'", "a && pwd -P >| relative", "a '" + after, "A=1"} {
		if line := ParseLine(text); line != (Line{Text: text}) {
			t.Errorf("%s gives %+v", text, line)
		}
	}
}

func TestWords(t *testing.T) {
	t.Setenv("HOME", "/home/me")
	t.Setenv("DIR", "/a b")
	for text, want := range map[string]string{
		`cordon run -- ~/x "$DIR"/y ${DIR} 'a'\ b '~/z'`: "cordon|run|--|/home/me/x|/a b/y|/a b|a b|~/z",
		`cordon hook claude-code || exit 2`:              "cordon|hook|claude-code",
		`cordon run a; b`:                                "",
		`cordon run a && b`:                              "",
		`cordon run a || b`:                              "",
		`cordon run a | b`:                               "",
		`cordon run a >b`:                                "",
		`cordon run "$(b)"`:                              "",
		`cordon run ${DIR:-$(b)}`:                        "",
		`cordon run $NOT_SET_ANYWHERE`:                   "",
		`LD_PRELOAD=b cordon run a`:                      "",
	} {
		if got := strings.Join(Words(text), "|"); got != want {
			t.Errorf("%s gives %s", text, got)
		}
	}
}
