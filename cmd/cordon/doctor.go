package main

import (
	"encoding/json"
	"fmt"
	"os"
	"slices"

	"github.com/urfave/cli/v2"

	"github.com/cordon/cordon/nsjail"
)

func (inv *invocation) doctorCommand() *cli.Command {
	return &cli.Command{
		Name: "doctor", Usage: "launch a real sandbox, and say what works on this host", HideHelpCommand: true, OnUsageError: usageError,
		Flags:  []cli.Flag{&cli.BoolFlag{Name: "json", Usage: "print JSON", DisableDefaultText: true}},
		Action: inv.doctor,
	}
}

func (inv *invocation) doctor(c *cli.Context) error {
	if err := wantArguments(c, 0, 0); err != nil {
		return err
	}
	findings := nsjail.Diagnose()
	failed := slices.ContainsFunc(findings, func(f nsjail.Finding) bool { return f.Status == nsjail.StatusFailed })
	if failed {
		inv.exitCode = nsjail.ExitFailed
	}
	if c.Bool("json") {
		encoder := json.NewEncoder(os.Stdout)
		encoder.SetIndent("", "  ")
		return encoder.Encode(struct {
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
	return printLines(lines...)
}
