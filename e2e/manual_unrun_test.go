//go:build e2e

package e2e

import (
	"fmt"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/tailscale/hujson"
	"go.yaml.in/yaml/v3"
	"mvdan.cc/sh/v3/expand"
	"mvdan.cc/sh/v3/syntax"
)

// cordonLines parses a block, and returns the arguments of each use of cordon in it.
func (b manualBlock) cordonLines() ([][]string, error) {
	switch b.language {
	case "sh":
		return cordonLinesInScript(b.text)
	case "console":
		typed, err := b.typedLines()
		if err != nil {
			return nil, err
		}
		var script string
		for _, line := range typed {
			script += line.command
		}
		return cordonLinesInScript(script)
	case "json", "jsonc", "yaml":
		tree, err := b.tree()
		if err != nil {
			return nil, err
		}
		return cordonLinesInData(tree)
	}
	return nil, nil
}

// tree parses JSON or YAML. JSON is read as YAML too, so that one walk serves both.
func (b manualBlock) tree() (*yaml.Node, error) {
	text := []byte(b.text)
	if b.language != "yaml" {
		value, err := hujson.Parse(text)
		if err != nil {
			return nil, err
		}
		if b.language == "json" && !value.IsStandard() {
			return nil, fmt.Errorf("JSON with comments or trailing commas is jsonc: %s", text)
		}
		value.Minimize()
		text = value.Pack()
	}
	var tree yaml.Node
	err := yaml.Unmarshal(text, &tree)
	return &tree, err
}

func cordonLinesInScript(script string) (lines [][]string, err error) {
	file, err := syntax.NewParser().Parse(strings.NewReader(script), "")
	if err != nil {
		return nil, err
	}
	for node := range syntax.Preorder(file) {
		call, ok := node.(*syntax.CallExpr)
		if !ok {
			continue
		}
		var words []string
		for _, word := range call.Args {
			text, err := expand.Literal(nil, word)
			if err != nil || text == "" {
				text = "value" // only a run could tell which
			}
			words = append(words, text)
		}
		if len(words) > 1 && (words[0] == "exec" || words[0] == "sudo") {
			words = words[1:]
		}
		lines = append(lines, asCordonLine(words)...)
	}
	return lines, nil
}

// cordonLinesInData finds the three forms that other programs' settings give a command:
// a shell line, a list of words, and "command" beside "args".
func cordonLinesInData(node *yaml.Node) (lines [][]string, err error) {
	var list []string
	var server struct {
		Command string
		Args    []string
	}
	switch {
	case node.Kind == yaml.ScalarNode && strings.Contains(node.Value, "cordon "):
		return cordonLinesInScript(node.Value)
	case node.Decode(&list) == nil:
		lines = asCordonLine(list)
	case node.Decode(&server) == nil:
		lines = asCordonLine(append([]string{server.Command}, server.Args...))
	}
	for _, child := range node.Content {
		more, err := cordonLinesInData(child)
		if err != nil {
			return nil, err
		}
		lines = append(lines, more...)
	}
	return lines, nil
}

func asCordonLine(words []string) [][]string {
	if len(words) < 2 || path.Base(words[0]) != "cordon" {
		return nil
	}
	return [][]string{words[1:]}
}

// askingForHelp has cordon parse a line's flags and do nothing: --help, after the last of them, stops it there.
func askingForHelp(args []string) []string {
	end := slices.IndexFunc(args, func(word string) bool {
		return word == "--" || args[0] == "agent" && slices.Contains([]string{"claude", "codex", "gemini", "opencode"}, word) &&
			args[1] != "setup"
	})
	if end < 0 {
		end = len(args)
	}
	return append(args[:end:end], "--help")
}

func TestManualFlagsAreCheckedWithoutARun(t *testing.T) {
	t.Parallel()
	w := newWorld(t, userID)
	for language, text := range map[string]string{
		"sh":      `cd x && exec /usr/bin/cordon FLAG "$1" -- ls --other`,
		"console": "$ cordon agent FLAG \\\n  x claude --other\ncordon: hello\n",
		"json":    `{"servers": {"a": {"command": "cordon", "args": ["mcp", "FLAG", "x"]}}}`,
		"jsonc":   `{"command": "cordon hook claude-code FLAG x || exit 2",}`,
		"yaml":    "- command: [cordon, FLAG, x, --, make]",
	} {
		for flag, valid := range map[string]bool{"--read": true, "--raed": false} {
			lines, err := manualBlock{language: language, text: strings.ReplaceAll(text, "FLAG", flag)}.cordonLines()
			if err != nil || len(lines) != 1 {
				t.Fatalf("%s: %q, %v", language, lines, err)
			}
			help := w.cordon(askingForHelp(lines[0])...)
			help.check((help.code == 0) == valid, fmt.Sprint("success: ", valid))
		}
	}
}
