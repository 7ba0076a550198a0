//go:build e2e

package e2e

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"
	"mvdan.cc/sh/v3/syntax"

	"github.com/cordon/cordon/internal/fault"
)

// manualPrelude makes the home that the manual's reader has.
const manualPrelude = `
stub() { for name; do printf '#!/bin/sh\n' >~/bin/"$name" && chmod +x ~/bin/"$name"; done; }
mkdir -p src ~/bin ~/lib ~/.ssh ~/.config/cordon/profiles
echo 'a fake key' >~/.ssh/id_ed25519
echo notes >~/lib/notes.txt
echo '# app' >README.md
echo 'print("hello")' >src/main.py
printf 'all test:\n\t@true\n' >Makefile
git init -q && git add . && git commit -qm first
`

// exampleHost matches the names that lead to the test's own server.
var exampleHost = regexp.MustCompile(`\b(?:[a-z0-9-]+\.)+(?:com|org|net|io|dev|rs|test|example)\b`)

// TestManualExamples follows each page from top to bottom in one shell, as a reader would.
func TestManualExamples(t *testing.T) {
	t.Parallel()
	pages, _ := filepath.Glob("../docs/*.md")
	for _, name := range append(pages, "../README.md") {
		t.Run(strings.TrimSuffix(filepath.Base(name), ".md"), func(t *testing.T) {
			t.Parallel()
			if page, script := readManualPage(t, name); len(script) > 0 {
				script.run(newManualWorld(t, page))
			}
		})
	}
}

// The first page says that all of it works where user namespaces are forbidden.
func TestManualFirstPageInDocker(t *testing.T) {
	t.Parallel()
	page, script := readManualPage(t, "../docs/start.md")
	w := newManualWorld(t, page)
	control := manualStep{command: "! cordon --engine namespaces -- true"}
	append(script, control).run(w, w.inDocker()...)
}

func readManualPage(t *testing.T, name string) (page string, script manualScript) {
	text, err := os.ReadFile(name)
	if err != nil {
		t.Fatal(err)
	}
	blocks, err := manualBlocks(string(text))
	if err != nil {
		t.Fatal(err)
	}
	for _, block := range blocks {
		if err := script.add(block); err != nil {
			t.Errorf("line %d: %v", block.line, err)
		}
	}
	return string(text), script
}

// newManualWorld returns an ordinary user at /home/me/app, on a mock internet that has the page's hosts.
func newManualWorld(t *testing.T, page string) *world {
	w := newInterceptWorld(newWorld(t, userID))
	w.replace(trustedCerts, w.read(companyCAFile))
	for _, host := range exampleHost.FindAllString(page, -1) {
		w.setName(host, publicIPv4)
	}
	w.must(os.Rename(w.ws, w.home+"/app"))
	w.mountAt("/home", "tmpfs", "tmpfs", "mode=755")
	w.mountAt("/home/me", "", w.home, "")
	w.home, w.ws = "/home/me", "/home/me/app"
	w.env = []string{"HOME=/home/me", "PATH=/home/me/bin:" + bin + ":/usr/local/bin:/usr/bin:/bin", "LANG=C.UTF-8"}
	return w.world
}

// manualStep is one command. With no check it must succeed.
type manualStep struct {
	line    int
	command string
	check   func(output string) error
}

type manualScript []manualStep

