package cli

import (
	"errors"
	"flag"
	"fmt"
	"strings"

	urfave "github.com/urfave/cli/v2"

	"github.com/cordon/cordon/internal/fault"
)

// helpTemplate gets a *urfave.Command. The library aligns the columns at the tabs.
const helpTemplate = `{{.HelpName}}: {{.Usage}}
{{with .Description}}
examples:
{{indent 2 .}}
{{end}}
usage: {{wrap .UsageText 7}}
{{range .VisibleCategories}}
{{or .Name "subcommands"}}:
{{range .VisibleCommands}}  {{.Name}}{{"\t"}}{{.Usage}}
{{end}}{{end}}{{range .VisibleFlagCategories}}
{{.Name}}:
{{range .Flags}}  {{.}}
{{end}}{{end}}`

// usageText returns a line for each form of c.
func usageText(c *urfave.Command) string {
	start := c.HelpName + " "
	if len(c.Flags) > 0 {
		start += "[flags] "
	}
	return strings.TrimSpace(start + strings.ReplaceAll(c.ArgsUsage, "\n", "\n"+start))
}

// UsageError is a command's OnUsageError, unless it has its own. It prints the help if that was asked for, and
// otherwise gives the mistake a fix.
func UsageError(ctx *urfave.Context, err error, _ bool) error {
	if errors.Is(err, flag.ErrHelp) {
		return urfave.ShowSubcommandHelp(ctx)
	}
	fix := "see " + ctx.Command.HelpName + " --help"
	if name, missing := strings.CutPrefix(err.Error(), "flag needs an argument: -"); missing {
		return fault.New("flag needs an argument: "+dashed(name), fix)
	}
	unknown := UnknownFlag(err)
	if unknown == "" {
		return fault.WithFix(err, fix)
	}
	if meant := NearestFlag(ctx.Command, unknown); meant != "" {
		fix = "did you mean " + meant + "? Put -- before the command"
	}
	return fault.WithFix(fmt.Errorf("unknown flag %s", unknown), fix)
}

// UnknownFlag returns the flag, with its dashes, that a usage error says is not defined, or else "".
// Package flag has no type for that error.
func UnknownFlag(err error) string {
	if name, unknown := strings.CutPrefix(err.Error(), "flag provided but not defined: -"); unknown {
		return dashed(name)
	}
	return ""
}

// NearestFlag returns the flag of c of which typed looks like a misspelling, or else "".
func NearestFlag(c *urfave.Command, typed string) string {
	var names []string
	for f := range flagsOf(c) {
		names = append(names, f.names...)
	}
	name := strings.TrimLeft(typed, "-")
	nearest := fault.Nearest(name, names)
	if name == "" || 3*fault.Distance(name, nearest) > len(name)+len(nearest) {
		return ""
	}
	return dashed(nearest)
}
