//go:build e2e

package e2e

import (
	"strings"
	"testing"
)

// complete presses Tab at the end of a line.
func (w *world) complete(line string) outcome {
	w.t.Helper()
	return w.cordon(append([]string{"__complete"}, strings.Split(line, " ")...)...).succeeds()
}

func TestCompletionOffersProfiles(t *testing.T) {
	asEach(t, func(w *world) {
		for _, name := range []string{"mine", "mine-2.é", "ci", "mi$(id)", "mi`id`", "mi;id", "mi ne", "mi\nne", "mi\x1b[2J", "mi*", "-mi"} {
			w.write("~/.config/cordon/profiles/"+name+".json", "{}")
		}
		for _, line := range []string{"-p mi", "run --profile mi", "profile show mi", "profile validate -w . mi"} {
			w.complete(line).prints("words\nmine\t\nmine-2.é\t\n")
		}
		w.complete("--profile=read-").prints("words\n--profile=read-only\t\n")
		w.complete("-p ci").prints("words\nci\t\n")
		w.complete("-p ").shows("\ndefault\t\n").lacks("-mi")
		for _, line := range []string{"-p ./", "-p nothing", "--profile=./", "profile show ./", "profile show mine mi"} {
			w.complete(line).prints("files\n")
		}
	})
}

func TestCompletionOffersRunningSessions(t *testing.T) {
	asEach(t, func(w *world) {
		w.complete("--session ").prints("words\n")
		w.t.Cleanup(func() { w.cordon("session", "stop", "dev", "other") })
		w.host("cordon --session dev true; cordon --session other true")
		for _, line := range []string{
			"--session d", "job list --session d", "session stop d", "session stop other d", "session end-turn d", "session allow d",
		} {
			w.complete(line).prints("words\ndev\t\n")
		}
		w.complete("session allow dev ").lacks("other")
		w.cordon("session", "stop", "dev").succeeds()
		w.complete("--session=").prints("words\n--session=other\t\n")
	})
}
