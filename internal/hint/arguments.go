package hint

import (
	"maps"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/commands"
	"github.com/cordon/cordon/internal/fsat"
	"github.com/cordon/cordon/internal/plan"
	"github.com/cordon/cordon/internal/report"
	"github.com/cordon/cordon/internal/sandbox/protocol"
	"github.com/cordon/cordon/internal/tilde"
)

// maxPaths bounds the paths that are looked up for one command.
const maxPaths = 1000

// Command is a command as it was started. It is not safe for concurrent use.
type Command struct {
	// dir, home and env are as it saw them.
	dir, home string
	env       []string
	args      []string
	calls     []commands.Call
	live      *plan.Live
}

// Parse reads the command's arguments.
func Parse(command *protocol.Command, live *plan.Live) *Command {
	c := &Command{dir: command.Dir, env: command.Env, args: command.Args, live: live}
	for _, variable := range c.env {
		if home, ok := strings.CutPrefix(variable, "HOME="); ok {
			c.home = home
		}
	}
	c.calls = commands.List(c.args, c.dir, c.home, c.env)
	return c
}

// Paths yields the absolute paths that the arguments may mean, with what their program does to them.
// Most words are taken for one, so few of them exist.
func (c *Command) Paths(yield func(string, plan.Act) bool) {
	seen := map[string]bool{}
	for _, call := range c.calls {
		for _, word := range inputs(call) {
			for _, spelled := range PathsIn(word) {
				p := c.absolute(call.Dir, spelled)
				if p != "" && !seen[p] && (len(seen) >= maxPaths || !yield(p, actOf(call.Words[0]))) {
					return
				}
				seen[p] = true
			}
		}
	}
}

// actOf knows the programs that look a file up before they change it, so that the broker never sees them try.
func actOf(program string) plan.Act {
	switch path.Base(program) {
	case "chgrp", "chmod", "chown":
		return plan.Modify
	case "rm", "rmdir":
		return plan.Remove
	}
	return plan.Read
}

// absolute returns "" for a relative path in a folder that is not known.
func (c *Command) absolute(dir, spelled string) string {
	spelled = tilde.Expand(spelled, c.home)
	switch {
	case path.IsAbs(spelled):
		return spelled
	case dir == "":
		return ""
	}
	return dir + "/" + spelled
}

// inputs returns the words of a call that may name something for it to read.
func inputs(call commands.Call) (words []string) {
	program, args := path.Base(call.Words[0]), call.Words[1:]
	if program == "echo" || program == "printf" {
		return nil
	}
	takesPattern := slices.Contains([]string{"awk", "egrep", "fgrep", "grep", "rg", "sed"}, program) && !slices.Contains(args, "-f")
	for i, arg := range args {
		switch {
		case takesPattern && !strings.HasPrefix(arg, "-"):
			takesPattern = false
		case i > 0 && (args[i-1] == "-o" || args[i-1] == "--output"), strings.HasPrefix(arg, "--output="):
		default:
			words = append(words, arg)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(call.Assigned)) {
		if value := call.Assigned[name]; name != "PATH" && strings.Contains(value, "/") {
			words = append(words, value)
		}
	}
	return words
}

// PathsIn returns the paths that one argument may hold, as it spells them: all of it, an option's value,
// or a part of a list or of a program's text.
func PathsIn(word string) (paths []string) {
	add := func(spelled string) {
		if spelled == "" || len(spelled) >= unix.PathMax || slices.Contains(paths, spelled) || len(paths) >= maxPaths {
			return
		}
		paths = append(paths, spelled)
		if glob := strings.IndexAny(spelled, "*?["); glob > 0 && strings.Contains(spelled[:glob], "/") {
			paths = append(paths, spelled[:strings.LastIndexByte(spelled[:glob], '/')+1])
		}
	}
	add(word)
	if _, value, ok := strings.Cut(word, "="); ok {
		add(value)
	}
	if len(word) > 2 && word[0] == '-' && startsPath(word[2:]) { // -I/usr/include
		add(word[2:])
	}
	for _, separators := range []string{"'\"`", "'\"` \t\n=:,;@()[]{}<>|&"} {
		for part := range strings.FieldsFuncSeq(word, func(r rune) bool { return strings.ContainsRune(separators, r) }) {
			if startsPath(part) && part != "/" { // which in a program divides, or separates
				add(part)
			}
		}
	}
	return paths
}

// startsPath is false for what follows the scheme of a URL with a host.
func startsPath(text string) bool {
	isURL := strings.HasPrefix(text, "//") && !strings.HasPrefix(text, "///")
	return !isURL && (strings.HasPrefix(text, "/") || strings.HasPrefix(text, "~/") || strings.HasPrefix(text, "../"))
}

// OutOfSight tells of the programs and the paths in the arguments that the host has, and the command could not read.
// It leaves out those that were refused for writing, and the folders on the way to them.
func (c *Command) OutOfSight(written []string) (hints []Hint) {
	add := func(refusal *plan.Refusal) {
		if refusal == nil || len(hints) == maxHints || isClaudeCodes(refusal.Path) ||
			slices.ContainsFunc(written, func(p string) bool { return fsat.Within(p, refusal.Path) }) ||
			slices.ContainsFunc(hints, func(h Hint) bool { return fsat.Within(refusal.Path, h.UnsafeTarget) && len(h.Fix) > 0 }) ||
			slices.ContainsFunc(hints, func(h Hint) bool { return h.UnsafeTarget == refusal.Path }) {
			return
		}
		hints = append(hints, OfRefusal(refusal))
	}
	searched := map[[2]string]bool{}
	for _, call := range c.calls {
		if key := [2]string{call.Dir, call.Words[0]}; !searched[key] {
			searched[key] = true
			add(c.HiddenProgram(call.Dir, call.Words[0]))
		}
	}
	for p, act := range c.Paths {
		add(c.live.OutOfSight(p, act))
	}
	return hints
}

// isClaudeCodes knows the files with which Claude Code starts each line, and which it does without.
func isClaudeCodes(path string) bool {
	return strings.Contains(path, "/shell-snapshots/snapshot-") || strings.Contains(path+"/", "/rm-guard/")
}

// OfRefusal tells of one path that is out of sight.
func OfRefusal(refusal *plan.Refusal) Hint {
	return Hint{KindOf(refusal.Act()), refusal.Path, refusal.Rule, refusal.Remedy()}
}

// KindOf returns the kind of denial that a refusal of the act is.
func KindOf(act plan.Act) report.Kind {
	switch act {
	case plan.Read:
		return report.Read
	case plan.Connect:
		return report.Socket
	}
	return report.Write
}
