package main

import (
	"flag"
	"fmt"
	"slices"

	"github.com/cordon/cordon/internal/cli"
	"github.com/cordon/cordon/nsjail"
)

func (inv *invocation) doctorCommand() cli.Command {
	return cli.Command{
		Name: "doctor", Summary: "launch a real sandbox, and say what works on this host", Action: inv.doctor,
		Flags: func(flags *flag.FlagSet) { flags.BoolVar(&inv.json, "json", false, "print JSON") },
	}
}

func (inv *invocation) doctor([]string) error {
	findings := nsjail.Diagnose()
	failed := slices.ContainsFunc(findings, func(f nsjail.Finding) bool { return f.Status == nsjail.StatusFailed })
	if failed {
		inv.exitCode = nsjail.ExitFailed
	}
	if inv.json {
		return cli.PrintJSON(struct {
			Version  int              `json:"version"`
			OK       bool             `json:"ok"`
			Findings []nsjail.Finding `json:"findings"`
		}{1, !failed, findings})
	}
	var lines []string
	for _, f := range findings {
		if lines = append(lines, fmt.Sprintf("%-8s %-14s %s", f.Status, f.Name, f.Detail)); f.Fix != "" {
			lines = append(lines, fmt.Sprintf("%23s fix: %s", "", f.Fix))
		}
	}
	return cli.PrintLines(lines...)
}
