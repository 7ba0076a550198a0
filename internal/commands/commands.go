// Package commands evaluates a command line before it runs: by the profile's
// allow, ask and deny rules, and by a built-in list of plainly destructive
// commands. It runs on the host and executes nothing. The line may be hostile,
// so the work is bounded; but it catches accidents, and the sandbox is the security boundary.
package commands

import (
	"fmt"
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/excerpt"
	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/profiles"
)

const (
	// maxScript is the longest argument that the kernel passes on. It also bounds the parser's recursion.
	maxScript = 128 << 10
	// maxDepth bounds commands that run commands: sudo env sh -c ….
	maxDepth = 32
	// maxNesting bounds the syntax of all those together. Each && or | is a level too.
	maxNesting = 10_000
	// maxWork bounds the bytes of all scripts and expanded words together.
	maxWork = 8 << 20
)

// Decision is what becomes of a command. The later ones are stricter.
type Decision int

// The decisions.
const (
	Allow Decision = iota
	Ask
	Deny
)

// Verdict is the strictest decision on any part of a command line.
type Verdict struct {
	Decision Decision
	// Rule says why, and Fix how to have it otherwise. Neither is escaped.
	Rule, Fix string
}

// Policy is what a command is evaluated by.
type Policy struct {
	profiles.Commands
	// Untrusted asks about whatever may change state, unless a rule allows it.
	Untrusted bool
	// Dir is where the command starts. Both are absolute.
	Dir, Home string
}

// evaluator follows one command line.
type evaluator struct {
	Policy
	scope
	verdict Verdict
	// reasons holds the first few reasons to ask, as one answer covers them all.
	reasons              []string
	depth, nesting, work int
	// covered is set inside a command that a rule allows.
	covered bool
	// functions are those defined so far. moves counts the changes of folder.
	functions map[string]effect
	moves     int
	listing   *listing
}

// Evaluate decides on a program and its arguments. It parses only what is given to a shell.
func (p Policy) Evaluate(args []string) Verdict { return p.evaluate(args, nil, nil) }

func (p Policy) evaluate(args []string, variables map[string]string, list *listing) (verdict Verdict) {
	// A server evaluates what a model sends, and must outlive a line that trips the parser.
	defer func() {
		if failure := recover(); failure != nil {
			verdict = Verdict{Deny, fmt.Sprint(cannotEvaluate, failure), putInFile}
		}
	}()
	j := evaluator{
		Policy: p, scope: scope{dir: p.Dir, variables: variables}, functions: map[string]effect{}, listing: list,
		verdict: Verdict{Rule: "no rule refuses it"},
	}
	if p.Untrusted {
		j.verdict.Rule = "it only reads"
	}
	words := make([]word, len(args))
	for i, arg := range args {
		words[i].text = arg
	}
	j.call(words, nil)
	if j.verdict.Decision == Ask {
		j.verdict.Rule = strings.Join(j.reasons, "; ")
	}
	return j.verdict
}

func (j *evaluator) denied() bool { return j.verdict.Decision == Deny }

func (j *evaluator) deny(rule, fix string) {
	if !j.denied() {
		j.verdict = Verdict{Deny, rule, fix}
	}
}

func (j *evaluator) ask(rule, fix string) {
	const most = 5
	if j.verdict.Decision < Ask {
		j.verdict = Verdict{Decision: Ask, Fix: fix}
	}
	if len(j.reasons) < most && !slices.Contains(j.reasons, rule) {
		j.reasons = append(j.reasons, rule)
	}
}

// mayChange notes something that is not known to only read.
func (j *evaluator) mayChange(what string) {
	if j.Untrusted && !j.covered {
		j.ask("approval is untrusted, and "+truncate(what)+" may change state",
			"allow it in commands.allow, or pass --approval on-request")
	}
}

// withinBudget counts work, and reports whether there is any point in going on.
func (j *evaluator) withinBudget(bytes int) bool {
	j.work += bytes
	if j.work > maxWork || j.depth > maxDepth || j.nesting > maxNesting {
		j.deny(fmt.Sprintf("too much to judge: more than %d wrappers or %d levels deep, or %d MiB expanded",
			maxDepth, maxNesting, maxWork>>20), putInFile)
	}
	return !j.denied()
}

const (
	cannotEvaluate = "cannot judge the line: "
	putInFile      = "put the commands in a file, and run that"
)

// call evaluates one program with its arguments, and whatever it is told to run.
// input is its standard input, if that is known.
func (j *evaluator) call(words []word, input *word) {
	if len(words) == 0 || !j.withinBudget(0) {
		return
	}
	j.listing.addCall(words, j.scope)
	if harm := j.destructiveEffect(words); harm != "" {
		j.refuse(quoteWords(words), harm)
		return
	}
	if rule := firstMatch(j.Deny, words, matchesLoosely); rule != nil {
		j.deny(describe("deny", rule), "remove the rule from "+rule.Origin.String())
	}
	if rule := firstMatch(j.Ask, words, matchesLoosely); rule != nil {
		j.ask(describe("ask", rule), "remove the rule from "+rule.Origin.String())
	}
	defer func(depth int, covered bool) { j.depth, j.covered = depth, covered }(j.depth, j.covered)
	j.depth++
	// An allow rule covers only these words: the redirections and substitutions around them are still judged.
	if rule := firstMatch(j.Allow, words, startsWith); rule != nil {
		j.covered = true
		if j.verdict.Decision == Allow {
			j.verdict.Rule = describe("allow", rule)
		}
	}
	if harmless := j.descend(words, input); j.Untrusted && (!isSystemProgram(words[0]) || !harmless && !onlyReads(words)) {
		j.mayChange(quoteWords(words))
	}
}

func (j *evaluator) refuse(what, harm string) {
	j.deny("built-in rule: "+truncate(what)+" "+harm,
		"name only what you mean to change; if you do mean this, run it yourself, without cordon")
}

func describe(list string, rule *profiles.CommandRule) string {
	return fmt.Sprintf(`commands.%s "%s" (%s)`, list, rule.Prefix, rule.Origin)
}

// Quote gives a program and its arguments as a shell would take them.
func Quote(args []string) string {
	quoted := make([]string, len(args))
	for i, arg := range args {
		quoted[i] = fault.ShellWord(arg)
	}
	return strings.Join(quoted, " ")
}

func quoteWords(words []word) string { return strings.ReplaceAll(joined(words).text, unknown, "…") }

func truncate(text string) string { return excerpt.Start(text, 120) }
