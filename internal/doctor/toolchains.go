package doctor

import (
	"os"

	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/internal/options"
	"github.com/cordon/cordon/internal/plan"
)

// toolchainFindings says what a default run would be shown of the user's programs, and why.
func toolchainFindings() (findings []Finding) {
	planned, err := planDefaultRun()
	if err != nil {
		return []Finding{{"toolchain", StatusLimited, "none can be listed: " + err.Error(), fault.Fix(err)}}
	}
	for _, t := range planned.Toolchains() {
		found := Finding{Name: "toolchain", Status: StatusOK, Detail: t.Path + ": " + t.Why}
		if t.LeftOut {
			found.Status, found.Detail = StatusLimited, t.Path+" is left out: "+t.Why
			found.Fix = `if you mean it to be seen, add it to "filesystem.toolchains" in your settings`
		}
		findings = append(findings, found)
	}
	return findings
}

// planDefaultRun plans for an empty workspace, since the current folder may be one that cordon would refuse.
func planDefaultRun() (*plan.Plan, error) {
	workspace, err := os.MkdirTemp("", "cordon-doctor-")
	if err != nil {
		return nil, err
	}
	defer func() { _ = os.Remove(workspace) }()
	profile, host, err := options.Options{Workspace: workspace, NoProject: true}.Load()
	if err != nil {
		return nil, err
	}
	return plan.Make(profile, plan.Probe(profile, host))
}
