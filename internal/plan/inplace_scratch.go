package plan

import (
	"path"

	"github.com/cordon/cordon/internal/guard"
	"github.com/cordon/cordon/internal/sandbox/landlock"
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

// redirectTemp gives the command a temporary folder that ends with the run.
func (p *planner) redirectTemp() {
	if !p.writableInPlace(getenv(p.Plan.Env, "TMPDIR")) {
		p.Scratch = append(p.Scratch, "tmp")
		p.Plan.Env = setenv(p.Plan.Env, "TMPDIR", p.letWrite(guard.ScratchPath(p.StatePath, p.RunID, "tmp")))
	}
	if getenv(p.Plan.Env, "CHROME_CONFIG_HOME") == "/tmp" {
		p.Plan.Env = setenv(p.Plan.Env, "CHROME_CONFIG_HOME", getenv(p.Plan.Env, "TMPDIR"))
	}
}
