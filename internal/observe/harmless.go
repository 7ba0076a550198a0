package observe

import (
	"path"
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/plan"
)

// optionalServices are what C libraries and loggers try, and do without.
var optionalServices = []string{
	"/run/nscd", "/var/run/nscd", "/dev/log", "/run/systemd", "/var/lib/sss", "/run/samba", "/run/nslcd",
	"/run/avahi-daemon", "/run/utmp",
}

// optionalWrites are parts of the paths at which tools keep what they can do without.
var optionalWrites = []string{
	"/__pycache__/", "/go/telemetry/", "/.npm/_logs/", "/.npm/_update-notifier-last-checked/", "/cache/fontconfig/",
	"/.cache/fontconfig/", "/.git/opencode/", "/CLAUDE_BASE",
	"/.bash_history", "/.zsh_history", "/.python_history", "/.node_repl_history", "/.lesshst", "/.wget-hsts", "/.zcompdump",
}

// harmless reports whether a refusal is of something that ordinary tools try,
// and that changes nothing for them when it fails. command is the caller's.
func harmless(act plan.Act, target string, command func() []string) bool {
	below := func(dir string) bool { return strings.HasPrefix(target+"/", dir+"/") }
	switch act {
	case plan.Read:
		// Libraries size the machine up there, and nothing there is the user's.
		return below("/proc") || below("/sys") || slices.ContainsFunc(optionalServices, below)
	case plan.Connect:
		return slices.ContainsFunc(optionalServices, below) && target != "/run/systemd/private"
	}
	if slices.ContainsFunc(optionalWrites, func(part string) bool { return strings.Contains(target+"/", part) }) {
		return true
	}
	switch {
	case act != plan.Create:
	case path.Base(target) == "index.lock":
		// These refresh the index if they can. The same call is fatal to git add.
		args := command()
		return path.Base(args[0]) == "git" && slices.Contains([]string{"status", "diff", "describe"}, subcommand(args[1:]))
	case strings.HasSuffix(target, "/.config"), strings.HasSuffix(target, "/.config/go"):
		// Go's tools are on their way to the telemetry folder.
		args := command()
		return path.Base(args[0]) == "go" && !slices.Contains(args, "-w") || strings.Contains(args[0], "/pkg/tool/")
	}
	return false
}

// subcommand returns the first of git's arguments that is not one of its own options.
func subcommand(args []string) string {
	for i := 0; i < len(args); i++ {
		if slices.Contains([]string{"-c", "-C", "--git-dir", "--work-tree"}, args[i]) {
			i++
		} else if !strings.HasPrefix(args[i], "-") {
			return args[i]
		}
	}
	return ""
}
