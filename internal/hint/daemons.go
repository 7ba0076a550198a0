package hint

import (
	"path"
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/report"
	"github.com/cordon/cordon/internal/sandbox/protocol"
	"github.com/cordon/cordon/profiles"
)

// Tools start these daemons for themselves, and again when they need one.
var (
	helperNames = []string{
		"adb", "buck2", "dbus-daemon", "dbus-launch", "dirmngr", "git", "gpg-agent", "keyboxd", "pulseaudio", "sccache",
		"scdaemon", "turbo", "watchman",
	}
	// helperMarks are parts of a command line, in lower case.
	helperMarks = []string{
		"bazel", "bloop", "crashpad", "dmypy", "eslint_d", "gradle", "kotlin-compiler", "kotlin-daemon", "msbuild", "mvnd",
		"/node_modules/", "pantsd", "sbt-launch", "spring app", "spring server", "telemetry", "vbcscompiler",
	}
)

var shells = []string{"sh", "ash", "bash", "busybox", "dash", "fish", "ksh", "mksh", "zsh"}

// Daemons tells of those killed processes that the person meant to keep. mayLeave says that a session would keep them.
func Daemons(killed []protocol.Daemon, mayLeave bool) (hints []Hint) {
	for _, d := range killed {
		program, _, _ := strings.Cut(d.CommandLine, "\x00")
		line := strings.ToLower(d.CommandLine)
		switch {
		case !d.Detached && (program == "" || slices.Contains(shells, path.Base(program))): // it was put in the background
		case slices.Contains(helperNames, d.Name):
		case slices.ContainsFunc(helperMarks, func(mark string) bool { return strings.Contains(line, mark) }):
		case len(hints) == maxHints, slices.ContainsFunc(hints, func(h Hint) bool { return h.UnsafeTarget == d.Name }):
		case mayLeave:
			hints = append(hints, Hint{report.Daemon, d.Name, "a run ends when its command does", flag("session", "dev")})
		default:
			hints = append(hints, Hint{Kind: report.Daemon, UnsafeTarget: d.Name, Rule: "the profile lets no command run in the background"})
		}
	}
	return hints
}

func keepDaemon(fix profiles.Fix) string {
	if len(fix) == 0 {
		return "set commands.background to true, and use a --session"
	}
	return fix.String() + ", where it stays as a job that the session's later commands can reach"
}