func (s *manualScript) add(b manualBlock) error {
	step := func(command string, check func(string) error) { *s = append(*s, manualStep{b.line, command, check}) }
	saveAs := func(path string) {
		step(fmt.Sprintf(`mkdir -p "$(dirname %s)" && printf %%s %s >%[1]s`, path, fault.ShellWord(b.text)), nil)
	}
	if setup := b.marks["setup"]; setup != "" {
		statements, err := shellStatements(setup)
		if err != nil {
			return err
		}
		for _, statement := range statements {
			step(statement, nil)
		}
	}
	isJSON := b.language == "json" || b.language == "jsonc"
	switch path := b.marks["save as"]; {
	case b.marks["not run"] != "" || path != "":
		if path != "" {
			saveAs(path)
		}
		if strings.Contains(path, "cordon/profiles/") {
			step("cordon profile validate "+path, nil)
		} else if strings.HasSuffix(path, "cordon/settings.json") || strings.HasSuffix(path, ".cordon.json") {
			step("cordon profile validate", nil)
		}
		lines, err := b.cordonLines()
		for _, args := range lines {
			command := "cordon"
			for _, word := range askingForHelp(args) {
				command += " " + fault.ShellWord(word)
			}
			step(command, nil)
		}
		return err
	case b.marks["output of"] != "" && isJSON:
		shown, err := b.tree()
		step(b.marks["output of"], func(output string) error {
			printed, err := manualBlock{language: "json", text: output}.tree()
			if err != nil {
				return err
			}
			return hasShape(printed, shown)
		})
		return err
	case b.marks["output of"] != "":
		step(b.marks["output of"], b.showsOutput(b.text))
	case isJSON:
		saveAs("~/example.json")
		step("cordon profile validate ~/example.json", nil)
	case b.language == "sh":
		statements, err := shellStatements(b.text)
		for _, statement := range statements {
			step(statement, nil)
		}
		return err
	case b.language == "console":
		typed, err := b.typedLines()
		for _, line := range typed {
			step(line.command, b.showsOutput(line.shown))
		}
		return err
	default:
		return fmt.Errorf("a %q block needs a mark, such as <!-- not run: WHY -->", b.language)
	}
	return nil
}

// showsOutput returns the check that a command prints what the block shows, or nil if that is nothing.
func (b manualBlock) showsOutput(shown string) func(string) error {
	if shown == "" {
		return nil
	}
	return func(output string) error {
		if !outputMatches(shown, b.marks["varies"], output) {
			return fmt.Errorf("the manual shows:\n%s", shown)
		}
		return nil
	}
}

func shellStatements(script string) (statements []string, err error) {
	for statement, err := range syntax.NewParser().StmtsSeq(strings.NewReader(script)) {
		if err != nil {
			return nil, err
		}
		var text strings.Builder
		if err := syntax.NewPrinter().Print(&text, statement); err != nil {
			return nil, err
		}
		statements = append(statements, text.String())
	}
	return statements, nil
}

// hasShape requires each key that is shown, with a value of the same type. An element that is shown may be any of its list.
func hasShape(printed, shown *yaml.Node) error {
	if printed.Kind != shown.Kind || printed.ShortTag() != shown.ShortTag() {
		return fmt.Errorf("the manual shows %s %s, not %s", shown.ShortTag(), shown.Value, printed.ShortTag())
	}
	if shown.Kind != yaml.MappingNode {
		for _, element := range shown.Content {
			err := errors.New("the manual shows elements in a list that is empty")
			for _, candidate := range printed.Content {
				if err = hasShape(candidate, element); err == nil {
					break
				}
			}
			if err != nil {
				return err
			}
		}
		return nil
	}
	members := map[string]*yaml.Node{}
	for i := 0; i < len(printed.Content); i += 2 {
		members[printed.Content[i].Value] = printed.Content[i+1]
	}
	for i := 0; i < len(shown.Content); i += 2 {
		key := shown.Content[i].Value
		if members[key] == nil {
			return fmt.Errorf("the manual shows the key %q", key)
		}
		if err := hasShape(members[key], shown.Content[i+1]); err != nil {
			return fmt.Errorf("%s: %w", key, err)
		}
	}
	return nil
}

// run gives the steps to one shell, so that a variable or a cd lasts. Each leaves its output and status in files.
// The shell's command line starts with the words of under.
func (s manualScript) run(w *world, under ...string) {
	results := w.dir + "/results"
	w.mkdir(results)
	script := "set -e" + manualPrelude + "set +e\n"
	for i, step := range s {
		script += fmt.Sprintf("{\n%s\n} >%s/%d 2>&1; echo $? >%[2]s/%[3]d.status\n", step.command, results, i)
	}
	script += `for name in $(cordon session list --json | jq -r '.sessions[].name'); do cordon session stop "$name"; done`
	w.write(results+"/script", script)
	w.exec(append(under, "bash", results+"/script")...).exits(0)
	for i, step := range s {
		name := fmt.Sprint(results, "/", i)
		output, status := w.read(name), strings.TrimSpace(w.read(name+".status"))
		var err error
		if step.check != nil {
			err = step.check(output)
		} else if status != "0" {
			err = fmt.Errorf("exit %s", status)
		}
		if err != nil {
			w.t.Errorf("line %d: %s\nprinted:\n%s%v", step.line, strings.TrimSpace(step.command), output, err)
		}
	}
}
