package main

import (
	"fmt"
	"slices"
	"strings"

	urfave "github.com/urfave/cli/v2"

	"github.com/cordon/cordon/internal/cli"
	"github.com/cordon/cordon/nsjail"
)

func (inv *invocation) doctorCommand() *urfave.Command {
	return &urfave.Command{
		Name:        "doctor",
		Usage:       "launch a real sandbox, and say what works on this host",
		Description: "cordon doctor\ncordon doctor --json | jq .ok",
		Flags:       cli.Flags(cli.JSON(&inv.json)),
		Action:      cli.Args(0, 0, inv.doctor),
	}
}

func (inv *invocation) doctor([]string) error {
	findings, engines := append(nsjail.Diagnose(), claudeFindings()...), nsjail.DiagnoseEngines()
	failed := slices.ContainsFunc(findings, func(f nsjail.Finding) bool { return f.Status == nsjail.StatusFailed })
	if failed {
		inv.exitCode = nsjail.ExitFailed
	}
	if inv.json {
		return cli.PrintJSON(struct {
			Version  int                    `json:"version"`
			OK       bool                   `json:"ok"`
			Findings []nsjail.Finding       `json:"findings"`
			Engines  []nsjail.EngineFinding `json:"engines"`
		}{1, !failed, findings, engines})
	}
	var lines []string
	for _, f := range findings {
		lines = append(lines, findingLines(f)...)
	}
	lines = append(lines, "", "engines")
	for _, e := range engines {
		lines = append(lines, findingLines(e.Finding)...)
	}
	return cli.PrintLines(append(append(lines, ""), promiseTable(engines)...)...)
}

func findingLines(f nsjail.Finding) []string {
	lines := []string{fmt.Sprintf("%-8s %-14s %s", f.Status, f.Name, f.Detail)}
	if f.Fix != "" {
		lines = append(lines, fmt.Sprintf("%23s fix: %s", "", f.Fix))
	}
	return lines
}

// promiseTable has a row for each promise. Engines that keep the same ones share a column.
func promiseTable(engines []nsjail.EngineFinding) []string {
	columns := [][]string{{"promise"}}
	for _, p := range engines[0].Promises {
		columns[0] = append(columns[0], p.Name)
	}
	for _, e := range engines {
		column := []string{e.Name}
		for _, p := range e.Promises {
			column = append(column, p.Kept)
		}
		if i := slices.IndexFunc(columns, func(c []string) bool { return slices.Equal(c[1:], column[1:]) }); i >= 0 {
			columns[i][0] += ", " + e.Name
		} else {
			columns = append(columns, column)
		}
	}
	rows := make([]string, len(columns[0]))
	for _, column := range columns {
		width := len(slices.MaxFunc(column, func(a, b string) int { return len(a) - len(b) }))
		for i, cell := range column {
			rows[i] += fmt.Sprintf("%-*s  ", width, cell)
		}
	}
	for i := range rows {
		rows[i] = strings.TrimRight(rows[i], " ")
	}
	return rows
}
