package commands

import (
	"fmt"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// placeholder spells unknown so that the parser takes it, and it comes out unknown again.
const placeholder = "${unknown_}"

// script evaluates the text that a shell is given.
func (j *evaluator) script(source word, dialect syntax.LangVariant) {
	if len(source.text) > maxScript {
		j.deny(fmt.Sprintf("the shell line is longer than %d KiB", maxScript>>10), putInFile)
	}
	// The parser has no bound of its own, and takes kilobytes of stack for a bracket in arithmetic.
	open := deepest(source.text)
	j.nesting += open
	within := j.withinBudget(len(source.text))
	j.nesting -= open
	if !within {
		return
	}
	j.listing.addScript(source.text)
	if !source.exact() {
		j.mayChange("a computed shell line")
	}
	text := strings.ReplaceAll(source.text, unknown, placeholder)
	stmts, err := parse(text, dialect)
	if err != nil {
		// dash takes ((a); b) as two subshells, where the parser's bash wants arithmetic.
		if posix, posixErr := parse(text, syntax.LangPOSIX); posixErr == nil {
			stmts, err = posix, nil
		}
	}
	j.stmts(stmts, nil)
	if err == nil {
		return
	}
	// Most likely the shell will stop there too, and say why. But it may know syntax that the parser does not.
	j.mayChange("a line that cannot be parsed")
	if len(j.Deny)+len(j.Ask) > 0 {
		j.ask("the rules cannot be checked, as the shell line does not parse: "+truncate(err.Error()),
			"correct it, or "+putInFile)
	}
}

// deepest returns the most brackets that are open at once, quoted or not.
func deepest(text string) (most int) {
	open := 0
	for _, c := range []byte(text) {
		switch c {
		case '(', '[':
			open++
			most = max(most, open)
		case ')', ']':
			open = max(0, open-1)
		}
	}
	return most
}

// parse returns the statements before an error too, since a shell runs them.
func parse(text string, dialect syntax.LangVariant) (stmts []*syntax.Stmt, err error) {
	for stmt, failure := range syntax.NewParser(syntax.Variant(dialect)).StmtsSeq(strings.NewReader(text)) {
		if failure != nil {
			err = failure
		} else if err == nil {
			stmts = append(stmts, stmt)
		}
	}
	return stmts, err
}

// stmts returns what the last statement prints, if that is known.
func (j *evaluator) stmts(stmts []*syntax.Stmt, input *word) (output *word) {
	for _, s := range stmts {
		output = j.stmt(s, input)
	}
	return output
}

func (j *evaluator) stmt(s *syntax.Stmt, input *word) (output *word) {
	if s == nil || !j.withinBudget(0) {
		return nil
	}
	j.nesting++
	defer func() { j.nesting-- }()
	for _, r := range s.Redirs {
		input = j.redirect(r, input)
	}
	switch cmd := s.Cmd.(type) {
	case nil:
	case *syntax.CallExpr:
		return j.simple(cmd, input)
	case *syntax.BinaryCmd:
		if cmd.Op != syntax.Pipe && cmd.Op != syntax.PipeAll {
			return j.andOr(cmd, input)
		}
		j.inSubshell(func() { output = j.stmt(cmd.X, input) })
		j.inSubshell(func() { output = j.stmt(cmd.Y, output) })
	case *syntax.Block:
		return j.stmts(cmd.Stmts, input)
	case *syntax.Subshell:
		j.inSubshell(func() { output = j.stmts(cmd.Stmts, input) })
	case *syntax.IfClause:
		j.ifClause(cmd)
	case *syntax.CaseClause:
		j.caseClause(cmd)
	case *syntax.ForClause:
		j.forClause(cmd)
	case *syntax.WhileClause:
		j.stmts(cmd.Cond, nil)
		j.alternativeBranches(func() { j.stmts(cmd.Do, nil) })
	case *syntax.TestClause:
		j.within(cmd)
		j.afterTest(cmd)
	case *syntax.FuncDecl:
		j.function(cmd)
	case *syntax.DeclClause:
		j.mayChange(cmd.Variant.Value)
		j.within(cmd)
		j.assign(cmd.Args)
	default:
		j.within(cmd)
	}
	return output
}

// within evaluates every command inside a node: a compound command's, or a word's substitutions.
func (j *evaluator) within(node syntax.Node) {
	syntax.Walk(node, func(node syntax.Node) bool {
		switch node := node.(type) {
		case nil: // the end of a node's children
			j.nesting--
			return true
		case *syntax.Stmt:
			j.stmt(node, nil)
			return false
		case *syntax.CmdSubst:
			j.inSubshell(func() { j.stmts(node.Stmts, nil) })
			return false
		case *syntax.WordIter:
			j.noteVariable(node.Name.Value)
			j.set(node.Name.Value, unknown)
		case *syntax.ParamExp:
			if !plain(node) {
				j.mayChange("a parameter expansion")
				j.afterDefault(node)
			}
		case *syntax.ArithmExp, *syntax.ArithmCmd, *syntax.LetClause, *syntax.CStyleLoop, *syntax.TestClause:
			// They run the commands in an array's index, even one that is in a string.
			j.mayChange("arithmetic or [[ ]]")
		case *syntax.ExtGlob, *syntax.CoprocClause:
			j.mayChange("a glob with qualifiers, or coproc")
		}
		j.nesting++
		return j.withinBudget(0)
	})
}

// function evaluates the body where it is defined, knowing nothing of where it is called.
func (j *evaluator) function(f *syntax.FuncDecl) {
	if f.Name != nil && forksItself(f.Name.Value, f.Body) {
		j.refuse("the function "+f.Name.Value, "is a fork bomb")
	}
	j.mayChange("a function")
	j.forget()
	j.inSubshell(func() {
		j.dir, j.parameters = "", nil
		home, moves := j.lookup("HOME"), j.moves
		j.stmt(f.Body, nil)
		if f.Name != nil {
			j.functions[f.Name.Value] = effect{dir: j.moves != moves, home: j.lookup("HOME") != home}
		}
	})
}

func (j *evaluator) simple(cmd *syntax.CallExpr, input *word) (output *word) {
	j.within(cmd)
	var words []word
	for _, arg := range cmd.Args {
		words = append(words, j.fields(arg)...)
	}
	if len(words) == 0 {
		j.assign(cmd.Assigns)
		return nil
	}
	if len(cmd.Assigns) > 0 {
		j.inSubshell(func() {
			j.assign(cmd.Assigns)
			j.call(words, input)
		})
	} else {
		j.call(words, input)
	}
	if name := words[0].program(); name == "[" || name == "test" {
		j.afterTest(cmd)
	}
	j.builtin(words)
	j.afterFunctionCall(words[0].text)
	return printed(words, input)
}

func (j *evaluator) assign(assigns []*syntax.Assign) {
	for _, a := range assigns {
		if a.Name == nil && a.Value != nil && a.Value.Lit() == "" { // export $(cat .env)
			j.forget()
		}
		if a.Name == nil || a.Naked {
			continue
		}
		j.noteVariable(a.Name.Value)
		switch {
		case a.Append || a.Array != nil || a.Index != nil:
			j.mayChange("an array")
			j.set(a.Name.Value, unknown)
		case a.Value == nil:
			j.set(a.Name.Value, "")
		default:
			j.set(a.Name.Value, j.expand(a.Value.Parts, false).text)
		}
	}
}

// noteVariable minds those that may steer a program, such as PATH or LD_PRELOAD. zsh has path too.
func (j *evaluator) noteVariable(name string) {
	local := name == strings.ToLower(name) && !strings.HasSuffix(name, "path") && !strings.Contains(name, "_")
	if !local && !strings.HasPrefix(name, "LC_") && !slices.Contains([]string{"LANG", "TZ", "NO_COLOR"}, name) {
		j.mayChange("setting " + name)
	}
}

// builtin follows the commands that change the shell itself.
func (j *evaluator) builtin(words []word) {
	args := operands(words[1:])
	switch words[0].text {
	case "cd", "pushd", "popd":
		switch {
		case len(args) == 0 && words[0].text == "cd":
			j.moveTo(j.absolute(word{text: j.lookup("HOME")}))
		case len(args) == 1 && !args[0].glob && args[0].text != "-":
			j.moveTo(j.absolute(args[0]))
		default:
			j.moveTo("")
		}
	case "eval":
		if !joined(words).known() {
			j.forget()
		}
	case "source", ".", "read", "mapfile", "readarray", "getopts", "unset":
		j.forget()
	case "printf":
		if hasOption(words[1:], "v") {
			j.forget()
		}
	case "shift", "set":
		if words[0].text == "shift" || hasWord(words, "--") || len(words) > 1 && !words[1].option() {
			j.parameters = nil
		}
	}
}

// printed returns what a command is sure to print, for a shell or xargs further down the pipe.
func printed(words []word, input *word) *word {
	args := words[1:]
	switch words[0].program() {
	case "cat":
		if len(args) == 0 {
			return input
		}
	case "find":
		if folders, spares, action := findsAll(args); len(folders) > 0 && !spares.someFiles() && len(action) == 0 {
			return new(joined(guesses(folders)))
		}
	case "echo":
		for len(args) > 0 && args[0].option() {
			args = args[1:]
		}
		return new(joined(args))
	case "printf":
		if len(args) > 1 && slices.Contains([]string{"%s", `%s\n`}, args[0].text) {
			args = args[1:]
		}
		if len(args) == 1 {
			return &word{text: strings.ReplaceAll(args[0].text, `\n`, "\n"), guessed: true}
		}
	}
	return nil
}

// redirect returns the standard input after r.
func (j *evaluator) redirect(r *syntax.Redirect, input *word) *word {
	j.within(r)
	if r.N != nil && strings.HasPrefix(r.N.Value, "{") {
		j.noteVariable(strings.Trim(r.N.Value, "{}"))
	}
	target := j.expand(r.Word.Parts, false)
	switch r.Op {
	case syntax.Hdoc, syntax.DashHdoc:
		if r.Hdoc == nil {
			return nil
		}
		if delimiter := r.Word.Lit(); delimiter == "" || strings.Contains(delimiter, `\`) {
			return &word{text: r.Hdoc.Lit()}
		}
		return new(j.expand(r.Hdoc.Parts, true))
	case syntax.WordHdoc:
		return &target
	case syntax.RdrIn, syntax.DplIn:
		j.listing.addCall([]word{{text: "<"}, target}, j.scope)
		// bash opens a connection for /dev/tcp/HOST/PORT.
		if !target.exact() || strings.HasPrefix(target.text, "/dev/tcp") || strings.HasPrefix(target.text, "/dev/udp") {
			j.mayChange("reading from " + quoteWords([]word{target}))
		}
		return nil
	}
	if j.isDisk(target) {
		j.refuse("> "+target.text, overwritesDisk)
	}
	descriptor := r.Op == syntax.DplOut && strings.Trim(target.text, "0123456789-") == ""
	if !target.exact() || !descriptor && target.text != "/dev/null" {
		j.mayChange("writing to " + quoteWords([]word{target}))
	}
	return input
}
