package commands

import (
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// wrapper is a program whose arguments end in another command.
type wrapper struct {
	name string
	// letters and long are the options that take a value.
	letters, long string
	// skip counts the operands before the command.
	skip int
	// harmless says that it changes nothing itself.
	harmless bool
}

var wrappers = []wrapper{
	{name: "env", letters: "uCSa", long: "--unset --chdir --split-string --argv0", harmless: true},
	{
		name: "sudo", letters: "ugCDhprtTUR",
		long: "--user --group --close-from --chdir --host --prompt --role --type --command-timeout --other-user --chroot",
	},
	{name: "doas", letters: "uC"},
	{name: "pkexec", long: "--user"},
	{name: "run0", letters: "ugD", long: "--user --group --chdir --setenv"},
	{name: "command", harmless: true},
	{name: "builtin", harmless: true},
	{name: "exec", letters: "a"},
	{name: "noglob"},
	{name: "busybox"},
	{name: "nohup"},
	{name: "setsid"},
	{name: "fakeroot", letters: "is"},
	{name: "nice", letters: "n", long: "--adjustment", harmless: true},
	{name: "ionice", letters: "cn", long: "--class --classdata"},
	{name: "chrt", skip: 1},
	{name: "taskset", skip: 1},
	{name: "stdbuf", letters: "ioe", long: "--input --output --error", harmless: true},
	{name: "time", letters: "fo", long: "--format --output"},
	{name: "timeout", letters: "ks", long: "--kill-after --signal", skip: 1, harmless: true},
	{name: "flock", letters: "wE", long: "--timeout --wait --conflict-exit-code", skip: 1},
	{name: "watch", letters: "nq", long: "--interval --equexit"},
	{name: "xargs", letters: "adEILnPs", long: "--arg-file --delimiter --max-args --max-procs --max-chars"},
}

// option is one that takes a value, by its letter or long name.
type option struct {
	name  string
	value word
}

// options reads them as getopt does, up to the first operand.
func (w *wrapper) options(args []word) (found []option, rest []word) {
	for len(args) > 0 && strings.HasPrefix(args[0].text, "-") {
		arg := args[0]
		args = args[1:]
		if arg.text == "--" {
			break
		}
		name, value, attached := strings.Cut(arg.text, "=")
		if strings.HasPrefix(name, "--") {
			long := strings.Fields(w.long)
			i := slices.IndexFunc(long, func(l string) bool { return strings.HasPrefix(l, name) })
			if i < 0 {
				continue
			}
			name = long[i]
		} else if i := strings.IndexAny(arg.text, w.letters); i > 0 {
			name, value = arg.text[i:i+1], arg.text[i+1:]
			attached = value != ""
		} else {
			continue
		}
		arg.text = value
		if !attached && len(args) > 0 {
			arg, args = args[0], args[1:]
		}
		found = append(found, option{name, arg})
	}
	return found, args
}

// descend evaluates what a command is told to run. It reports whether the command does nothing besides.
func (j *evaluator) descend(words []word, input *word) (harmless bool) {
	name, args := words[0].program(), words[1:]
	switch name {
	case "sh", "bash", "dash", "ash", "ksh", "mksh", "zsh":
		return j.shell(name, args, input)
	case "eval":
		j.script(joined(args), syntax.LangBash)
		return true
	case "trap":
		args = operands(args)
		if len(args) > 1 {
			j.inSubshell(func() {
				j.dir = ""
				j.forget()
				j.script(args[0], syntax.LangBash)
			})
		}
	case "su", "runuser":
		j.su(args, input)
	case "find":
		for _, command := range findCommands(args) {
			j.call(command, nil)
		}
	}
	if i := slices.IndexFunc(wrappers, func(w wrapper) bool { return w.name == name }); i >= 0 {
		j.inSubshell(func() { harmless = j.unwrap(&wrappers[i], args, input) })
	}
	return harmless
}

func (j *evaluator) unwrap(w *wrapper, args []word, input *word) (harmless bool) {
	if w.name == "command" && len(args) > 0 && (args[0].text == "-v" || args[0].text == "-V") {
		return true // it only looks the name up
	}
	options, command := w.options(args)
	command = command[min(w.skip, len(command)):]
	harmless = w.harmless && allExact(args[:len(args)-len(command)])
	for _, o := range options {
		switch {
		case o.name == "--chdir", o.name == "D", o.name == "C" && w.name == "env":
			j.dir = j.absolute(o.value)
		case o.name == "--split-string", o.name == "S":
			j.script(joined(slices.Concat([]word{{text: "env"}, o.value}, quoted(command))), syntax.LangPOSIX)
			return false
		case o.name == "--argv0", o.name == "a":
			harmless = false // one program may be many, by that name
		}
	}
	for (w.name == "env" || w.name == "sudo") && len(command) > 0 && strings.Contains(command[0].text, "=") {
		name, value, _ := strings.Cut(command[0].text, "=")
		j.noteVariable(name)
		j.set(name, value)
		command, harmless = command[1:], harmless && command[0].exact()
	}
	switch {
	case w.name == "watch":
		j.script(joined(command), syntax.LangBash)
	case w.name == "flock" && len(command) == 2 && command[0].option():
		j.script(command[1], syntax.LangBash)
	case w.name == "xargs":
		j.call(xargsCommand(command, options, input), nil)
	case w.name == "sudo" && len(command) == 0 && hasOption(args, "si", "--shell", "--login"):
		j.shell("sh", nil, input)
	default:
		j.call(command, input)
	}
	return harmless
}

func allExact(words []word) bool {
	return !slices.ContainsFunc(words, func(w word) bool { return !w.exact() })
}

func quoted(words []word) []word {
	words = slices.Clone(words)
	for i := range words {
		if words[i].known() {
			words[i].text = Quote([]string{words[i].text})
		}
	}
	return words
}

func xargsCommand(command []word, options []option, input *word) []word {
	items := []word{{text: unknown}}
	if input != nil {
		items = split(word{text: input.text})
	}
	i := slices.IndexFunc(options, func(o option) bool { return o.name == "I" && o.value.text != "" })
	if i < 0 && len(command) > 0 {
		return slices.Concat(command, items)
	}
	command = slices.Clone(command)
	for n, w := range command {
		if marker := options[i].value.text; w.text == marker && len(items) == 1 {
			command[n] = items[0]
		} else {
			command[n].text = strings.ReplaceAll(w.text, marker, unknown)
		}
	}
	return command
}

// findCommands returns what find's -exec and its kin would run.
func findCommands(args []word) (commands [][]word) {
	inside := false
	for _, w := range args {
		switch {
		case !inside && slices.Contains([]string{"-exec", "-execdir", "-ok", "-okdir"}, w.text):
			inside, commands = true, append(commands, nil)
		case w.text == ";" || w.text == "+":
			inside = false
		case inside:
			w.text = strings.ReplaceAll(w.text, "{}", unknown)
			commands[len(commands)-1] = append(commands[len(commands)-1], w)
		}
	}
	return commands
}

// su takes its options after the user's name too.
func (j *evaluator) su(args []word, input *word) {
	su := wrapper{
		letters: "cugGsw", long: "--command --session-command --user --group --supp-group --shell --whitelist-environment",
	}
	for len(args) > 0 {
		options, rest := su.options(args)
		for _, o := range options {
			switch o.name {
			case "c", "--command", "--session-command":
				j.shell("sh", []word{{text: "-c"}, o.value}, input)
				return
			case "u", "--user":
				j.call(rest, input)
				return
			}
		}
		args = rest[min(1, len(rest)):]
	}
	j.shell("sh", nil, input)
}

// shell evaluates a line given with -c or on standard input. It does not read a script's file.
func (j *evaluator) shell(name string, args []word, input *word) (harmless bool) {
	all, letters := args, ""
	for harmless = true; len(args) > 0 && (strings.HasPrefix(args[0].text, "-") || strings.HasPrefix(args[0].text, "+")); {
		arg := args[0].text
		args = args[1:]
		if arg == "--" || arg == "-" {
			break
		}
		values := strings.Count(arg, "o") + strings.Count(arg, "O")
		switch {
		case arg == "--rcfile" || arg == "--init-file":
			values, harmless = 1, false
		case strings.HasPrefix(arg, "--"):
			values, harmless = 0, harmless && slices.Contains([]string{"--login", "--norc", "--noprofile"}, arg)
		default:
			// Others change how the line is read: with -k, any argument may set a variable.
			letters += arg[1:]
			harmless = harmless && strings.Trim(arg[1:], "celuxo") == "" &&
				(values == 0 || hasWord(args[:min(1, len(args))], "pipefail") && values == 1)
		}
		args = args[min(values, len(args)):]
	}
	dialect := syntax.LangBash
	if name == "zsh" {
		dialect = syntax.LangZsh
	}
	j.inSubshell(func() {
		switch {
		case strings.Contains(letters, "c") && len(args) > 0:
			j.parameters, harmless = args[1:], harmless && allExact(all[:len(all)-len(args)])
			j.script(args[0], dialect)
		case input != nil && (len(args) == 0 || strings.Contains(letters, "s")):
			j.parameters, harmless = nil, false
			j.script(*input, dialect)
		default:
			harmless = false
		}
	})
	return harmless
}
