package layout

import (
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// hidesStatement reports whether a header's first statement does more than fetch what the header tests.
func hidesStatement(first ast.Stmt, tested ...ast.Expr) bool {
	assignment, ok := first.(*ast.AssignStmt)
	if !ok {
		return first != nil
	}
	var testedNames []string
	for _, expression := range tested {
		ast.Inspect(expression, func(node ast.Node) bool {
			if part, ok := node.(ast.Expr); ok {
				testedNames = append(testedNames, types.ExprString(part))
			}
			return true
		})
	}
	isTested := func(target ast.Expr) bool { return slices.Contains(testedNames, types.ExprString(target)) }
	if assignment.Tok == token.DEFINE {
		return !slices.ContainsFunc(assignment.Lhs, isTested)
	}
	// An assignment outlasts the statement, so only the usual "if x, err = f(); err != nil" belongs there.
	last := assignment.Lhs[len(assignment.Lhs)-1]
	name := strings.ToLower(types.ExprString(last))
	isStatus := strings.HasSuffix(name, "err") || name == "ok" || name == "errno"
	return len(assignment.Rhs) > 1 || !isStatus || !isTested(last)
}

// hiddenStatements returns where a file has them.
func hiddenStatements(t *testing.T, name string, source []byte) (places []string) {
	t.Helper()
	positions := token.NewFileSet()
	file, err := parser.ParseFile(positions, name, source, parser.SkipObjectResolution)
	if err != nil {
		t.Fatal(err)
	}
	ast.Inspect(file, func(node ast.Node) bool {
		hides := false
		switch statement := node.(type) {
		case *ast.IfStmt:
			hides = hidesStatement(statement.Init, statement.Cond)
		case *ast.SwitchStmt:
			var tested []ast.Expr
			if statement.Tag != nil {
				tested = append(tested, statement.Tag)
			}
			for _, clause := range statement.Body.List {
				tested = append(tested, clause.(*ast.CaseClause).List...)
			}
			hides = hidesStatement(statement.Init, tested...)
		}
		if hides {
			places = append(places, positions.Position(node.Pos()).String())
		}
		return true
	})
	return places
}

func TestNoHeaderHidesAStatement(t *testing.T) {
	for header, hides := range map[string]bool{
		"if err := f(); err != nil": false, "if n, err = f(); err != nil": false, "switch n := f(); n": false,
		"if f(); ready": true, "if n := f(); ready": true, "if n = 1; n > m": true, "switch n++; kind": true,
	} {
		if found := hiddenStatements(t, "", []byte("package p; func _() {"+header+" {} }")); len(found) > 0 != hides {
			t.Errorf("%s: found %q", header, found)
		}
	}
	err := filepath.WalkDir("../..", func(path string, _ fs.DirEntry, err error) error {
		if err != nil || !strings.HasSuffix(path, ".go") {
			return err
		}
		source, err := os.ReadFile(path)
		for _, place := range hiddenStatements(t, path, source) {
			t.Errorf("%s: put the header's first statement on a line of its own", place)
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
}
