package hint

import (
	"encoding/json"
	"path"
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/commands"
	"github.com/cordon/cordon/internal/fsat"
	"github.com/cordon/cordon/internal/plan"
	"github.com/cordon/cordon/internal/report"
	"github.com/cordon/cordon/netns"
)

// A failed run reads at most maxFiles files for evidence, and that much of each.
const (
	maxFiles    = 24
	maxFileSize = 64 << 10
)

var (
	// runners run the project's own code, where grep, git or a compiler only read it. A version may follow the name.
	runners = []string{
		"bun", "bundle", "cargo", "deno", "dotnet", "flask", "go", "gradle", "java", "make", "mix", "mvn", "node", "npm", "npx",
		"perl", "php", "pnpm", "poetry", "prisma", "pytest", "python", "rails", "rake", "ruby", "ts-node", "tsx", "uv",
		"uvicorn", "yarn",
	}
	// exampleFiles list the variables that a project needs, as NAME=.
	exampleFiles = []string{".env.example", ".env.sample", ".env.template"}
	// databaseFiles say which variable leads to the project's database.
	databaseFiles = []string{"prisma/schema.prisma", "config/database.yml"}
)

// evidence is a text that may name a variable.
type evidence struct {
	// source ends the sentence "it is used …".
	source, text string
	// lists says that the text assigns the variables that are needed, and does not use them.
	lists bool
}

// MissedVariables tells of the dropped variables that the command's arguments use. With guess it looks in the scripts
// that the command ran too, and in the files in which its project says what it needs.
func (c *Command) MissedVariables(dropped []plan.DroppedVariable, guess bool) (hints []Hint) {
	line := strings.Join(c.args, " ")
	dropped = slices.DeleteFunc(slices.Clone(dropped), func(d plan.DroppedVariable) bool {
		return netns.IsProxyVariable(d.Name) || slices.Contains([]string{"_", "OLDPWD", "SHLVL"}, d.Name) || assigns(line, d.Name)
	})
	found := &search{Command: c, all: []evidence{{source: "in the arguments", text: line}}}
	if guess && len(dropped) > 0 {
		found.addCalls(c.calls, true)
	}
	for _, d := range dropped {
		i := slices.IndexFunc(found.all, func(e evidence) bool {
			return e.lists && assigns(e.text, d.Name) || !e.lists && uses(e.text, d.Name)
		})
		if i >= 0 && len(hints) < maxHints && (i == 0 || !assigns(found.dotenv, d.Name)) {
			hints = append(hints, Hint{report.Env, d.Name, d.Reason + ", and it is used " + found.all[i].source, plan.Remedy{Fix: d.Fix}})
		}
	}
	return hints
}

// search collects the evidence.
type search struct {
	*Command
	all []evidence
	// dotenv is the project's .env, from which a program may have got a variable after all.
	dotenv string
	opened map[string]bool
}

// read returns the start of a file that the command may read, the first time that it is asked for.
func (s *search) read(dir, name string) string {
	file := s.absolute(dir, name)
	if file == "" || s.opened[file] || len(s.opened) >= maxFiles {
		return ""
	}
	text, readable := s.live.Peek(file, maxFileSize)
	if readable {
		s.opened[file] = true
	}
	return text
}

func (s *search) addFile(dir, name string, lists bool) {
	if text := s.read(dir, name); text != "" {
		s.all = append(s.all, evidence{"in " + name, text, lists})
	}
}

