package cli

import (
	"os"
	"strings"

	urfave "github.com/urfave/cli/v2"

	"github.com/cordon/cordon/internal/fault"
)

// manWord, as the first word, asks for the man page of the program or of the subcommand that follows.
// scripts/package calls it.
const manWord = "__man"

// manRenderer is the part of urfave.App that the build tag urfave_cli_no_docs leaves out.
type manRenderer interface {
	ToManWithSection(section int) (string, error)
}

// manTemplate is Markdown, which the library turns into roff. The App's only command is the page's subject.
const manTemplate = `{{define "flags"}}{{range .Flags}}
**{{.Synopsis}}**
: {{.Usage}}
{{end}}{{end}}{{define "block"}}
~~~
{{.}}
~~~
{{end}}{{$name := .App.Name}}{{with index .App.Commands 0}}% {{$name}} 1 "" cordon "cordon manual"

# NAME

{{$name}} - {{.Usage}}

# SYNOPSIS
{{template "block" .UsageText}}{{with .Description}}
# EXAMPLES
{{template "block" .}}{{end}}{{if eq $name "cordon"}}
# DESCRIPTION

The command can change only its workspace, cannot read your credentials, and reaches only the hosts that you name.
If cordon cannot apply a restriction, the command does not run.
With flags and no subcommand, cordon does what **cordon-run**(1) does.

# SUBCOMMANDS
{{range .Subcommands}}
**cordon-{{.Name}}**(1)
: {{.Usage}}
{{end}}
# EXIT STATUS

The command's; 128+N for signal N; 124 if it timed out; 125 if cordon could not do what was asked;
126 if the command is not executable or was refused; 127 if it was not found.
{{else}}{{if .Flags}}
# OPTIONS
{{range .VisibleFlagCategories}}{{if ne .Name "flags"}}
### {{.Name}}
{{end}}{{template "flags" .}}{{end}}{{end}}{{if .Subcommands}}
# SUBCOMMANDS
{{range .Subcommands}}
### {{.HelpName}}
{{template "block" .UsageText}}
{{.Usage}}. For example:
{{template "block" .Description}}{{template "flags" .}}{{end}}{{end}}{{end}}
# SEE ALSO

**cordon{{if eq $name "cordon"}}-bwrap{{end}}**(1),
and the whole manual in *share/doc/cordon*, beside cordon's *bin* folder.
{{end}}`

func (p Program) printManPage(words []string) error {
	target := p.find(words)
	if target.command.SkipFlagParsing {
		return p.dispatch(target.path, []string{manWord}, target.rest)
	}
	app := &urfave.App{
		Name:     strings.ReplaceAll(target.command.HelpName, " ", "-"),
		Commands: []*urfave.Command{target.command},
	}
	renderer, ok := any(app).(manRenderer)
	if !ok {
		return fault.New("this build cannot write man pages", "build it without -tags urfave_cli_no_docs")
	}
	urfave.MarkdownDocTemplate = manTemplate
	page, err := renderer.ToManWithSection(1)
	if err != nil {
		return err
	}
	_, err = os.Stdout.WriteString(page)
	return err
}
