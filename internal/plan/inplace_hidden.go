package plan

import (
	"bytes"

	"github.com/cordon/cordon/internal/fsat"
	"github.com/cordon/cordon/internal/sandbox/landlock"
)

// maxSearchedHidden bounds the hidden entries of one writable folder that are looked at.
const maxSearchedHidden = 20_000

// hiddenSearch goes through what is hidden in a writable folder.
type hiddenSearch struct {
	*planner
	budget int
	// mayHaveProgram says that it has found a compiled program, or could not look everywhere.
	mayHaveProgram bool
}

// grantWhole grants a writable folder although it holds hidden paths. It does not if one of those is a compiled
// program: nothing could keep that from being executed, and so read.
func (p *planner) grantWhole(n *node) {
	if p.Reads.isInWhole(n.path) {
		return
	}
	if p.Reads.closed == nil {
		p.Reads.closed = map[fsat.Identity]bool{}
	}
	search := hiddenSearch{planner: p, budget: maxSearchedHidden}
	search.visitNode(n)
	if search.mayHaveProgram {
		p.Reads.split = append(p.Reads.split, n.path)
	} else {
		p.Reads.whole = append(p.Reads.whole, landlock.Rule{Path: n.path, Rights: landlock.Read})
	}
}

func (s *hiddenSearch) visitNode(n *node) {
	// The command's own folders are in the state, and its caches would use the budget up.
	if n.path == s.StatePath || n.path == "/proc" {
		return
	}
	if s.rightsOf(n)&landlock.Read != landlock.Read {
		s.visitHidden(n.path, n)
	}
	for _, c := range n.children {
		s.visitNode(c)
	}
}

// visitHidden leaves out the children of n, which have rules of their own. n may be nil.
func (s *hiddenSearch) visitHidden(file string, n *node) {
	info, _ := local.Stat(file) // then the command cannot reach it either
	if info.IsRegular() {
		s.visitFile(file, info)
	}
	if !info.IsDir() {
		return
	}
	entries, err := local.ListPath(file, max(s.budget, 1))
	s.budget -= len(entries)
	if err != nil || s.budget < 0 {
		s.mayHaveProgram = true
		return
	}
	for _, e := range entries {
		if n == nil || n.child(e.Name) == nil {
			s.visitHidden(join(file, e.Name), nil)
		}
	}
}

func (s *hiddenSearch) visitFile(file string, info fsat.Info) {
	// One with several names may be in sight by another.
	if info.Links == 1 && info.Born != 0 {
		s.Reads.closed[info.Identity] = true
	}
	if info.Perm()&0o111 != 0 && !s.mayHaveProgram {
		start, _, err := local.Peek(file, 256)
		s.mayHaveProgram = err != nil || isShownByExec(start)
	}
}

// isShownByExec goes by the start of a file. A script's interpreter must open it, which the broker refuses, but the
// kernel passes its first line on. That is harmless if it only names the interpreter, as in "#!/usr/bin/env sh".
func isShownByExec(start []byte) bool {
	line, _, _ := bytes.Cut(start, []byte("\n"))
	words, isScript := bytes.CutPrefix(line, []byte("#!"))
	return bytes.Contains(start, []byte{0}) || isScript && (len(bytes.Fields(words)) > 2 || bytes.Contains(words, []byte("=")))
}

// hidesNoName reports whether a built-in hidden path of the system's is missing or empty, so that the folders above it
// may be listed. Root has many in /etc.
func (p *planner) hidesNoName(n *node) bool {
	if !p.Writes.Brokered() || n.view.access() != accessHidden || n.view.rule().layer > 0 ||
		fsat.Within(n.path, p.home) || fsat.Within(n.path, p.project) || fsat.Within(p.StatePath, n.path) {
		return false
	}
	_, err := local.ListPath(n.path, 0)
	return err == nil || fsat.Absent(err)
}
