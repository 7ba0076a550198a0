package claudecode

import (
	"os/exec"
	"regexp"
	"slices"
	"strings"
)

// The words of the script that a set-up installs, and of the hooks that call it. Users' files hold them.
const (
	// PrefixCommand is the subcommand of cordon hook that the script runs.
	PrefixCommand = "claude-prefix"
	// ExecWord comes before the program and the arguments of a hook in exec form.
	ExecWord = "--exec"
	// HookWord comes before the event of one of cordon's own hooks.
	HookWord = "--hook"

	// rewriteCommand is the subcommand of the hook that rewrites commands.
	rewriteCommand = "claude-code"
)

// call is a use of cordon in a set-up.
type call struct {
	program string
	// flags are those that choose the sandbox.
	flags []string
}

// newCall takes the program and the flags from words, less some that say what to run.
func newCall(words []string, skip int, end string) *call {
	if words == nil {
		return nil
	}
	flags := words[min(skip, len(words)):]
	if at := slices.Index(flags, end); at >= 0 {
		flags = flags[:at]
	}
	return &call{words[0], flags}
}

// prefix is a value of PrefixVariable.
type prefix struct {
	// call is nil if the prefix does not lead to cordon.
	*call
	// script is the file that the value names. It is empty if the value is a program and a flag.
	script string
	// installed says that a set-up wrote the script.
	installed bool
}

func readPrefix(value string) prefix {
	// Claude Code takes what follows the last " -" as one flag.
	if program, ok := strings.CutSuffix(value, " --shell"); ok && IsCordon(program) {
		return prefix{call: &call{program: program}}
	}
	path, err := exec.LookPath(value)
	if err != nil {
		path = value
	}
	data, _ := readFile(path) // then it is none of ours
	if c := newCall(cordonCall(string(data), PrefixCommand), 3, "--"); c != nil {
		return prefix{c, value, true}
	}
	words := cordonCall(string(data), "--shell")
	if len(words) > 1 && words[1] == "run" {
		return prefix{call: newCall(words, 2, "--shell"), script: value}
	}
	return prefix{call: newCall(words, 1, "--shell"), script: value}
}

// PrefixConfines reports whether a value of PrefixVariable leads to cordon.
func PrefixConfines(value string) bool { return readPrefix(value).call != nil }

// rewriter returns the call, if this is the hook that rewrites commands.
func (h hook) rewriter() *call {
	words := append([]string{h.command}, h.args...)
	if h.args == nil {
		words = cordonCall(h.command, rewriteCommand)
	}
	if len(words) < 3 || !IsCordon(words[0]) || words[1] != "hook" || words[2] != rewriteCommand {
		return nil
	}
	return newCall(words, 3, "--")
}

// callsScript reports whether a set-up wrote this hook, with that word. The script may have gone or moved since.
func (h hook) callsScript(word string) bool {
	return len(h.args) > 1 && h.args[0] == word && strings.Contains(h.command, "/"+scriptFolder+"/"+scriptName)
}

// escapesPrefix reports whether Claude Code would start the hook's program by itself, in no sandbox.
func (h hook) escapesPrefix() bool {
	return h.args != nil && !IsCordon(h.command) && !h.callsScript(ExecWord) && !h.callsScript(HookWord)
}

func (h hook) seesCommands() bool {
	pattern, err := regexp.Compile("^(" + strings.ReplaceAll(h.matcher, ",", "|") + ")$")
	return h.event == BeforeTool && (h.matcher == "" || h.matcher == "*" || err == nil && pattern.MatchString("Bash"))
}

// isRival reports whether this is somebody else's hook, which can rewrite a command too.
func (h hook) isRival() bool {
	return h.seesCommands() && h.rewriter() == nil && !h.callsScript(HookWord)
}