// addCalls adds what the calls run. With tasks it follows them into a script of package.json or a recipe of make's.
func (s *search) addCalls(calls []commands.Call, tasks bool) {
	if s.opened == nil {
		s.opened = map[string]bool{}
	}
	for _, call := range calls {
		name, args := call.Words[0], call.Words[1:]
		program := strings.TrimRight(path.Base(name), "0123456789.")
		isOwn := strings.Contains(name, "/") && (!path.IsAbs(name) || fsat.Within(name, s.dir))
		switch {
		case slices.Contains(runners, program), slices.Contains(shells, program) && len(operands(args)) > 0:
			for _, operand := range operands(args) {
				s.addFile(call.Dir, operand, false)
			}
		case isOwn:
			s.addFile(call.Dir, name, false)
		default:
			continue
		}
		if tasks {
			s.addTask(call.Dir, program, operands(args))
		}
		for _, name := range databaseFiles {
			s.addFile(call.Dir, name, false)
		}
		for _, name := range exampleFiles {
			s.addFile(call.Dir, name, true)
		}
		s.dotenv += s.read(call.Dir, ".env") + "\n"
	}
}

// addTask adds only the task that was asked for. Others, such as a release, use tokens that this one does not.
func (s *search) addTask(dir, program string, names []string) {
	var file, script string
	switch program {
	case "npm", "pnpm", "yarn", "bun":
		var manifest struct{ Scripts map[string]string }
		file = "package.json"
		_ = json.Unmarshal([]byte(strings.TrimPrefix(s.read(dir, file), "\ufeff")), &manifest) // then it has no script
		for _, name := range names {
			script += manifest.Scripts[name] + "\n"
		}
	case "make":
		file = "Makefile"
		script = recipes(s.read(dir, file), names)
	default:
		return
	}
	s.all = append(s.all, evidence{source: "in " + file, text: script})
	s.addCalls(commands.List([]string{"sh", "-c", script}, dir, s.home, nil), false)
}

func operands(args []string) []string {
	return slices.DeleteFunc(slices.Clone(args), func(arg string) bool { return strings.HasPrefix(arg, "-") || strings.Contains(arg, "=") })
}

// recipes returns the lines of a Makefile's recipes for these targets, or for its first if there are none.
func recipes(makefile string, targets []string) (script string) {
	wanted := false
	for line := range strings.Lines(makefile) {
		if recipe, ok := strings.CutPrefix(line, "\t"); ok && wanted {
			script += strings.TrimLeft(strings.TrimSpace(recipe), "@-+") + "\n"
		}
		head, rest, isRule := strings.Cut(line, ":")
		if !isRule || strings.ContainsAny(line[:1], "\t.#") || strings.Contains(head, "=") || strings.HasPrefix(rest, "=") {
			continue
		}
		if len(targets) == 0 {
			targets = strings.Fields(head)
		}
		wanted = slices.ContainsFunc(strings.Fields(head), func(target string) bool { return slices.Contains(targets, target) })
	}
	return script
}

// uses reports whether a program's text reads a variable: as $NAME, or just after a word such as getenv, environ or ENV.
func uses(text, name string) bool {
	const reach = len(`GetEnvironmentVariable("`)
	return mentions(text, name, func(before, _ string) bool {
		near := before[max(len(before)-reach, strings.LastIndexByte(before, '\n')+1):]
		return strings.HasSuffix(strings.TrimRight(near, "{("), "$") || strings.Contains(strings.ToLower(near), "env")
	})
}

// assigns reports whether a text has NAME=, outside a comment.
func assigns(text, name string) bool {
	return mentions(text, name, func(before, after string) bool {
		line := before[strings.LastIndexByte(before, '\n')+1:]
		return strings.HasPrefix(after, "=") && !strings.HasPrefix(after, "==") && !strings.HasPrefix(strings.TrimSpace(line), "#")
	})
}

// mentions reports whether a text has the name as a whole word, in a place that fits.
func mentions(text, name string, fits func(before, after string) bool) bool {
	const wordBytes = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_"
	// A hostile text has the name any number of times, on a line of any length.
	const maxMentions = 100
	for from, n := 0, 0; n < maxMentions; n++ {
		i := strings.Index(text[from:], name)
		if i < 0 {
			break
		}
		before, after := text[:from+i], text[from+i+len(name):]
		isWhole := strings.TrimRight(before, wordBytes) == before && strings.TrimLeft(after, wordBytes) == after
		if isWhole && fits(before, after) {
			return true
		}
		from += i + len(name)
	}
	return false
}
