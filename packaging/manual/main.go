// Command manual writes cordon's man pages and its shells' completions:
//
//	manual BIN SHARE
//
// It learns the tree of commands from the help of the programs in BIN, which
// spans the companions and adds no code to a launch. It runs when a package is built.
package main

import (
	"embed"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"text/template"
)

//go:embed *.tmpl
var sources embed.FS

func main() {
	err := errors.New("usage: manual BIN SHARE")
	if len(os.Args) == 3 {
		err = generate(os.Args[1], os.Args[2])
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "manual:", err)
		os.Exit(1)
	}
}

func generate(bin, share string) error {
	root, err := explore(bin+"/cordon", nil)
	if err != nil {
		return err
	}
	templates, err := template.New("").Funcs(template.FuncMap{
		"join": strings.Join, "upper": strings.ToUpper, "trim": strings.TrimLeft, "roff": roff,
		"sh":   func(text string) string { return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'" },
		"fish": func(text string) string { return "'" + strings.NewReplacer(`\`, `\\`, "'", `\'`).Replace(text) + "'" },
		"zsh":  strings.NewReplacer(`\`, `\\`, "[", `\[`, "]", `\]`, ":", `\:`, "'", `'\''`).Replace,
	}).ParseFS(sources, "*.tmpl")
	if err != nil {
		return err
	}
	write := func(path, name string, c *command) error {
		var text strings.Builder
		path = filepath.Join(share, path)
		return errors.Join(templates.ExecuteTemplate(&text, name, c), os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(text.String()), 0o644))
	}
	// cordon-bwrap has bubblewrap's command line, and so its own kind of help.
	help, err := exec.Command(bin+"/cordon-bwrap", "--help").Output()
	if err != nil {
		return fmt.Errorf("cordon-bwrap --help: %w", err)
	}
	bwrap := &command{Words: []string{"cordon-bwrap"}, Summary: "run a command in a sandbox, with the options of bubblewrap", Usage: strings.Split(string(help), "\n")}
	err = errors.Join(
		write("bash-completion/completions/cordon", "bash.tmpl", root),
		write("zsh/vendor-completions/_cordon", "zsh.tmpl", root),
		write("fish/vendor_completions.d/cordon.fish", "fish.tmpl", root))
	for _, c := range append([]*command{root, bwrap}, root.Subcommands...) {
		err = errors.Join(err, write("man/man1/"+strings.Join(c.Words, "-")+".1", "man.tmpl", c))
	}
	return err
}

// roff keeps a line from being read as a request, and its dashes from becoming hyphens.
func roff(line string) string {
	return `\&` + strings.NewReplacer(`\`, `\e`, "-", `\-`, "'", `\(aq`, `"`, `\(dq`, "…", "...").Replace(line)
}
