package settings

import (
	"fmt"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2/unstable"

	"github.com/cordon/cordon/internal/sensitive"
)

// tomlWriter writes a file anew from the parser's syntax tree. A map would lose the order of mise's tools, which is that of PATH.
type tomlWriter struct {
	*filter
	tooDeep bool
}

// tomlTable holds what is kept of a table.
type tomlTable struct {
	pairs []string
	// lost says that a pair was left out, and void that the rest must go with it.
	lost, void bool
}

func (t tomlTable) isKept() bool { return !t.void && (len(t.pairs) > 0 || !t.lost) }

func rewriteTOML(text string, f *filter) (string, error) {
	w := tomlWriter{filter: f}
	var out strings.Builder
	var header string
	var key []string
	var table tomlTable
	flush := func() {
		if table.isKept() {
			out.WriteString(header)
			for _, pair := range table.pairs {
				out.WriteString(pair + "\n")
			}
		}
	}
	parser := unstable.Parser{KeepComments: true}
	parser.Reset([]byte(text))
	for parser.NextExpression() {
		for n := parser.Expression(); n != nil; n = n.Next() {
			switch n.Kind {
			case unstable.Comment:
				f.comment(string(n.Data))
			case unstable.KeyValue:
				w.addPair(&table, key, n)
			default:
				flush()
				key = tomlKey(n)
				header, table = "["+formatTOMLKey(key)+"]\n", tomlTable{void: !f.section(key...)}
				if n.Kind == unstable.ArrayTable {
					header = "[[" + formatTOMLKey(key) + "]]\n"
				}
			}
		}
	}
	flush()
	if err := tomlError(&parser); err != nil {
		return "", err
	}
	if w.tooDeep {
		return "", errTooDeep
	}
	return out.String(), nil
}

func (w *tomlWriter) addPair(table *tomlTable, above []string, n *unstable.Node) {
	own := tomlKey(n)
	value, ok := w.value(slices.Concat(above, own), n.Value(), 0)
	// mise marks a variable that its logs must not show.
	isMarked := own[len(own)-1] == "redact" && value == "true"
	w.HadSecret = w.HadSecret || isMarked
	if ok && !isMarked {
		table.pairs = append(table.pairs, formatTOMLKey(own)+" = "+value)
		return
	}
	table.lost = true
	table.void = table.void || len(above) > 1 && len(own) == 1 && (isMarked || own[0] == "value")
}

func (w *tomlWriter) value(key []string, n *unstable.Node, depth int) (written string, ok bool) {
	if len(key)+depth > maxDepth {
		w.tooDeep = true
		return "", false
	}
	switch n.Kind {
	case unstable.Array:
		return w.array(key, n, depth)
	case unstable.InlineTable:
		var table tomlTable
		for child := n.Child(); child != nil; child = child.Next() {
			if child.Kind == unstable.Comment {
				w.comment(string(child.Data))
				continue
			}
			kept := len(table.pairs)
			w.addPair(&table, key, child)
			table.void = table.void || len(table.pairs) == kept && isEssential(formatTOMLKey(tomlKey(child)))
		}
		return "{ " + strings.Join(table.pairs, ", ") + " }", table.isKept()
	}
	kept, ok := w.setting(key, string(n.Data))
	if n.Kind == unstable.String {
		kept = quoteTOML(kept)
	}
	return kept, ok
}

// array leaves out all of a command line that holds a secret, since a part of one means something else.
func (w *tomlWriter) array(key []string, n *unstable.Node, depth int) (written string, ok bool) {
	var items []string
	before := w.HadSecret
	w.HadSecret, ok = false, true
	for child := n.Child(); child != nil; child = child.Next() {
		if child.Kind == unstable.Comment {
			// The parser hangs a run of comments on the first.
			before = before || commentHoldsSecret(string(child.Data))
			for more := child.Child(); more != nil; more = more.Next() {
				before = before || commentHoldsSecret(string(more.Data))
			}
			continue
		}
		item, kept := w.value(key, child, depth+1)
		if kept {
			items = append(items, item)
		}
		ok = ok && (kept || !w.HadSecret || child.Kind != unstable.String)
	}
	if sensitive.Value(strings.Join(items, " ")) {
		w.HadSecret, ok = true, false
	}
	w.HadSecret = w.HadSecret || before
	return "[" + strings.Join(items, ", ") + "]", ok
}

func tomlKey(n *unstable.Node) (key []string) {
	for parts := n.Key(); parts.Next(); {
		key = append(key, string(parts.Node().Data))
	}
	return key
}

func formatTOMLKey(key []string) string {
	parts := slices.Clone(key)
	for i, part := range parts {
		if part == "" || strings.ContainsFunc(part, func(r rune) bool { return r > 'z' || r != '-' && !isIdentifier(string(r)) }) {
			parts[i] = quoteTOML(part)
		}
	}
	return strings.Join(parts, ".")
}

func quoteTOML(text string) string {
	var out strings.Builder
	for _, r := range text {
		switch {
		case r == '"' || r == '\\':
			out.WriteString(`\` + string(r))
		case r < ' ' || r == 0x7f:
			fmt.Fprintf(&out, `\u%04x`, r)
		default:
			out.WriteRune(r)
		}
	}
	return `"` + out.String() + `"`
}
