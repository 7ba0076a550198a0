package plan

import (
	"path"
	"slices"

	"github.com/cordon/cordon/internal/fsat"
	"github.com/cordon/cordon/internal/guard"
	"github.com/cordon/cordon/internal/sandbox/landlock"
	"github.com/cordon/cordon/internal/workspace/tmpfiles"
)

// letWrite grants a folder of cordon's own. Landlock lets a path pass through the closed ones above it.
func (p *planner) letWrite(dir string) string {
	p.ruleset.Rules = append(p.ruleset.Rules, landlock.Rule{Path: dir, Rights: landlock.Write})
	return dir
}

// writableInPlace reports whether a variable's folder is one that the command may write anyway.
func (p *planner) writableInPlace(dir string) bool {
	return path.IsAbs(dir) && p.rightsAt(p.resolve(dir).path)&landlock.Write == landlock.Write
}

const ownTempScratch, runtimeScratch = "tmp", "run"

// TempScratch are the scratch folders that hold, or list, the command's temporary files where there are no mounts.
var TempScratch = []string{ownTempScratch, runtimeScratch, tmpfiles.JournalDir}

// addTempScratch returns the path of one of TempScratch.
func (p *planner) addTempScratch(name string) string {
	if p.TempID != "" {
		return guard.ScratchPath(p.StatePath, p.TempID, name)
	}
	p.Scratch = append(p.Scratch, name)
	return guard.ScratchPath(p.StatePath, p.RunID, name)
}

// showsPartOf reports whether a grant, as of a socket, lies in a variable's folder.
func (p *planner) showsPartOf(dir string) bool {
	return path.IsAbs(dir) && slices.ContainsFunc(p.granted, func(g grant) bool {
		return fsat.Within(g.found.path, p.resolve(dir).path)
	})
}

// redirectTemp gives the command temporary folders that end with the run.
// Their paths are about 50 bytes longer than the home's, and a socket's may have 107. So Python's multiprocessing fails
// from a home of 24 bytes on, and tmux may too. A folder from mktemp -d -p /tmp is short enough.
func (p *planner) redirectTemp() {
	if !p.writableInPlace(getenv(p.Plan.Env, "TMPDIR")) {
		p.hasOwnTemp = true
		p.Plan.Env = setenv(p.Plan.Env, "TMPDIR", p.letWrite(p.addTempScratch(ownTempScratch)))
	}
	// With none, pnpm and others take a fixed name in /tmp, which the host or another sandbox may have.
	if dir := getenv(p.Plan.Env, "XDG_RUNTIME_DIR"); !p.writableInPlace(dir) && !p.showsPartOf(dir) {
		p.Plan.Env = setenv(p.Plan.Env, "XDG_RUNTIME_DIR", p.letWrite(p.addTempScratch(runtimeScratch)))
	}
	// In /tmp the command's tmux and the user's would take each other's server for their own.
	if !p.writableInPlace(getenv(p.Plan.Env, "TMUX_TMPDIR")) {
		p.Plan.Env = setenv(p.Plan.Env, "TMUX_TMPDIR", getenv(p.Plan.Env, "TMPDIR"))
	}
	if getenv(p.Plan.Env, "CHROME_CONFIG_HOME") == "/tmp" {
		p.Plan.Env = setenv(p.Plan.Env, "CHROME_CONFIG_HOME", getenv(p.Plan.Env, "TMPDIR"))
	}
}
