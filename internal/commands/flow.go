package commands

import (
	"maps"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// No answer lifts a refusal, so a value that depends on the way taken through a line counts as unknown.

// maxRounds bounds the items of a loop that are evaluated one by one.
const maxRounds = 16

// alternativeBranches evaluates alternatives, of which one or none runs.
func (j *evaluator) alternativeBranches(branches ...func()) {
	var ends []scope
	for _, branch := range branches {
		j.inSubshell(func() {
			branch()
			ends = append(ends, j.scope)
		})
	}
	for _, end := range ends {
		j.intersectScope(end)
	}
}

// intersectScope keeps only what holds in other too.
func (j *evaluator) intersectScope(other scope) {
	for _, name := range slices.AppendSeq(slices.Collect(maps.Keys(j.variables)), maps.Keys(other.variables)) {
		if mine, held := j.variables[name]; !held || mine != other.variables[name] {
			j.set(name, unknown)
		}
	}
	if j.dir != other.dir {
		j.dir = ""
	}
	if !slices.Equal(j.parameters, other.parameters) {
		j.parameters = nil
	}
}

// andOr evaluates a && b && c, or the same with ||. Each part runs only after all those before it.
func (j *evaluator) andOr(cmd *syntax.BinaryCmd, input *word) (output *word) {
	rest := []*syntax.Stmt{cmd.Y}
	first := cmd.X
	for {
		inner, ok := first.Cmd.(*syntax.BinaryCmd)
		if !ok || inner.Op != cmd.Op || first.Negated || len(first.Redirs) > 0 {
			break
		}
		first, rest = inner.X, append(rest, inner.Y)
	}
	slices.Reverse(rest)
	j.nesting += len(rest) - 1
	j.stmt(first, input)
	j.alternativeBranches(func() { output = j.stmts(rest, input) })
	j.nesting -= len(rest) - 1
	return output
}

func (j *evaluator) ifClause(c *syntax.IfClause) {
	if c == nil || !j.withinBudget(0) {
		return
	}
	j.nesting++
	j.stmts(c.Cond, nil)
	j.alternativeBranches(func() { j.stmts(c.Then, nil) }, func() { j.ifClause(c.Else) })
	j.nesting--
}

func (j *evaluator) caseClause(c *syntax.CaseClause) {
	j.within(c.Word)
	j.afterTest(c.Word)
	var branches []func()
	for _, item := range c.Items {
		branches = append(branches, func() { j.within(item) })
	}
	j.alternativeBranches(branches...)
}

// forClause follows the items only through a body that treats them all alike. Any other may spare some.
func (j *evaluator) forClause(c *syntax.ForClause) {
	var items []word
	loop, ok := c.Loop.(*syntax.WordIter)
	if ok && !c.Select && !slices.ContainsFunc(c.Do, maySkip) {
		for _, item := range loop.Items {
			items = append(items, j.fields(item)...)
		}
	}
	j.within(c.Loop)
	j.alternativeBranches(func() {
		if len(items) == 0 || len(items) > maxRounds {
			j.stmts(c.Do, nil)
			return
		}
		for _, item := range items {
			j.set(loop.Name.Value, item.text)
			if item.glob {
				j.matched = loop.Name.Value
			}
			// The rounds must not use up what the rest of the line needs.
			j.stmts(c.Do, nil)
			if !j.withinBudget(int(c.End().Offset()-c.Pos().Offset())) || j.work > maxWork/8 {
				j.set(loop.Name.Value, unknown)
				j.stmts(c.Do, nil)
				return
			}
		}
	})
}

func maySkip(s *syntax.Stmt) bool {
	call, ok := s.Cmd.(*syntax.CallExpr)
	return !ok || len(call.Args) > 0 && slices.Contains([]string{"break", "continue", "exit", "return"}, call.Args[0].Lit())
}

// afterTest forgets that a variable is empty, or /, once the line looks at it: that is how scripts guard against both.
func (j *evaluator) afterTest(node syntax.Node) {
	nesting := 0
	syntax.Walk(node, func(node syntax.Node) bool {
		switch node := node.(type) {
		case nil:
			nesting--
			return true
		case *syntax.CmdSubst:
			return false
		case *syntax.ParamExp:
			if node.Param != nil && strings.Trim(j.lookup(node.Param.Value), "/") == "" {
				j.set(node.Param.Value, unknown)
			}
		}
		if nesting >= maxDepth {
			return false
		}
		nesting++
		return true
	})
}

// afterDefault follows ${name:=word} and ${name:?}, after which name is not empty.
func (j *evaluator) afterDefault(p *syntax.ParamExp) {
	if p.Param != nil && p.Exp != nil && j.lookup(p.Param.Value) == "" &&
		(p.Exp.Op == syntax.AssignUnsetOrNull || p.Exp.Op == syntax.ErrorUnsetOrNull) {
		j.set(p.Param.Value, unknown)
	}
}

// effect is what a function may change besides ordinary variables.
type effect struct{ dir, home bool }

// afterFunctionCall forgets what one of the line's own functions may have changed.
func (j *evaluator) afterFunctionCall(name string) {
	changes, defined := j.functions[name]
	if defined {
		j.forget()
	}
	if changes.dir {
		j.moveTo("")
	}
	if changes.home {
		j.set("HOME", unknown)
	}
}

func (j *evaluator) moveTo(dir string) { j.dir, j.moves = dir, j.moves+1 }
