package fault

import (
	"fmt"
	"os/exec"
	"testing"
)

func TestPrintable(t *testing.T) {
	for text, want := range map[string]string{
		"naïve 'name'": "naïve 'name'", "a\nb\r\t": `a\nb\r\t`, "\x1b[2J\x7f": `\x1b[2J\x7f`,
		"\u009b\u202e": `\u009b\u202e`, "\xff\x9b": `\xff\x9b`,
	} {
		if got := Printable(text); got != want {
			t.Errorf("Printable(%q) = %s, want %s", text, got, want)
		}
	}
}

func TestShellWordSurvivesAShell(t *testing.T) {
	for _, word := range []string{"", "plain/a.b", "a b", "it's", "a$HOME/b", "a*b", "~", "#a", "a\nb", `a\b`, "a;b"} {
		out, err := exec.Command("sh", "-c", "printf '[%s]' "+ShellWord(word)+" end").Output()
		if err != nil || string(out) != "["+word+"][end]" {
			t.Errorf("%q came back as %q (%v)", word, out, err)
		}
	}
}

func TestOutermostFixWins(t *testing.T) {
	wrapped := fmt.Errorf("context: %w", New("cause", "inner"))
	if inner, outer := Fix(wrapped), Fix(WithFix(wrapped, "outer")); inner != "inner" ||
		outer != "outer" || Fix(nil) != "" {
		t.Errorf("fixes %q and %q", inner, outer)
	}
}
