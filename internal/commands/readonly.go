package commands

import (
	"path"
	"slices"
	"strings"
)

// readOnlyPrograms change nothing, whatever their arguments.
var readOnlyPrograms = []string{
	":", "basename", "cat", "cd", "cmp", "comm", "cut", "df", "diff",
	"dirname", "du", "echo", "exit", "expr", "false", "grep", "head",
	"id", "ls", "md5sum", "nl", "nproc", "od", "paste", "pwd",
	"readlink", "realpath", "rev", "seq", "sha256sum", "sleep", "stat",
	"tac", "tail", "tr", "true", "type", "uname", "wc", "which", "whoami",
}

// isSystemProgram reports whether a program is the one that its name suggests, and not ./ls.
func isSystemProgram(program word) bool {
	dir, _ := path.Split(program.text)
	return program.exact() && (dir == "" || dir == "/bin/" || dir == "/usr/bin/")
}

// onlyReads reports whether a command is known to change nothing.
func onlyReads(words []word) bool {
	name, args := words[0].program(), words[1:]
	if slices.Contains(readOnlyPrograms, name) {
		return true
	}
	// For the rest the options decide, and a variable or a file's name may be one.
	if !allExact(args) {
		return false
	}
	// An option's value may be --, which then ends nothing.
	options := slices.DeleteFunc(slices.Clone(args), func(w word) bool { return w.text == "--" })
	switch name {
	case "printf":
		// -v and %n set a variable.
		return len(args) > 0 && !args[0].option() &&
			!strings.Contains(strings.NewReplacer("%s", "", "%d", "").Replace(args[0].text), "%")
	case "test", "[":
		return !hasWord(args, "-v", "-R")
	case "date":
		return !slices.ContainsFunc(args, func(w word) bool { return w.text != "-u" && !strings.HasPrefix(w.text, "+") })
	case "file":
		return !hasOption(options, "C", "--compile")
	case "sort":
		return !hasOption(options, "o", "--output", "--compress-program")
	case "uniq":
		return len(operands(args)) < 2
	case "rg":
		return !hasOption(options, "", "--pre", "--hostname-bin")
	case "find":
		return !hasWord(args, "-delete", "-exec", "-execdir", "-ok", "-okdir", "-fls", "-fprint", "-fprint0", "-fprintf")
	case "sed":
		return len(args) > 1 && args[0].text == "-n" && strings.TrimLeft(args[1].text, "0123456789,$") == "p" &&
			!slices.ContainsFunc(args[2:], word.option)
	case "git":
		return gitReads(options)
	}
	return false
}

func gitReads(args []word) bool {
	if hasWord(args[:min(1, len(args))], "--no-pager") {
		args = args[1:]
	}
	if len(args) == 0 {
		return false
	}
	switch subcommand, rest := args[0].text, args[1:]; subcommand {
	case "status", "log", "show", "diff", "blame", "rev-parse", "ls-files":
		return !hasOption(rest, "", "--output", "--ext-diff", "--textconv")
	case "branch", "remote":
		return !slices.ContainsFunc(rest, func(w word) bool {
			return !hasWord([]word{w}, "-a", "-r", "-v", "-vv", "--show-current")
		})
	}
	return false
}
